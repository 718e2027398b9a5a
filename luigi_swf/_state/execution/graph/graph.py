"""The task graph. Every change of a task's state goes through here, and costs what it changes."""

import gc
import heapq
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import replace

from luigi_swf._protocol import payload
from luigi_swf._protocol.plan import AFTER_A_LOSS, Entry, Evidence, Finding, Options
from luigi_swf._state.execution.graph.node import Gate, Node
from luigi_swf._state.execution.graph.ready import Lane, ReadyQueue
from luigi_swf._state.execution.graph.task_states import (
    BAD,
    FOLLOWS_DEPS,
    GOOD,
    NOT_PLANNED,
    SETTLED,
    Move,
    State,
)

_CYCLE_NAMES = 20
_LARGE = 10_000


def free_old_graphs(size: int) -> None:
    """Collect garbage now: a graph's reference cycles would let several large ones pile up."""
    if size > _LARGE:
        gc.collect()


def reach(starts: Iterable[Node], onward: Callable[[Node], Iterable[Node]]) -> set[Node]:
    """Return these, and all that `onward` leads to from them."""
    found = set(starts)
    stack = list(found)
    while stack:
        stack += (fresh := [node for node in onward(stack.pop()) if node not in found])
        found.update(fresh)
    return found


def describe_cycle(cycle: list[Node]) -> str:
    names = [node.label for node in cycle]
    if len(names) > _CYCLE_NAMES:
        names[_CYCLE_NAMES - 2 : -2] = [f"({len(names) - _CYCLE_NAMES} more)"]
    return f"Dependency cycle: {' -> '.join(names)}"


