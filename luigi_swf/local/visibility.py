"""Describe, list and count runs, and read their histories."""

from collections.abc import Iterator
from math import inf

from luigi_swf.local import lag
from luigi_swf.local.faults import invalid, unknown
from luigi_swf.local.ledger import Ledger
from luigi_swf.local.paging import Pager
from luigi_swf.local.run import Run
from luigi_swf.local.store import ClosedRun, Position, RunQuery
from luigi_swf.local.wire import Json

_EXCLUSIVE_FILTERS = ("executionFilter", "typeFilter", "tagFilter", "closeStatusFilter")
_TIMESTAMP_BY_FILTER = {"startTimeFilter": "startTimestamp", "closeTimeFilter": "closeTimestamp"}


def describe(ledger: Ledger, request: Json) -> Json:
    run = ledger.find(request["domain"], request["execution"])
    return lag.detail_at(ledger, run, ledger.quirks.visible_until(ledger.now))


def history(ledger: Ledger, request: Json) -> Json:
    run = ledger.find(request["domain"], request["execution"])
    operation = "GetWorkflowExecutionHistory"
    ledger.throttle.charge_run(operation, request["execution"]["runId"], ledger.now)
    pager = Pager(operation, request, ledger.now)
    first_id, last_id = pager.place or (1, 0)
    # Reading forwards takes in the events that have arrived since the first page.
    if not (pager.place and pager.reverse):
        last_id = max(last_id, lag.events_by(ledger, run, ledger.quirks.visible_until(ledger.now)))
    if not last_id:
        raise unknown(f"execution: {request['execution']}")
    events, remaining = read_page(ledger, pager, run, first_id, last_id)
    if remaining:
        return {"events": events, "nextPageToken": pager.token(remaining)}
    return {"events": events}


def read_page(
    ledger: Ledger, pager: Pager, run: Run | ClosedRun, first_id: int, last_id: int
) -> tuple[list[Json], tuple[int, int] | None]:
    """Return one page from a range of event ids, and what is left of the range."""
    remaining, size = None, (pager.size + 1) // 2 if ledger.quirks.strikes() else pager.size
    if last_id - first_id >= size:
        if pager.reverse:
            remaining = (first_id, last_id - size)
            first_id = remaining[1] + 1
        else:
            remaining = (first_id + size, last_id)
            last_id = remaining[0] - 1
    events = ledger.events(run, first_id, last_id)
    return events[::-1] if pager.reverse else events, remaining


def list_runs(status: str, ledger: Ledger, request: Json) -> Json:
    pager = Pager(f"List {status}", request, ledger.now)
    start = (pager.place[0], pager.place[1]) if pager.place else None
    return pager.page("executionInfos", _matching(status, ledger, request, start))


def count_runs(status: str, ledger: Ledger, request: Json) -> Json:
    return {"count": sum(1 for _ in _matching(status, ledger, request, None)), "truncated": False}


def _matching(
    status: str, ledger: Ledger, request: Json, start: Position | None
) -> Iterator[tuple[Position, Json]]:
    query = _query(request, start)
    ledger.registry.domain(query.domain)
    until = ledger.quirks.visible_until(ledger.now)
    if status == "CLOSED":
        found = ledger.store.closed_runs(query)
    else:
        runs = ledger.open_runs(query.domain)
        if query.workflow_id is not None:
            runs = list(filter(None, [ledger.open_run(query.domain, query.workflow_id)]))
        infos = [(run.number, run.info()) for run in runs]
        found = query.select([*infos, *lag.open_at(ledger, query, until)])
    return (
        (position, info)
        for position, info in found
        if max(info["startTimestamp"], info.get("closeTimestamp", 0)) <= until
        and _passes_filter(info, request)
    )


def _query(request: Json, start: Position | None) -> RunQuery:
    filters = [name for name in _EXCLUSIVE_FILTERS if name in request]
    if len(filters) > 1:
        raise invalid(f"give only one of {' and '.join(filters)}")
    time_filters = [name for name in _TIMESTAMP_BY_FILTER if name in request]
    if len(time_filters) != 1:
        raise invalid("give exactly one of startTimeFilter and closeTimeFilter")
    dates = request[time_filters[0]]
    ascending = request.get("reverseOrder", False)
    return RunQuery(
        domain=request["domain"],
        workflow_id=request.get("executionFilter", {}).get("workflowId"),
        timestamp=_TIMESTAMP_BY_FILTER[time_filters[0]],
        first=start if start and ascending else (dates["oldestDate"], 0),
        last=start if start and not ascending else (dates.get("latestDate", inf), 2**63),
        ascending=ascending,
    )


def _passes_filter(info: Json, request: Json) -> bool:
    if wanted := request.get("typeFilter"):
        actual = info["workflowType"]
        version = wanted.get("version") or actual["version"]
        return bool(wanted["name"] == actual["name"] and version == actual["version"])
    if wanted := request.get("tagFilter"):
        return wanted["tag"] in info.get("tagList", ())
    if wanted := request.get("closeStatusFilter"):
        return bool(wanted["status"] == info["closeStatus"])
    return True
