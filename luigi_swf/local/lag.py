"""Show runs as they were a moment ago, as AWS's eventually consistent reads may."""

from collections.abc import Iterator
from math import inf

from luigi_swf.local.faults import unknown
from luigi_swf.local.ledger import Ledger
from luigi_swf.local.run import Run
from luigi_swf.local.store import ClosedRun, RunQuery
from luigi_swf.local.wire import Json


def events_by(ledger: Ledger, run: Run | ClosedRun, until: float) -> int:
    """Count the events that a run had at that time."""
    count = len(run.events) if isinstance(run, Run) else run.event_count
    while count and until < inf and _event(ledger, run, count)["eventTimestamp"] > until:
        count -= 1
    return count


def detail_at(ledger: Ledger, run: Run | ClosedRun, until: float) -> Json:
    detail = run.detail() if isinstance(run, Run) else run.detail
    if until == inf:
        return detail
    if not (count := events_by(ledger, run, until)):
        raise unknown(f"execution: {detail['executionInfo']['execution']}")
    info = _info_at(detail["executionInfo"], until)
    unseen = range(count + 1, events_by(ledger, run, inf) + 1)
    if any(_event(ledger, run, n)["eventType"].endswith("nCancelRequested") for n in unseen):
        info["cancelRequested"] = False
    return {**detail, "executionInfo": info}


def open_at(ledger: Ledger, query: RunQuery, until: float) -> Iterator[tuple[int, Json]]:
    """Yield the runs that have closed since that time, as they were then."""
    since = RunQuery(
        query.domain, query.workflow_id, "closeTimestamp", (until, 2**63), (inf, 0), True
    )
    for (_, number), info in ledger.store.closed_runs(since) if until < inf else ():
        yield number, _info_at(info, until)


def _info_at(info: Json, until: float) -> Json:
    if info.get("closeTimestamp", 0) <= until:
        return dict(info)
    still = {name: value for name, value in info.items() if not name.startswith("close")}
    return {**still, "executionStatus": "OPEN"}


def _event(ledger: Ledger, run: Run | ClosedRun, event_id: int) -> Json:
    return ledger.events(run, event_id, event_id)[0]