class Graph:
    def __init__(self, only_list: str | None) -> None:
        """A ready task is held back until `set_gate` is called for it."""
        self.nodes: list[Node] = []
        self.by_id: dict[str, Node] = {}
        self.counts: Counter[State] = Counter()
        self.ready = ReadyQueue()
        self.claimable = ReadyQueue()
        self.to_gate: dict[Node, None] = {}  # tasks that have become ready, as an ordered set
        self.unplanned: dict[str, dict[int, Node]] = {}
        self.unsettled_by_list: Counter[str] = Counter()
        self.to_run_by_family: Counter[str] = Counter()  # planned, and not settled
        self.timers: list[tuple[float, int]] = []  # a heap of due time and task index
        self.awake: dict[Node, None] = {}  # awaiting tasks whose next step is due
        self.reopened = 0  # how many complete tasks were planned again
        self.highest_ranks: dict[str, int] = {}  # see `Reference.rank`
        self.priorities_differ = False
        self.has_stale_tasks = False  # in the domain, by other executions' reruns
        self.finished: list[Node] = []  # since the last decision, of those that concern reruns
        self.relinked: list[Node] = []  # since the last decision, of those with dependencies
        self.revivals = 0  # how often a settled task has become unsettled
        self._only_list = only_list
        self._shared_options: dict[Options, Options] = {}

    @property
    def root(self) -> Node:
        return self.nodes[0]

    @property
    def revision(self) -> int:
        """A number that grows whenever a task is added or planned."""
        unplanned = sum(self.counts[state] for state in NOT_PLANNED)
        return 2 * (len(self.nodes) + self.reopened) - unplanned

    def list_of(self, node: Node) -> str:
        return self._only_list or node.options.task_list

    def in_state(self, *states: State) -> list[Node]:
        return [node for node in self.nodes if node.state in states]

    def add(self, entry: Entry, state: State = State.UNPLANNED) -> Node:
        options = self._shared_options.setdefault(entry.options, entry.options)
        ref, params = payload.as_text(entry.ref), payload.as_text(entry.params)
        details = (ref, params, entry.anchor, entry.priority)
        node = Node(len(self.nodes), entry.id, options, *details, state)
        self.nodes.append(node)
        self.by_id[node.id] = node
        self.priorities_differ |= node.priority != self.root.priority
        self._close_gate(node)
        self._enter(node)
        return node

    def merge(self, entries: list[Entry], replanned: Node | None = None) -> list[Node]:
        """Add a plan's tasks and return those that it planned.

        A task that was planned before keeps what it has, unless it is the `replanned` one.
        """
        for entry in entries:
            if entry.id not in self.by_id:
                self.add(entry)
            elif self.by_id[entry.id].planning.is_left_behind:
                self._renew(self.by_id[entry.id], entry)
        news = [
            (node, entry)
            for entry in entries
            if entry.finding is not Finding.UNPLANNED
            and ((node := self.by_id[entry.id]).state in NOT_PLANNED or node is replanned)
        ]
        for node, entry in news:
            self._set(node, Move.PLANNED)
            self._leave(node)
            options = entry.options
            if node is replanned and node.options.is_stale:  # Its attempt may have cleared it.
                old, left = node.options.has_old_output, node.options.is_left_over
                options = replace(options.as_stale(), has_old_output=old, is_left_over=left)
            node.options = self._shared_options.setdefault(options, options)
            if not (options.is_outside_job or (options.is_external and options.wait_timeout)):
                node.wait = None
            node.priority = max(node.priority, entry.priority)
            self.priorities_differ |= node.priority != self.root.priority
            node.planning.broken = entry.finding is Finding.BROKEN
            if not (node.tries.attempts or node.output.evidence.value):
                node.output.evidence = Evidence(entry.evidence)
            self._enter(node)
            node.required = tuple(self.by_id[task_id] for task_id in entry.deps)
            self.link(node)
        planned = [node for node, _ in news]
        self.lend_priority(planned)
        for node, entry in news:
            if entry.finding is Finding.COMPLETE:
                node.output.found_complete = node.options.is_shared
                self.move(
                    node, Move.FOUND_COMPLETE if node.output.found_complete else Move.NOTHING_TO_DO
                )
        for node in planned:
            if node.state is State.WAITING:
                self.review(node)
        return planned

    def _renew(self, node: Node, entry: Entry) -> None:
        node.options = self._shared_options.setdefault(entry.options, entry.options)
        node.ref_text, node.anchor = payload.as_text(entry.ref), entry.anchor
        node.planning.is_left_behind = False
        self.reopen(node, now=0)

    def reopen(self, node: Node, now: float) -> None:
        node.planning.reopened_at, self.reopened = now, self.reopened + 1
        self.move(node, Move.REOPENED)

    def link(self, node: Node) -> None:
        """Bring a task's edges and counters in line with its `required` and `yields`."""
        before = set(node.deps)
        node.deps = node.required
        if node.yields:
            yielded = (dep for group in node.yields.values() for dep in group)
            node.deps = list(dict.fromkeys([*node.required, *yielded]))
        for dep in before.difference(node.deps):
            dep.dependants.remove(node)
        for dep in node.deps:
            if dep not in before:
                dep.dependants.append(node)
        if node.deps:
            self.relinked.append(node)
        node.open_deps = sum(dep.state not in SETTLED for dep in node.deps)
        node.bad_deps = sum(dep.state in BAD for dep in node.deps)

    def lend_priority(self, lenders: Iterable[Node]) -> None:
        """A task's dependencies are at least as urgent as it is."""
        stack = sorted((node for node in lenders if node.deps), key=lambda node: node.priority)
        while stack:
            node = stack.pop()
            for dep in node.deps:
                if dep.priority < node.priority:
                    self._leave(dep)
                    dep.priority = node.priority
                    self._enter(dep)
                    stack.append(dep)

    def set_gate(self, node: Node, gate: Gate) -> None:
        if node.state is State.READY and gate is not node.gate:
            self._leave(node)
            node.gate = gate
            self._enter(node)

    def review(self, node: Node) -> None:
        """Put a task that is free to run into the state that its dependencies call for."""
        self.move(node, self._by_deps(node))

    def back_off(self, node: Node, due: float) -> None:
        self.move(node, Move.WILL_RETRY)
        self.sleep(node, due)

    def watch_timeout(self, node: Node) -> None:
        """End a wait for data at its time, even if no worker has taken its look."""
        if node.state is State.AWAITING_DATA and node.wait and node.wait.until is not None:
            heapq.heappush(self.timers, (node.wait.until, node.index))

    def sleep(self, node: Node, due: float) -> None:
        node.tries.due = due
        self.awake.pop(node, None)
        heapq.heappush(self.timers, (due, node.index))

    def wake(self, node: Node) -> None:
        """Let the next decision take the next step for a task that awaits something."""
        node.tries.due, self.awake[node] = None, None

    def end_timers(self, now: float) -> None:
        while self.timers:
            due, index = self.timers[0]
            node = self.nodes[index]
            is_timeout = node.state is State.AWAITING_DATA and node.wait and node.wait.until == due
            if (is_timeout or node.tries.due == due) and due > now:
                break
            heapq.heappop(self.timers)
            if is_timeout or (node.tries.due == due and node.state is State.BACKOFF):
                self.review(node)
            elif node.tries.due == due:
                self.wake(node)

    def move(self, node: Node, move: Move) -> None:
        affected = self._set(node, move)
        while affected:
            parent = affected.pop()
            if parent.state in FOLLOWS_DEPS:
                affected += self._set(parent, self._by_deps(parent))

    def find_cycle(self, starts: Iterable[Node]) -> list[Node] | None:
        cleared: set[Node] = set()
        for start in starts:
            path = {start: iter(start.deps)} if start not in cleared else {}
            while path:
                node = next(reversed(path))
                dep = next(path[node], None)
                if dep is None:
                    cleared.add(path.popitem()[0])
                elif dep in path:
                    members = list(path)
                    return [*members[members.index(dep) :], dep]
                elif dep.deps and dep not in cleared and dep.state not in GOOD:
                    path[dep] = iter(dep.deps)
        return None

    def _by_deps(self, node: Node) -> Move:
        if node.bad_deps > node.tolerance:
            return Move.DEPS_FAILED
        if node.open_deps:
            return Move.DEPS_OPEN
        if node.options.is_passed and not node.planning.broken:
            return Move.NOTHING_TO_DO
        options = node.options
        had_no_work = options.wrapper and not (node.planning.broken or node.tries.activities)
        is_in_doubt = options.fixed_requires and self.has_stale_tasks
        is_in_doubt |= options.is_stale and not options.does_nothing  # It may yield.
        if had_no_work and not is_in_doubt and all(d.state is State.COMPLETE for d in node.deps):
            return Move.NOTHING_TO_DO
        return Move.DEPS_SETTLED

    def _set(self, node: Node, move: Move) -> list[Node]:
        """Change one state, and return the dependants whose counters changed."""
        old, state = node.state, move.after
        if state is old:
            return []
        if old not in move.before:
            raise AssertionError(f"{node.id} is {old.value}, and cannot make the move {move.name}")
        self._leave(node)
        node.state, node.tries.due = state, None
        self.awake.pop(node, None)
        if state in GOOD:
            node.wait = None
        self._close_gate(node)
        self._enter(node)
        concerns_reruns = node.options.is_stale or node.options.can_clear
        if state is State.MARKED or (concerns_reruns and state in GOOD):
            self.finished.append(node)
        opened = (state not in SETTLED) - (old not in SETTLED)
        self.revivals += opened > 0
        went_bad = (state in BAD) - (old in BAD)
        if not opened and not went_bad:
            return []
        for parent in node.dependants:
            parent.open_deps += opened
            parent.bad_deps += went_bad
        return list(node.dependants)

    def _close_gate(self, node: Node) -> None:
        if node.state is State.READY:
            node.gate, self.to_gate[node] = Gate.CLOSED, None

    def _queue_of(self, node: Node) -> ReadyQueue | None:
        if node.state is not State.READY or node.gate is Gate.CLOSED:
            return None
        return self.claimable if node.gate is Gate.CLAIMABLE else self.ready

    def _enter(self, node: Node) -> None:
        task_list = self.list_of(node)
        self.counts[node.state] += 1
        if node.state not in SETTLED:
            self.unsettled_by_list[task_list] += 1
            self.to_run_by_family[node.options.family] += node.state not in NOT_PLANNED
        if queue := self._queue_of(node):
            queue.add(node, self.lane(node))
        elif node.state is State.UNPLANNED:
            self.unplanned.setdefault(task_list, {})[node.index] = node

    def _leave(self, node: Node) -> None:
        task_list = self.list_of(node)
        self.counts[node.state] -= 1
        if node.state not in SETTLED:
            self.unsettled_by_list[task_list] -= 1
            self.to_run_by_family[node.options.family] -= node.state not in NOT_PLANNED
        if queue := self._queue_of(node):
            queue.remove(node, self.lane(node))
        elif node.state is State.UNPLANNED:
            del self.unplanned[task_list][node.index]
            if not self.unplanned[task_list]:
                del self.unplanned[task_list]

    def lane(self, node: Node) -> Lane:
        batch = None if node.only_asks else node.options.batch
        if batch and node.output.evidence in AFTER_A_LOSS:  # One job has one kind of evidence.
            batch += node.output.evidence.value
        family = node.options.family if node.options.may_group and node.gate is Gate.OPEN else None
        return Lane(self.list_of(node), node.holds, batch, family, node.gate is Gate.GRANTED)
