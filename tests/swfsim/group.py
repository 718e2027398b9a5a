"""How a model worker goes through a group."""

from itertools import takewhile

from botocore.exceptions import ClientError

from luigi_swf._protocol.groups import GROUP_SECONDS
from luigi_swf._protocol.job import RunJob
from luigi_swf._protocol.results import Report


class Group:
    """A job that is no group counts as one of a single task, and has no progress to tell."""

    def __init__(self, world, job):
        self.position, self.is_split = 0, False
        self._members = job.group if isinstance(job, RunJob) else []
        self._world, self._job, self._began, self._times = world, job, world.now, []

    @property
    def current(self):
        return self._job.member(self.position) if self._members else self._job

    @property
    def has_more(self):
        return self.position + 1 < len(self._members)

    @property
    def progress(self):
        told = {"finished": self.position, "times": self._times, "logs": [None] * self.position}
        return told if self._members else {}

    @property
    def told(self):
        """For a signal."""
        return {"group": self.progress, "host": "box"} if self._members else {}

    @property
    def beat(self):
        return {"group": {"finished": self.position}} if self._members else {}

    def go_on(self, outcome, lease):
        """Move to the next task, if it is to run."""
        seconds = self._world.now - self._began
        is_in_time = not self.is_split and seconds < 2 * GROUP_SECONDS
        if not (outcome == Report() and self.has_more and is_in_time):
            return False
        if self._job.beats_each:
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


def survey(pipeline, job):
    begun = len(list(takewhile(pipeline.outputs.__contains__, job.tasks)))
    return Report(finished=max(0, begun - 1))
