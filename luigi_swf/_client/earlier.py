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
    """This execution and then the others, the latest first. Each is read when it is asked for."""

    def __init__(self, record: Record) -> None:
        self._record = record
        self.has_left_some_out = False

    def __iter__(self) -> Iterator[Workflow]:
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


def last_rerun(record: Record) -> Workflow | None:
    return next((each for each in Executions(record) if "stale" in each.context.whole), None)
