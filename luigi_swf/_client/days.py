"""How each day of a backfill stands, by the tasks that it needs."""

from collections import Counter
from functools import cached_property, partial
from typing import NamedTuple

from luigi_swf._client.shown_states import INTERRUPTED, NOT_RUN, UNKNOWN, WORDS, ShownStates
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.graph.graph import reach
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import GOOD, State
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.follower import has_ended
from luigi_swf._text import plural

# A day takes the first of these states that one of its tasks has.
_TELLING = (State.FAILED, State.RUNNING, State.AWAITING_JOB, State.BACKOFF, State.AWAITING_DATA)


class Day(NamedTuple):
    value: str  # of the parameter
    state: str  # a key of `WORDS`
    node: Node
    cause: Node  # the task that gives it its state

    @property
    def error(self) -> str | None:
        failure = self.cause.tries.failure
        return failure.summary if failure and self.state == "failed" else None


class Days:
    """It has none unless the workflow is a backfill whose root has been planned."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow = workflow
        self._range = workflow.launch.backfill
        self.unit = self._range.unit if self._range else ""
        nodes = workflow.graph.root.required if self._range else ()
        causes = self._causes(set(nodes)) if nodes else {}
        self.all = [self._day(node, causes.get(node, node)) for node in nodes]
        if self._range and self._range.newest_first:
            self.all.reverse()

    @property
    def failed(self) -> list[Day]:
        return [day for day in self.all if day.state == "failed"]

    @property
    def counts(self) -> dict[str, int]:
        counts = Counter(day.state for day in self.all)
        return {state: counts[state] for state in WORDS if counts[state]}

    @property
    def tally(self) -> str:
        return ", ".join(f"{count:,} {WORDS[state]}" for state, count in self.counts.items())

    def __str__(self) -> str:
        return f"{plural(len(self.all), self.unit)}: {self.tally}"

    def as_json(self) -> Json | None:
        if self._range is None:
            return None
        days = [
            {"value": day.value, "state": day.state, "id": day.node.id}
            | ({"failed_task": day.cause.id, "error": day.error} if day.state == "failed" else {})
            for day in self.all
        ]
        return {**vars(self._range), "total": len(days), "counts": self.counts, "days": days}

    @cached_property
    def _shown(self) -> ShownStates:
        return ShownStates(self._workflow)

    def _causes(self, days: set[Node]) -> dict[Node, Node]:
        """Find the most telling task at or below each task, without passing a day."""
        causes: dict[Node, Node] = {}

        def above(is_failure: bool, node: Node) -> list[Node]:
            parents = () if node in days else node.dependants
            # A failure that is tolerated, or that someone has marked over, goes no further.
            return [
                each
                for each in parents
                if each not in causes
                and (each.state is State.BLOCKED if is_failure else each.state not in GOOD)
            ]

        telling = self._workflow.graph.in_state(*_TELLING)
        for cause in sorted(telling, key=lambda node: _TELLING.index(node.state)):
            if cause not in causes:
                reached = reach([cause], partial(above, cause.state is State.FAILED))
                causes |= dict.fromkeys(reached, cause)
        return causes

    def _day(self, node: Node, cause: Node) -> Day:
        value = node.params.get(self._range.param if self._range else "", node.id)
        return Day(value, self._state(node, cause), node, cause)

    def _state(self, node: Node, cause: Node) -> str:
        if cause.state is State.FAILED:
            return "failed"
        if node.state in GOOD or node.state is State.BLOCKED:
            return node.state.value
        if self._shown.of(node) == UNKNOWN:
            return UNKNOWN
        # A task that all days share does not put all of them under way.
        if cause.state in _TELLING and self._workflow.open_days.may_be_under_way(node):
            return self._shown.of(cause)
        if has_ended(self._workflow):
            return INTERRUPTED if node.tries.attempts else NOT_RUN
        return "waiting"


def earlier_and_later(workflow: Workflow) -> list[Node]:
    """Return the complete days outside a backfill's range that its own days need, in a preview."""
    days, dates = workflow.graph.root.required, workflow.launch.backfill
    if not (dates and days):
        return []
    family, values = days[0].options.family, {day.params.get(dates.param) for day in days}

    def is_outside(node: Node) -> bool:
        is_alike = node.options.family == family and node.options.has_old_output
        return is_alike and node.params.get(dates.param) not in values

    needed = reach(days, lambda node: () if is_outside(node) else node.deps)
    return [node for node in workflow.graph.nodes if node in needed and is_outside(node)]
