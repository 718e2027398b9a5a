"""One page of the task table, and one task in full."""

import heapq
from collections.abc import Sequence

from luigi_swf._client.control import steering
from luigi_swf._client.reading.words import is_call_of, is_in_ids
from luigi_swf._client.shown_states import INTERRUPTED, NOT_RUN, UNKNOWN
from luigi_swf._client.status import Status
from luigi_swf._client.timings.critical_path import KINDS, totals
from luigi_swf._protocol import names
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.tasks.task_signals import objection
from luigi_swf._ui.query import Query

PAGE = 50
_NEIGHBOURS = 12
_ATTEMPTS = 50
_URGENT = (
    State.FAILED,
    INTERRUPTED,
    UNKNOWN,
    State.BACKOFF,
    State.RUNNING,
    State.AWAITING_DATA,
    State.AWAITING_JOB,
    State.BLOCKED,
    State.QUEUED,
)
_URGENCY = {state: rank for rank, state in enumerate(dict.fromkeys([*_URGENT, NOT_RUN, *State]))}
_NAMED = 200


def table(status: Status, query: Query) -> Json:
    words = query.text("search").lower().split()
    state, family = query.text("state"), query.text("family")

    def matches(node: Node) -> bool:
        failure = status.failure(node)
        text = f"{node.label} {failure.summary if failure else ''}".lower()
        has_words = all(word in text or is_in_ids(word, [node.id]) for word in words)
        return has_words or is_call_of(query["search"], node.options.family, node.params)

    nodes = [
        node
        for node in status.nodes
        if (not state or status.state(node) == state)
        and (not family or node.options.family == family)
        and (not words or matches(node))
    ]
    offset = query.offset(len(nodes), PAGE)
    if query.text("sort") == "duration":
        page = heapq.nlargest(offset + PAGE, nodes, lambda n: status.duration(n) or 0)[offset:]
    else:
        page = _most_urgent(status, nodes, offset + PAGE)[offset:]
    return {"total": len(nodes), "offset": offset, "page": PAGE, "rows": [*map(status.row, page)]}


def task(status: Status, node: Node, query: Query) -> Json:
    record = status.record
    attempts = status.possible_attempts(node)
    shown = _chosen(attempts, query)
    listed = sorted({*range(len(attempts))[-_ATTEMPTS:], *([] if shown is None else [shown])})
    is_open = not record.has_ended and not record.workflow.stopping
    is_unfinished = objection(names.RETRY_SIGNAL, node) is None
    can_restart = is_unfinished and steering.can_restart(record)
    return {
        **status.row(node),
        "traceback": failure.traceback if (failure := status.failure(node)) else None,
        "history": [_attempt(status, attempts[entry]) | {"entry": entry} for entry in listed],
        "shown_entry": shown,
        "as_of": record.workflow.now,
        "waited": [
            [KINDS[kind], each] for kind, each in totals(status.timings.waits(node)).items()
        ],
        "deps": _neighbours(status, node.deps),
        "dependants": _neighbours(status, node.dependants),
        "can_retry": can_restart or (is_open and node.state in steering.RETRIABLE),
        "can_mark": can_restart or (is_open and objection(names.MARK_DONE_SIGNAL, node) is None),
    }


def _chosen(attempts: list[Activity], query: Query) -> int | None:
    """The page links to an `entry` of the history. A mail knows only the `attempt`'s number."""
    places = range(len(attempts))
    if query.text("entry"):
        named = [entry for entry in places if entry == query.number("entry")]
    else:
        named = [entry for entry in places if attempts[entry].attempt == query.number("attempt")]
    return max(named or places, default=None)


def _attempt(status: Status, activity: Activity) -> Json:
    return {
        **status.attempt(activity),
        "duration": status.seconds(activity),
        "traceback": activity.failure.traceback if activity.failure else None,
    }


def _neighbours(status: Status, nodes: Sequence[Node]) -> Json:
    shown = [
        {"id": n.id, "family": n.options.family, "params": n.params, "state": status.state(n)}
        for n in _most_urgent(status, nodes, _NEIGHBOURS)
    ]
    return {"total": len(nodes), "tasks": shown}


def _most_urgent(status: Status, nodes: Sequence[Node], count: int) -> list[Node]:
    return heapq.nsmallest(count, nodes, key=lambda node: _URGENCY[status.state(node)])


def named(labels: list[str]) -> Json:
    return {"total": len(labels), "labels": labels[:_NAMED]}
