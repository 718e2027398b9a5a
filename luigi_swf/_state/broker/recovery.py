"""Find the broker's state from before its latest run, whether that was continued or terminated."""

from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import Any

from luigi_swf._protocol import names
from luigi_swf._state.broker import handover
from luigi_swf._state.broker.fold import BrokerRun
from luigi_swf._state.broker.state import Broker
from luigi_swf._state.cursor import Cursor
from luigi_swf._swf import aws, history
from luigi_swf._swf.history import HistoryLags

_ROLL_CALL_SECONDS = 60
_LISTING_SECONDS = 2 * history.SHORT_LAG_SECONDS


class TooEarly(Exception):
    """A run that was terminated just now may be in no listing, and an older one pass for it."""


def state_before(swf: Any, domain: str, run: BrokerRun, may_wait: bool = False) -> Broker:
    """Raises botocore's errors, HistoryLags, and with `may_wait` TooEarly."""
    unfinished: list[BrokerRun] = []  # runs that ended before they had got their own state
    listed = _run_ids(swf, domain)
    seen, later = {run.run_id}, run
    is_early = may_wait and run.now < run.started_at + _LISTING_SECONDS
    while True:
        broker, is_whole = handover.read(later.start["input"])
        if is_whole:
            break
        continued = later.start.get("continuedExecutionRunId")
        previous = continued or next((each for each in listed if each not in seen), None)
        earlier = _read(swf, domain, previous) if previous else None
        if is_early and not (continued and earlier):
            was_idle = earlier.has_completed if earlier else not previous
            if not (was_idle and _has_only_newcomers(swf, domain, run)):
                raise TooEarly
        if earlier is None:
            # There is no more to read, so grant nothing until the open executions have joined.
            broker.absent = open_executions(swf, domain)
            broker.absent_until = run.now + _ROLL_CALL_SECONDS
            break
        if not earlier.is_closed:
            raise HistoryLags("SWF has yet to return the end of the broker's previous run")
        seen.add(earlier.run_id)
        unfinished.append(later := earlier)
        if earlier.broker:
            broker = earlier.broker
            break
    for each in reversed(unfinished):
        each.broker = broker
        each.catch_up()
    return broker


def current_state(swf: Any, domain: str) -> Broker:
    """Return the state with every message applied, for a reader."""
    run_id = next(_run_ids(swf, domain), None)
    if not run_id:
        return Broker()
    if not (run := _read(swf, domain, history.latest_run(swf, domain, names.BROKER, run_id))):
        raise HistoryLags("SWF has yet to return the broker's latest run")
    run.broker = run.broker or state_before(swf, domain, run)
    run.catch_up()
    return run.broker


def open_executions(swf: Any, domain: str) -> dict[str, str]:
    """Return the run ids, by workflow id, of the open executions that use the broker."""
    infos = _listed(swf, "open", domain=domain, tagFilter={"tag": names.TAG})
    return {
        each["workflowId"]: each["runId"] for each in infos if each["workflowId"] != names.BROKER
    }


def _has_only_newcomers(swf: Any, domain: str, run: BrokerRun) -> bool:
    """Tell whether no open execution can have dealt with an earlier broker."""
    messages = [message for message, _ in run.inbox if "workflow" in message]
    newcomers = {each["workflow"] for each in messages}
    is_known = any(each.get("first") or each.get("ack") for each in messages)
    return not is_known and open_executions(swf, domain).keys() <= newcomers


def _run_ids(swf: Any, domain: str) -> Iterator[str]:
    """Yield them newest first. Listings lag, so a run that has closed may be listed as open."""
    only = {"domain": domain, "executionFilter": {"workflowId": names.BROKER}}
    for each in chain(_listed(swf, "open", **only), _listed(swf, "closed", **only)):
        if each["workflowId"] == names.BROKER:
            yield each["runId"]


def _listed(swf: Any, status: str, **request: Any) -> Iterator[Any]:
    paginator = swf.get_paginator(f"list_{status}_workflow_executions")
    for page in paginator.paginate(startTimeFilter={"oldestDate": 0}, **request):
        yield from (info["execution"] for info in page["executionInfos"])


def _read(swf: Any, domain: str, run_id: str) -> BrokerRun | None:
    with aws.ignoring("UnknownResourceFault"):
        events_after = partial(history.events_after, swf, domain, names.BROKER, run_id)
        return Cursor(run_id, BrokerRun, BrokerRun.fold).advance(events_after)
    return None  # It has expired.
