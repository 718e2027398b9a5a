"""Read a run's history from SWF, fetching no more than is new."""

import logging
from collections.abc import Callable, Iterator
from typing import Any

from luigi_swf._swf import aws
from luigi_swf._swf.events import ENDS, Event
from luigi_swf._swf.retry import Result, retry, warn
from luigi_swf.errors import ServiceError

logger = logging.getLogger("luigi_swf")

LAST: dict[str, Any] = {"reverseOrder": True, "maximumPageSize": 1}
# AWS does not say how far reads lag. Wait this long for one to catch up...
SHORT_LAG_SECONDS = 2  # if others are held up meanwhile, and there will be another try
LAG_SECONDS = 10  # if "no such run" may be the true answer
LONGEST_LAG_SECONDS = 20  # if the run is known to exist
_PAGE = 1_000


class HistoryLags(ServiceError):
    """SWF's reads are eventually consistent, and this one was not yet whole."""


def may_be_lag(error: Exception) -> bool:
    """SWF may also deny knowing a run that has just started."""
    return isinstance(error, HistoryLags) or aws.is_unknown(error)


def may_read_later(error: Exception) -> bool:
    return may_be_lag(error) or aws.is_transient(error)


def warn_unless_lag(error: Exception) -> None:
    (logger.debug if may_be_lag(error) else warn)(error)


def patiently(read: Callable[[], Result], seconds: float = LAG_SECONDS) -> Result:
    """Repeat a read for as long as its error may only be lag."""
    return retry(read, may_be_lag, seconds, logger.debug, longest_pause=0.5)


def read(swf: Any, domain: str, workflow_id: str, run_id: str, **options: Any) -> Iterator[Any]:
    """Yield events as boto3 returns them, a page at a time."""
    execution = {"workflowId": workflow_id, "runId": run_id}
    paginator = swf.get_paginator("get_workflow_execution_history")
    is_empty = True
    for page in paginator.paginate(domain=domain, execution=execution, **options):
        is_empty &= not page["events"]
        yield from page["events"]
    if is_empty:
        raise HistoryLags("SWF has yet to return the start of the history")


def latest_run(swf: Any, domain: str, workflow_id: str, run_id: str) -> str:
    """Follow a chain of runs to its end."""
    key = "workflowExecutionContinuedAsNewEventAttributes"
    while continued := next(read(swf, domain, workflow_id, run_id, **LAST)).get(key):
        run_id = continued["newExecutionRunId"]
    return run_id


def closed_at(swf: Any, domain: str, workflow_id: str, run_id: str) -> float | None:
    """Return when a chain of runs ended: None if it is open, and 0 if it has expired."""

    def last_event() -> Any:
        latest = latest_run(swf, domain, workflow_id, run_id)
        return next(read(swf, domain, workflow_id, latest, **LAST))

    with aws.ignoring("UnknownResourceFault"):
        last = Event.from_swf(patiently(last_event))
        return last.time if last.type in ENDS else None
    return 0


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
