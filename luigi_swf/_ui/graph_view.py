"""The dependency graph, at a size that a page can lay out and a person can read."""

from collections import Counter
from collections.abc import Callable

from luigi_swf._client.status import Status
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import BAD, State

_GROUPED_ABOVE = 40
_MOST_BOXES = 200
_MOST_EDGES = 600


def graph(status: Status, grouping: str) -> Json:
    """`grouping` is `tasks`, `families`, or empty to go by size."""
    nodes = status.nodes
    can_ungroup = len(nodes) <= _MOST_BOXES and sum(len(n.deps) for n in nodes) <= _MOST_EDGES
    prefers_groups = grouping == "families" if grouping else len(nodes) > _GROUPED_ABOVE
    is_grouped = prefers_groups or not can_ungroup
    key: Callable[[Node], str] = (lambda n: n.options.family) if is_grouped else (lambda n: n.id)
    groups: dict[str, list[Node]] = {}
    for node in nodes:
        groups.setdefault(key(node), []).append(node)
    shown = _worth_showing(groups)
    place = {name: number for number, name in enumerate(shown)}
    pairs = dict.fromkeys((key(dep), key(node)) for node in nodes for dep in node.deps)
    edges = [(place[a], place[b]) for a, b in pairs if a != b and a in place and b in place]
    return {
        "grouped": is_grouped,
        "can_ungroup": can_ungroup,
        "is_partial": len(shown) < len(groups) or len(edges) > _MOST_EDGES,
        "boxes": [_box(status, name, groups[name]) for name in shown],
        "edges": edges[:_MOST_EDGES],
    }


def _worth_showing(groups: dict[str, list[Node]]) -> list[str]:
    def is_calm(name: str) -> bool:
        return not any(n.state in BAD or n.state is State.RUNNING for n in groups[name])

    names = list(groups)
    return names if len(names) <= _MOST_BOXES else sorted(names, key=is_calm)[:_MOST_BOXES]


def _box(status: Status, name: str, members: list[Node]) -> Json:
    first = members[0]
    box: Json = {"key": name, "family": first.options.family, "total": len(members)}
    box["counts"] = Counter(map(status.state, members))
    return box | ({"id": first.id, "params": first.params} if len(members) == 1 else {})
