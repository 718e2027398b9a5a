"""Find tasks by the names that people give them."""

import re

from luigi_swf._protocol import names
from luigi_swf._protocol.calls import CALL, arguments, unquoted
from luigi_swf._protocol.limits import SHOWN_VALUE_CHARS
from luigi_swf._state.execution.graph.graph import Graph
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._text import cut

_Index = dict[tuple[str, ...], list[Node]]


class Lookup:
    """Takes a task id, an activity id, or `Family(param=value)` with enough of the parameters."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._by_activity: dict[str, Node] | None = None
        self._by_family: dict[str, list[Node]] = {}
        self._indexes: dict[tuple[str, ...], _Index] = {}

    def find(self, text: str) -> list[Node]:
        text = unquoted(text.strip().rstrip(","))
        base = re.sub(r"~\d+$", "", text)
        if node := self._graph.by_id.get(text) or self._graph.by_id.get(base):
            return [node]
        if self._by_activity is None:
            self._by_activity = {names.activity_id(n.id, 1): n for n in self._graph.nodes}
            for each in self._graph.nodes:
                self._by_family.setdefault(each.options.family, []).append(each)
        if node := self._by_activity.get(base):
            return [node]
        call = CALL.fullmatch(text)
        if not call or call[1] not in self._by_family:
            return []
        given = arguments(call[2] or "", self._by_family[call[1]][0].params)
        if given is None:
            return []
        index = self._index(call[1], tuple(given))
        for values in (given.values(), map(unquoted, given.values())):
            if found := index.get(tuple(cut(v, SHOWN_VALUE_CHARS) for v in values)):
                return found
        return []

    def _index(self, family: str, keys: tuple[str, ...]) -> _Index:
        if (family, *keys) not in self._indexes:
            index = self._indexes[(family, *keys)] = {}
            for node in self._by_family[family]:
                params = node.params
                values = tuple(params.get(key, "").strip() for key in keys)
                index.setdefault(values, []).append(node)
        return self._indexes[(family, *keys)]
