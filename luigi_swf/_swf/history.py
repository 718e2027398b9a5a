"""Read a run's history from SWF, fetching no more than is new."""

from collections.abc import Iterator
from typing import Any

from luigi_swf._swf.events import Event

LAST: dict[str, Any] = {"reverseOrder": True, "maximumPageSize": 1}
ENDS = {
    f"WorkflowExecution{how}"
    for how in ("Completed", "Failed", "Canceled", "TimedOut", "Terminated")
}
_PAGE = 1_000


def read(swf: Any, domain: str, workflow_id: str, run_id: str, **options: Any) -> Iterator[Any]:
    """Yield events as boto3 returns them, a page at a time."""
    execution = {"workflowId": workflow_id, "runId": run_id}
    paginator = swf.get_paginator("get_workflow_execution_history")
    for page in paginator.paginate(domain=domain, execution=execution, **options):
        yield from page["events"]


def latest_run(swf: Any, domain: str, workflow_id: str, run_id: str) -> str:
    """Follow a chain of runs to its end."""
    key = "workflowExecutionContinuedAsNewEventAttributes"
    while continued := next(read(swf, domain, workflow_id, run_id, **LAST)).get(key):
        run_id = continued["newExecutionRunId"]
    return run_id


def events_after(
    swf: Any, domain: str, workflow_id: str, run_id: str, known: int
) -> Iterator[Event]:
    """Yield the events whose ids are above `known`, oldest first."""
    run = (swf, domain, workflow_id, run_id)
    if not known:
        yield from map(Event.from_swf, read(*run))
        return
    # SWF cannot start a page at a given event, so look at the newest one and read backwards.
    newest = next(read(*run, **LAST))["eventId"]
    if newest <= known:
        return
    size = min(newest - known + 20, _PAGE)
    fresh = []
    for event in read(*run, reverseOrder=True, maximumPageSize=size):
        if event["eventId"] > known:
            fresh.append(Event.from_swf(event))
        if event["eventId"] <= known + 1:
            break
    yield from reversed(fresh)
