"""Find the executions that have come after a closed one."""

from collections.abc import Iterator

from luigi_swf._client.reading.listing import Listed, runs_of
from luigi_swf._client.reading.record import Record
from luigi_swf._protocol import names, tags
from luigi_swf._state.execution.parts.run import Ending


def latest(record: Record) -> Listed | None:
    """Return the latest execution of the same root, however it was started."""
    return next(_later(record), None)


def restart_of(record: Record) -> Listed | None:
    """Return the latest execution that `retry` or `rerun` has started from the same launch."""
    tag = tags.again(record.workflow.wf_run_id)
    return next((run for run in _later(record) if tag in run.tags), None)


def _later(record: Record) -> Iterator[Listed]:
    end = record.workflow.run.end
    if not (record.has_ended and end):
        return
    workflow_id = names.swf_name(record.workflow.graph.root.id)
    since = int(end.time)  # boto3 may send whole seconds.
    for run in runs_of(record.backend, workflow_id, since):
        is_other = run.run_id != record.run_id and run.status != Ending.CONTINUED
        if is_other and run.started_at >= end.time:
            yield run
