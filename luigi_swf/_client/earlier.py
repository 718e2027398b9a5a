"""Read the other executions of a workflow."""

from collections.abc import Iterator
from itertools import islice

from luigi_swf._client import finding
from luigi_swf._client.record import Record
from luigi_swf.decider.follower import Follower
from luigi_swf.decider.state import Workflow
from luigi_swf.errors import FormatError

MOST_READ = 100


class Executions:
    """This execution and then the others, the latest first. Each is read once, on demand."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.has_left_some_out = False
        self._unread = self._read()
        self._last_rerun: Workflow | None = None

    def __iter__(self) -> Iterator[Workflow]:
        for workflow in self._unread:
            if self._last_rerun is None and "stale" in workflow.context.whole:
                self._last_rerun = workflow
            yield workflow

    def last_rerun(self) -> Workflow | None:
        """This reads on from where an earlier loop has stopped."""
        unread = iter(self)
        while self._last_rerun is None and next(unread, None) is not None:
            pass
        return self._last_rerun

    def _read(self) -> Iterator[Workflow]:
        record, backend = self._record, self._record.backend
        yield record.workflow
        family = record.workflow.start["workflowType"]["name"]
        listed = finding.ended(backend, record.workflow_id, family)
        others = (each for each in listed if each.run_id != record.run_id)
        for run in islice(others, MOST_READ):
            try:
                yield Follower(backend.swf, backend.domain, run.workflow_id, run.run_id).refresh()
            except FormatError:
                continue  # Another program has used the id.
        self.has_left_some_out = next(others, None) is not None
