"""Keep a backfill to so many days at once.

The whole range is planned like any other graph, and the days are what its root requires. A day's
*own* tasks are itself and all below it, short of other days. A ready task may start only while a
day that owns it is *open*. A day opens when there is a place for it, and closes when its own tasks
have settled. Until then its tasks are behind closed gates, where they cost a decision nothing.

Days may need each other. So a day opens only after those that it needs, whatever order was asked
for, and an open day that turns out to need a closed one gives up its place. Thus all that an open
day needs is open or settled, and one of them can always go on.
"""

from collections import Counter
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field

from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.graph.graph import Graph
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import BAD, GOOD, SETTLED, State


@dataclass
class _Work:
    """What is left to do for one day."""

    own: dict[Node, None] = field(default_factory=dict)
    unsettled: list[Node] = field(default_factory=list)  # of `own`; its end is kept up to date
    needs: dict[Node, None] = field(default_factory=dict)  # other days


class OpenDays:
    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self._open: dict[Node, _Work] = {}
        self._queue: list[Node] = []  # the next to open is at its end
        self._owners: Counter[Node] = Counter()  # how many open days own each task
        self._dead_ends: set[Node] = set()  # failed or blocked, with nothing left to run below
        self._days: set[Node] = set()
        self._restored: list[str] = []  # the ids of the days that were open in the run before
        self._passed: set[Node] = set()  # they have given up their place since the latest news
        self._is_holding = False
        # What the queue was made from.
        self._required: Sequence[Node] = ()
        self._revivals = 0

    def holds_back(self, node: Node) -> bool:
        """Tell whether a task must wait for a day.

        One that no day needs any more waits until the root has settled, and may then be excused.
        """
        return self._is_holding and not self._owners[node] and node.index > 0

    def may_be_under_way(self, day: Node) -> bool:
        return not self._open or day in self._open

    def advance(self, graph: Graph) -> None:
        """Close the days that are over and open the next, and send their tasks to the gates."""
        relinked, graph.relinked = graph.relinked, []
        if self.limit is None:
            return
        if graph.root.required is not self._required or graph.revivals != self._revivals:
            self._start_over(graph)
            self._requeue_stuck(graph)
        elif grown := [node for node in relinked if self._owners[node]]:
            for work in self._open.values():
                below = [dep for node in grown if node in work.own for dep in node.deps]
                self._admit(graph, self._walk(work, below))
            self._requeue_stuck(graph)
        self._close_finished(graph)
        self._fill(graph, self.limit)
        was_holding = self._is_holding
        self._is_holding = bool(self._open) or graph.root.state not in SETTLED
        if was_holding and not self._is_holding:
            graph.to_gate |= dict.fromkeys(graph.in_state(State.READY))

    def pass_over(self, graph: Graph, waiting: Container[Node]) -> bool:
        """Give the places of days that wait for another's rerun to later days, which it may need.

        Return False if all of them have had their chance since `try_again`.
        """
        stuck = [
            day
            for day, work in self._open.items()
            if day not in self._passed and any(node in waiting for node in work.unsettled)
        ]
        for day in stuck:
            self._close(graph, day)
            self._passed.add(day)
            self._queue.insert(0, day)
        return bool(stuck)

    def try_again(self) -> None:
        self._passed = set()

    def _start_over(self, graph: Graph) -> None:
        """Queue every day again, as after a retry. The open ones keep their places."""
        kept = {*self._restored, *(day.id for day in self._open)}
        self._required, self._revivals = graph.root.required, graph.revivals
        self._days, self._queue = set(self._required), list(reversed(self._required))
        self._open, self._owners, self._dead_ends, self._restored = {}, Counter(), set(), []
        for day in self._required:
            if day.id in kept:
                self._open[day] = work = self._work_of(day)
                self._admit(graph, work.own)

    def _requeue_stuck(self, graph: Graph) -> None:
        while stuck := [day for day, work in self._open.items() if self._unmet(work)]:
            for day in reversed(stuck):
                self._close(graph, day)
                self._queue.append(day)

    def _close_finished(self, graph: Graph) -> None:
        for day, work in list(self._open.items()):
            while work.unsettled and work.unsettled[-1].state in SETTLED:
                work.unsettled.pop()
            if not work.unsettled:
                self._dead_ends.update(node for node in work.own if node.state in BAD)
            if not work.unsettled or day.state in GOOD:  # It may have been marked done.
                self._close(graph, day)

    def _fill(self, graph: Graph, limit: int) -> None:
        put_off: set[Node] = set()  # each only once, so that this ends even if there is a cycle
        while self._queue and len(self._open) < limit:
            if (day := self._queue.pop()) in self._open:
                continue
            work = self._work_of(day)
            if not work.unsettled:
                self._dead_ends.update(work.own)
            elif day not in put_off and (unmet := self._unmet(work)):
                put_off.add(day)
                self._queue += [day, *reversed(unmet)]
            else:
                self._open[day] = work
                self._admit(graph, work.own)

    def _unmet(self, work: _Work) -> list[Node]:
        return [day for day in work.needs if day.state not in SETTLED and day not in self._open]

    def _work_of(self, day: Node) -> _Work:
        work = _Work()
        if day.state not in GOOD:
            work.own[day] = None
            work.unsettled += [day] * (day.state not in SETTLED)
            self._walk(work, list(day.deps))
        return work

    def _walk(self, work: _Work, stack: list[Node]) -> list[Node]:
        """Add these tasks and those below them to a day's work, and return the new ones."""
        added = []
        while stack:
            node = stack.pop()
            if node.state in GOOD or node in work.own or node in self._dead_ends:
                continue
            if node in self._days:
                work.needs[node] = None
            else:
                work.own[node] = None
                added.append(node)
                stack += node.deps
        work.unsettled += (node for node in added if node.state not in SETTLED)
        return added

    def _admit(self, graph: Graph, nodes: Iterable[Node]) -> None:
        for node in nodes:
            self._owners[node] += 1
            graph.to_gate[node] = None

    def _close(self, graph: Graph, day: Node) -> None:
        for node in self._open.pop(day).own:
            self._owners[node] -= 1
            if not self._owners[node]:
                del self._owners[node]
                graph.to_gate[node] = None

    def save(self) -> Json:
        ids = [*self._restored, *(day.id for day in self._open)]
        return {"open_days": ids} if ids else {}

    def restore(self, saved: Json) -> None:
        self._restored = saved.get("open_days", [])
