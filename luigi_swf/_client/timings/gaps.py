"""Explain a time in which nothing was done for a task, or for a whole workflow."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from luigi_swf._client.reading.chronicle import (
    BROKER,
    DECIDER,
    OPERATOR,
    OTHERS,
    PAUSED,
    Cause,
    OtherActivity,
)
from luigi_swf._client.reading.record import Record
from luigi_swf._client.timings import spans
from luigi_swf._client.timings.spans import Layers, Spans
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.plan import MUTEX
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts.activity import Activity

_SCHEDULING = Cause("scheduling", "being scheduled")
_NOTIFYING = Cause("notifying", "sending notifications")
# A hold that was full more often has many waiters, who must not each go through all those times.
_FEW_SPANS = 50
_Layer = tuple[Cause, Spans]


class Gap(NamedTuple):
    causes: Layers[Cause]
    otherwise: Cause
    start: float
    end: float


class Gaps:
    """Gives each idle moment a cause.

    A pause counts first, then a task's own causes and its queue. A slow decider counts last.
    """

    def __init__(self, record: Record, now: float) -> None:
        self._record, self._workflow, self._now = record, record.workflow, now
        self._full: dict[tuple[str, float], Spans] = {}
        self._backlogs: dict[str, Spans] = {}
        self._shared: dict[tuple[_Layer, ...], Layers[Cause]] = {}

    def queued(self, task_list: str) -> Cause:
        where = "" if self._workflow.launch.only_list else f" on the task list {task_list}"
        return Cause("queue", f"waiting for a worker{where}")

    def of_workflow(self, start: float, end: float) -> list[Gap]:
        causes = self._layers((_NOTIFYING, self._notifying), *self._noted(DECIDER, BROKER))
        return [Gap(causes, _SCHEDULING, start, end)]

    def of_task(self, node: Node, earlier: list[Activity], start: float, end: float) -> list[Gap]:
        """Explain a task's wait from `start` to `end`.

        `earlier` are its attempts before that time.
        """
        holds, task_list = list(self._holds(node)), self._workflow.graph.list_of(node)
        own = [
            *self._after_failure(node, earlier),
            *self._noted_for(node),
            *_awaited(node, earlier),
        ]
        own += (each for each in holds if len(each[1].all) <= _FEW_SPANS)
        shared = self._layers(
            *(each for each in holds if len(each[1].all) > _FEW_SPANS),
            # The decider queues little more than the workers take.
            (self.queued(task_list), self._backlog(task_list)),
            *self._noted(DECIDER, BROKER, OTHERS),
        )
        pieces = Layers(own).pieces(start, end, _SCHEDULING) if own else [(start, end, _SCHEDULING)]
        return [
            Gap(shared if cause is _SCHEDULING else self._layers(), cause, first, last)
            for first, last, cause in pieces
        ]

    def _layers(self, *layers: _Layer) -> Layers[Cause]:
        if layers not in self._shared:
            every = (*self._noted(PAUSED, OPERATOR), *layers)
            self._shared[layers] = Layers(each for each in every if each[1].all)
        return self._shared[layers]

    def _noted(self, *causes: Cause) -> Iterator[_Layer]:
        return ((cause, self._general[cause]) for cause in causes)

    @cached_property
    def _general(self) -> dict[Cause, Spans]:
        noted = self._record.chronicle
        causes = (PAUSED, OPERATOR, DECIDER, BROKER, OTHERS)
        known = {cause: list(noted.spans.get(cause, ())) for cause in causes}
        if noted.undecided_since is not None:
            known[DECIDER].append([noted.undecided_since, math.inf])
        return {cause: Spans(during) for cause, during in known.items()}

    @cached_property
    def _notifying(self) -> Spans:
        other_activities = self._record.chronicle.other_activities.values()
        return Spans(_span(each) for each in other_activities if each.kind is JobKind.NOTIFY)

    def _after_failure(self, node: Node, attempts: list[Activity]) -> Iterator[_Layer]:
        spent = [each for each in attempts if each.result in ("failed", "timed-out")]
        if not spent or spent[-1] is not attempts[-1]:
            return
        ended, budget = self._record.end_of(spent[-1], self._now), node.options.retries
        retries = self._record.chronicle.retried_at
        if budget is not None and len(spent) > budget:
            retried = next((time for time in retries if time >= ended), math.inf)
            yield OPERATOR, Spans([(ended, retried)])
        else:
            delay = node.options.delay_after(len(spent))
            cause = Cause("backoff", f"in backoff after attempt {spent[-1].attempt}")
            yield cause, Spans([(ended, ended + delay)])

    def _noted_for(self, node: Node) -> Iterator[_Layer]:
        yield from self._by_task.get(node.id, ())
        # A dependency that looked complete holds it back while another execution is writing it.
        for dep in node.deps if self._by_task else ():
            if dep.state is State.COMPLETE:
                yield from self._by_task.get(dep.id, ())

    @cached_property
    def _by_task(self) -> dict[str, list[_Layer]]:
        found: dict[str, list[_Layer]] = defaultdict(list)
        for cause, during in self._record.chronicle.spans.items():
            if cause.task:
                found[cause.task].append((cause, Spans(during)))
        for other in self._record.chronicle.other_activities.values():
            for task in other.tasks if other.kind is JobKind.RUN else ():
                found[task].append((self.queued(other.task_list), Spans([_span(other)])))
        return found

    def _holds(self, node: Node) -> Iterator[_Layer]:
        for name, amount in node.options.holds:
            if (name, amount) not in self._full:
                room, always = self._workflow.capacity(name) - amount, Spans([(0, math.inf)])
                full = always if room < 0 else spans.above(self._uses[name], room)
                self._full[name, amount] = full
            noun = "mutex" if name.startswith(MUTEX) else "resource"
            text = f"waiting for the {noun} {node.options.name_of_hold(name)}"
            yield Cause("resource", text), self._full[name, amount]

    @cached_property
    def _uses(self) -> dict[str, list[tuple[float, float, float]]]:
        found, journal = defaultdict(list), self._record.journal
        for attempt, task_id in zip(journal, journal.leaders, strict=True):
            node = self._workflow.graph.by_id.get(task_id)
            for name, amount in node.options.holds if node and not attempt.only_asks else ():
                end = self._record.end_of(attempt, self._now)
                if attempt.result == "submitted":  # The job has it until the task's next attempt.
                    own = self._record.attempts_of(task_id)
                    later = (a.scheduled_at for a in own if a.scheduled_at >= end)
                    end = next(later, self._record.latest_time(self._now))
                found[name].append((attempt.scheduled_at, end, amount))
        return found

    def _backlog(self, task_list: str) -> Spans:
        if task_list not in self._backlogs:
            # The journal has only those that a worker has taken.
            others = self._record.chronicle.other_activities.values()
            jobs: list[Activity | OtherActivity] = [*self._record.journal, *others]
            self._backlogs[task_list] = Spans(
                (each.scheduled_at, each.started_at or each.ended_at or math.inf)
                for each in jobs
                if each.task_list == task_list
            )
        return self._backlogs[task_list]


def _awaited(node: Node, attempts: list[Activity]) -> Iterator[_Layer]:
    if node.options.is_external and node.options.wait_timeout:
        yield Cause("data", "waiting for its data"), Spans([(0, math.inf)])
    elif attempts and attempts[-1].result == "submitted":
        yield Cause("job", "waiting for its outside job"), Spans([(0, math.inf)])


def _span(other: OtherActivity) -> tuple[float, float]:
    return other.scheduled_at, other.ended_at or math.inf
