"""What a task of a group does before it begins. `_protocol/groups.py` has the rules."""

from collections.abc import Mapping

import luigi

from luigi_swf._pipeline import finish_marks, survey
from luigi_swf._protocol.job import Job
from luigi_swf._protocol.results import Report


class GroupTurn:
    """The host builds it, and the attempt's process calls `begin`."""

    def __init__(self, job: Job, tasks: Mapping[str, luigi.Task]) -> None:
        self._job = job
        self._previous, self._witness = tasks.get(job.previous), tasks.get(job.witness)
        self._mark = (
            b"" if self._previous is None else finish_marks.of(self._previous, job.first_run_id)
        )

    def begin(self) -> Report | None:
        """Return a report if the task must not run in its group."""
        job = self._job
        if self._witness is not None and not survey.is_plainly_incomplete(self._witness):
            return _ungroup(f"{job.witness} looks complete before it has run")
        if self._previous is not None and not finish_marks.put(self._previous, self._mark):
            return _ungroup(f"the output of {job.previous} cannot be marked")
        return None


def _ungroup(reason: str) -> Report:
    return Report(handed_back=f"{reason}, so its family is not grouped", looked_complete=True)
