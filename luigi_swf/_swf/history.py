"""Read a run's history from SWF, fetching no more than is new."""

import logging
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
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
_FIRST_PAGE = 50


class HistoryLags(ServiceError):
    """SWF's reads are eventually consistent, and this one was not yet whole."""


def may_be_lag(error: Exception) -> bool:
    """SWF may also deny knowing a run that has just started."""
    return isinstance(error, HistoryLags) or aws.is_unknown(error)


def may_read_later(error: Exception) -> bool:
    return may_be_lag(error) or aws.is_transient(error)


def is_unanswered(error: BaseException) -> bool:
    """Tell whether a read has failed in a way that says nothing of the run or of the reader."""
    return isinstance(error, HistoryLags) or any(
        map(aws.may_pass, (error, error.__cause__ or error))
    )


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
    return end_of_chain(swf, domain, workflow_id, run_id)[0]


def end_of_chain(swf: Any, domain: str, workflow_id: str, run_id: str) -> tuple[str, Event]:
    """Return the latest run of a chain, and its last event."""
    while True:
        last = Event.from_swf(next(read(swf, domain, workflow_id, run_id, **LAST)))
        if last.type != "WorkflowExecutionContinuedAsNew":
            return run_id, last
        run_id = last.attributes["newExecutionRunId"]


def closed_at(swf: Any, domain: str, workflow_id: str, run_id: str) -> float | None:
    """Return when a chain of runs ended: None if it is open, and 0 if it has expired."""
    with aws.ignoring("UnknownResourceFault"):
        look = partial(end_of_chain, swf, domain, workflow_id, run_id)
        _, last = retry(look, may_read_later, LAG_SECONDS, warn_unless_lag, longest_pause=0.5)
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
    # SWF cannot start a page at a given event, so read backwards. Mostly one small page will do.
    events = read(*run, reverseOrder=True, maximumPageSize=_FIRST_PAGE)
    newest = next(events)
    if (missing := newest["eventId"] - known) > _FIRST_PAGE:
        events = read(*run, reverseOrder=True, maximumPageSize=min(missing + _FIRST_PAGE, _PAGE))
    else:
        events = chain([newest], events)
    fresh = []
    for event in events:
        if event["eventId"] > known:
            fresh.append(Event.from_swf(event))
        if event["eventId"] <= known + 1:
            break
    yield from reversed(fresh)
