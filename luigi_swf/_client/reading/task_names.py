"""Find the tasks that a person names, or say which ones they may have meant."""

import difflib
import heapq
import operator
from collections.abc import Iterable

from luigi_swf._state.execution.graph.graph import Graph
from luigi_swf._state.execution.graph.lookup import Lookup
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf.errors import LuigiSwfError

_NAMED = 3
# difflib is too slow for a whole large graph.
_COMPARED = 500


def find_tasks(graph: Graph, texts: Iterable[str]) -> list[Node]:
    """Take what a signal takes: an id, `Family(param=value)`, or a family that has one task."""
    lookup = Lookup(graph)
    return list(dict.fromkeys(_only(graph, text, lookup.find(text)) for text in texts))


def find_all(graph: Graph, texts: Iterable[str]) -> list[Node]:
    """Like `find_tasks`, but a name may match many."""
    lookup = Lookup(graph)
    found = (lookup.find(text) or [_only(graph, text, [])] for text in texts)
    return list(dict.fromkeys(node for nodes in found for node in nodes))


def _only(graph: Graph, text: str, found: list[Node]) -> Node:
    if len(found) == 1:
        return found[0]
    if found:
        failed_first = sorted(found, key=lambda node: node.state is not State.FAILED)
        shown = ", ".join(f"{node.id} ({node.state.value})" for node in failed_first[:_NAMED])
        more = ", ..." if len(found) > _NAMED else ""
        raise LuigiSwfError(f"{text!r} matches {len(found)} tasks: {shown}{more}")
    near = _near(graph, text.lower())
    hint = f": did you mean {' or '.join(near)}?" if near else ""
    raise LuigiSwfError(f"the workflow has no task {text!r}{hint}")


def _near(graph: Graph, text: str) -> list[str]:
    def shared(node: Node) -> tuple[bool, int, bool]:
        name = node.id.lower()
        return text in name, sum(map(operator.eq, text, name)), node.state is State.FAILED

    def likeness(node: Node) -> float:
        forms = (node.id.lower(), node.label.lower(), node.options.family.lower())
        best = max(difflib.SequenceMatcher(None, text[:200], form[:200]).ratio() for form in forms)
        return best + (text in forms[0])

    scored = {node.id: likeness(node) for node in heapq.nlargest(_COMPARED, graph.nodes, shared)}
    return [
        name for name in heapq.nlargest(_NAMED, scored, scored.__getitem__) if scored[name] > 0.6
    ]
