"""One page of the task table, and one task in full."""

import heapq
from collections.abc import Sequence

from luigi_swf._client import steering
from luigi_swf._client.status import INTERRUPTED, Status
from luigi_swf._protocol import names
from luigi_swf._protocol.payload import Json
from luigi_swf.decider.node import Node
from luigi_swf.decider.task_signals import objection
from luigi_swf.decider.task_states import State

PAGE = 50
_NEIGHBOURS = 12
_ATTEMPTS = 50
_URGENT = (State.FAILED, INTERRUPTED, State.BACKOFF, State.RUNNING, State.BLOCKED, State.QUEUED)
_URGENCY = {state: rank for rank, state in enumerate(dict.fromkeys([*_URGENT, *State]))}


def table(status: Status, search: str, state: str, family: str, offset: int) -> Json:
    words = search.lower().split()

    def matches(node: Node) -> bool:
        failure = status.failure(node)
        text = f"{node.id} {node.label} {failure.summary if failure else ''}".lower()
        return all(word in text for word in words)

    nodes = [
        node
        for node in status.nodes
        if (not state or status.state(node) == state)
        and (not family or node.options.family == family)
        and (not words or matches(node))
    ]
    offset = min(offset, max(0, len(nodes) - 1) // PAGE * PAGE)
    page = _most_urgent(status, nodes, offset + PAGE)[offset:]
    return {"total": len(nodes), "offset": offset, "page": PAGE, "rows": [*map(status.row, page)]}


def task(status: Status, node: Node) -> Json:
    record = status.record
    attempts = record.attempts_of(node.id)
    is_open = not record.has_ended and not record.workflow.stopping
    is_unfinished = objection(names.RETRY_SIGNAL, node) is None
    return {
        **status.row(node),
        "traceback": failure.traceback if (failure := status.failure(node)) else None,
        "history": [
            {
                **status.attempt(each),
                "index": index,
                "traceback": each.failure.traceback if each.failure else None,
            }
            for index, each in list(enumerate(attempts))[-_ATTEMPTS:]
        ],
        "deps": _neighbours(status, node.deps),
        "dependants": _neighbours(status, node.dependants),
        "can_retry": (is_open and node.state in (State.FAILED, State.BACKOFF))
        or (is_unfinished and steering.can_restart(record)),
        "can_mark": is_open and objection(names.MARK_DONE_SIGNAL, node) is None,
    }


def _neighbours(status: Status, nodes: Sequence[Node]) -> Json:
    shown = [
        {"id": n.id, "family": n.options.family, "params": n.params, "state": status.state(n)}
        for n in _most_urgent(status, nodes, _NEIGHBOURS)
    ]
    return {"total": len(nodes), "tasks": shown}


def _most_urgent(status: Status, nodes: Sequence[Node], count: int) -> list[Node]:
    return heapq.nsmallest(count, nodes, key=lambda node: _URGENCY[status.state(node)])
