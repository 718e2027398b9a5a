"""How a model worker goes through a group."""

import zlib
from itertools import takewhile

from botocore.exceptions import ClientError

from luigi_swf._protocol.groups import GROUP_SECONDS
from luigi_swf._protocol.results import Report


class Group:
    """A job that is no group counts as one of a single task, and has no progress to tell."""

    def __init__(self, world, job):
        self.position, self.is_split = 0, False
        self._world, self._job, self._began, self._times = world, job, world.now, []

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
        if self.position == 0:
            lease.details = {"group": {"goes_on": True}}
            try:
                lease.beat()
            except ClientError:
                return False
        self.position += 1
        self._times += [round(1000 * seconds)] * 2
        return True

    def objection(self, pipeline):
        if self.current.witness in pipeline.outputs:
            return Report(handed_back="the next task looks complete", looked_complete=True)
        if _has_marks(self._job):
            pipeline.marks.add((self._job.first_run_id, self.current.previous))
        return None


def _has_marks(job):
    """The outputs of half of all executions can hold a mark."""
    return zlib.crc32(job.first_run_id.encode()) % 2


def survey(pipeline, job):
    complete = list(takewhile(pipeline.outputs.__contains__, job.tasks))
    if not _has_marks(job):
        return Report(found_complete=len(complete))
    marked = [task for task in job.tasks if (job.first_run_id, task) in pipeline.marks]
    return Report(found_complete=len(marked) + bool(marked or complete))
