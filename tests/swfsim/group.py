"""How a model worker goes through a group."""

from botocore.exceptions import ClientError

from luigi_swf._protocol.groups import GROUP_SECONDS
from luigi_swf._protocol.results import Report


class Group:
    """A job that is no group counts as one of a single task, and has no progress to tell."""

    def __init__(self, world, job):
        self.position, self.is_split = 0, False
        self._world, self._job, self._began, self._times = world, job, world.now, []
        self._has_marked = False

    @property
    def current(self):
        return self._job.member(self.position) if self._job.group else self._job

    @property
    def has_more(self):
        return self.position + 1 < len(self._job.group)

    @property
    def progress(self):
        told = {"finished": self.position, "times": self._times, "logs": [None] * self.position}
        return told if self._job.group else {}

    @property
    def told(self):
        """For a signal."""
        return {"group": self.progress, "host": "box"} if self._job.group else {}

    @property
    def beat(self):
        return {"group": {"finished": self.position}} if self._job.group else {}

    def go_on(self, outcome, lease):
        """Move to the next task, if it is to run."""
        seconds = self._world.now - self._began
        is_in_time = not self.is_split and seconds < 2 * GROUP_SECONDS
        if not (outcome == Report() and self.has_more and is_in_time):
            return False
        if not self._mark():
            lease.details = {"group": {"finished": self.position + 1}}
            try:
                lease.beat()
            except ClientError:
                return False
            if self._world.faults.strikes("unanswered-heartbeat"):
                return False
        self.position += 1
        self._times += [round(1000 * seconds)] * 2
        return True

    def _mark(self):
        pipeline, task, had_marked = self._world.pipeline, self.current.tasks[0], self._has_marked
        self._has_marked = pipeline.tasks[task].is_local
        if self._has_marked:
            pipeline.marks.add((self._job.group_id, task))
        return had_marked and self._has_marked


def survey(pipeline, job):
    marked = [n for n, task in enumerate(job.tasks, 1) if (job.group_id, task) in pipeline.marks]
    return Report(finished=max(marked, default=0))
