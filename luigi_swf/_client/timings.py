"""Where an execution's time went: what each task waited for, and the critical path."""

import dataclasses
import heapq
import math
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from luigi_swf._client import chronicle, spans
from luigi_swf._client.chronicle import Cause, Stint
from luigi_swf._client.record import Record
from luigi_swf._client.spans import Spans
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import MUTEX
from luigi_swf.decider.node import Node
from luigi_swf.decider.state import Activity
from luigi_swf.decider.task_states import State

# The kinds of step, and how to name them to people.
KINDS = {
    "running": "Running tasks",
    "planning": "Planning",
    "queue": "Waiting for a worker",
    "resource": "Waiting for a resource or mutex",
    "execution": "Waiting for another workflow",
    "backoff": "Backoff",
    "operator": "Waiting for a retry or a mark",
    "paused": "Paused",
    "decider": "Waiting for a decider",
    "notifying": "Sending notifications",
    "scheduling": "Scheduling",
}
_PENDING = (State.READY, State.QUEUED, State.BACKOFF)
_Layer = tuple[Cause, Spans]


class Step(NamedTuple):
    kind: str
    text: str
    task: str | None
    start: float
    end: float
    entry: int | None = None  # of the attempt, in its task's history

    @property
    def seconds(self) -> float:
        return self.end - self.start


class _Work(NamedTuple):
    """An attempt of a task, by its place among that task's, or else planning."""

    job: Activity | Stint
    node: Node | None = None
    entry: int = 0


def totals(steps: Iterable[Step]) -> dict[str, float]:
    """Return seconds by kind, the most first."""
    seconds: dict[str, float] = defaultdict(float)
    for step in steps:
        seconds[step.kind] += step.seconds
    return {kind: round(total, 3) for kind, total in Counter(seconds).most_common()}


def longest(steps: Iterable[Step], count: int, least: float = 0.1) -> list[Step]:
    """Pick those that are worth showing, in the order of time."""
    noticeable = (step for step in steps if step.seconds >= least)
    picked = heapq.nlargest(count, noticeable, lambda step: step.seconds)
    return sorted(picked, key=lambda step: step.start)


class Timings:
    """Valid until the record is refreshed."""

    def __init__(self, record: Record, now: float) -> None:
        self._record, self._workflow = record, record.workflow
        self._now = now
        self.start, self.end = record.workflow.started_at, record.latest_time(now)
        self._stints = list(record.chronicle.stints.values())
        plans = [each for each in self._stints if each.kind is JobKind.PLAN]
        self._plans = list(map(_Work, plans))
        self._plan_of = {task: _Work(each) for each in plans for task in each.tasks}
        self._full: dict[tuple[str, float], Spans] = {}
        self._backlogs: dict[str, Spans] = {}

    def as_json(self) -> Json:
        path = self.critical_path()
        return {
            "totals": totals(path),
            "critical_path": [step._asdict() for step in path],
            "planning": [step._asdict() for step in self.planning()],
        }

    def planning(self) -> list[Step]:
        return [step for plan in self._plans for step in self._own_steps(plan)]

    def waits(self, node: Node) -> list[Step]:
        """Return what a task waited for while nothing below it was left to do."""
        count = len(self._record.attempts_of(node.id))
        found = []
        for index in range(count):
            work = _Work(self._record.attempts_of(node.id)[index], node, index)
            found += self._lead_up(node, index, work.job.scheduled_at)[1]
            found += (step for step in self._own_steps(work) if step.kind == "queue")
        if node.state in _PENDING:
            found += self._lead_up(node, count, self.end)[1]
        return found

    def critical_path(self) -> list[Step]:
        """Go back from the end, always to what finished last. The steps cover the whole time."""
        work, steps = self._last_steps()
        found = steps[::-1]
        seen = set()
        while work and id(work.job) not in seen:  # Times may tie.
            seen.add(id(work.job))
            limit = found[-1].start if found else self.end
            own = (step._replace(end=min(step.end, limit)) for step in self._own_steps(work))
            found += reversed([step for step in own if step.seconds > 0])
            until = min(work.job.scheduled_at, limit)
            if work.node:
                work, steps = self._lead_up(work.node, work.entry, until)
            else:
                work = self._finder_before(until, but=work)
                steps = self._gap(None, self._end_of(work), until)
            found += reversed(steps)
        return found[::-1]

    def _last_steps(self) -> tuple[_Work | None, list[Step]]:
        """Return the work that ended last or still goes on, and the steps after it."""
        lasts = filter(None, map(self._last_attempt, self._workflow.graph.nodes))
        work = max([*lasts, *self._plans], key=self._end_of, default=None)
        if self._end_of(work) < self.end:
            for node in self._workflow.graph.in_state(*_PENDING)[:1]:
                return self._lead_up(node, len(self._record.attempts_of(node.id)), self.end)
        return work, self._gap(None, self._end_of(work), self.end)

    def _lead_up(self, node: Node, index: int, until: float) -> tuple[_Work | None, list[Step]]:
        """Return the work that freed a task for its attempt at `index`, and the waits since."""
        attempts = self._record.attempts_of(node.id)
        before = [
            self._finder_before(self._record.chronicle.known_at(node)),
            self._plan_of.get(node.id),
        ]
        before += self._attempts_below(node)
        earlier = _Work(attempts[index - 1], node, index - 1) if index else None
        ended = (work for work in before if work and self._end_of(work) <= until)
        work = max([*filter(None, [earlier]), *ended], key=self._end_of, default=None)
        start = min(self._end_of(work), until)
        return work, self._gap(node, start, until, self._after_failure(node, attempts[:index]))

    def _attempts_below(self, node: Node) -> Iterator[_Work]:
        stack, seen = list(node.deps), set()
        while stack:
            if work := self._last_attempt(dep := stack.pop()):
                yield work
            elif dep not in seen:
                seen.add(dep)
                stack += dep.deps

    def _last_attempt(self, node: Node) -> _Work | None:
        attempts = self._record.attempts_of(node.id)
        return _Work(attempts[-1], node, len(attempts) - 1) if attempts else None

    def _finder_before(self, time: float, but: _Work | None = None) -> _Work | None:
        """Return the last work by then that can have added tasks to the graph."""
        ends, finders = self._finders
        place = bisect_right(ends, time)
        latest = (each for each in reversed(finders[max(0, place - 2) : place]) if each != but)
        return next(latest, None)

    @cached_property
    def _finders(self) -> tuple[list[float], list[_Work]]:
        nodes = self._workflow.graph.by_id
        yields = (
            _Work(attempt, nodes[task_id], index)
            for task_id, attempts in self._record.journal.by_task.items()
            for index, attempt in enumerate(attempts)
            if attempt.result == "suspended" and task_id in nodes
        )
        finders = sorted([*self._plans, *yields], key=self._end_of)
        return [self._end_of(each) for each in finders], finders

    def _end_of(self, work: _Work | None) -> float:
        if work is None:
            return self.start
        if isinstance(work.job, Activity):
            return self._record.end_of(work.job, self._now)
        return work.job.ended_at or self.end

    def _own_steps(self, work: _Work) -> Iterator[Step]:
        job, end = work.job, self._end_of(work)
        task = work.node.id if work.node else None
        queued = self._queued(job.task_list).text + ("" if task else ", to plan")
        yield Step("queue", queued, task, job.scheduled_at, job.started_at or end)
        if job.started_at is None:
            return
        if isinstance(job, Activity):
            result = f", {job.result}" if job.result not in ("", "succeeded") else ""
            text = f"attempt {job.attempt} on {job.worker}{result}"
            yield Step("running", text, task, job.started_at, end, work.entry)
        else:
            yield Step("planning", f"planning on {job.worker}", None, job.started_at, end)

    def _queued(self, task_list: str) -> Cause:
        where = "" if self._workflow.launch.only_list else f" on the task list {task_list}"
        return Cause("queue", f"waiting for a worker{where}")

    def _gap(
        self, node: Node | None, start: float, end: float, first: Iterable[_Layer] = ()
    ) -> list[Step]:
        """Explain a time in which nothing was done for a task. The first cause that fits wins."""
        task, left = node.id if node else None, [(start, end)]
        found: list[Step] = []
        for cause, during in (*self._general, *first, *self._particular(node)):
            pieces = [piece for span in left for piece in during.split(*span)]
            found += (
                Step(cause.kind, cause.text, task, a, b) for a, b, is_within in pieces if is_within
            )
            left = [(a, b) for a, b, is_within in pieces if not is_within]
        found += (Step("scheduling", "being scheduled", task, a, b) for a, b in left if b > a)
        return sorted(found, key=lambda step: step.start)

    @cached_property
    def _general(self) -> list[_Layer]:
        noted = self._record.chronicle
        known = {cause: list(each) for cause, each in noted.spans.items() if not cause.task}
        if noted.undecided_since is not None:
            known.setdefault(chronicle.DECIDER, []).append([noted.undecided_since, math.inf])
        order = (chronicle.PAUSED, chronicle.OPERATOR, chronicle.DECIDER, chronicle.BROKER)
        return [(cause, Spans(known[cause])) for cause in order if cause in known]

    def _after_failure(self, node: Node, attempts: list[Activity]) -> Iterator[_Layer]:
        spent = [each for each in attempts if each.result in ("failed", "timed-out")]
        if not spent or spent[-1] is not attempts[-1]:
            return
        ended, budget = self._record.end_of(spent[-1], self._now), node.options.retries
        if budget is not None and len(spent) > budget:
            retries = self._record.chronicle.retried_at
            retried = next((time for time in retries if time >= ended), math.inf)
            yield chronicle.OPERATOR, Spans([(ended, retried)])
        else:
            delay = dataclasses.replace(node, failures=len(spent)).retry_delay
            cause = Cause("backoff", f"in backoff after attempt {spent[-1].attempt}")
            yield cause, Spans([(ended, ended + delay)])

    def _particular(self, node: Node | None) -> Iterator[_Layer]:
        if node is None:
            mails = (each for each in self._stints if each.kind is JobKind.NOTIFY)
            yield Cause("notifying", "sending notifications"), Spans(map(_span, mails))
            return
        yield from self._noted.get(node.id, ())
        # A dependency that looked complete holds it back while another execution is writing it.
        for dep in node.deps if self._noted else ():
            if dep.state is State.COMPLETE:
                yield from self._noted.get(dep.id, ())
        for name, amount in node.options.holds:
            noun = "mutex" if name.startswith(MUTEX) else "resource"
            text = f"waiting for the {noun} {node.options.name_of_hold(name)}"
            yield Cause("resource", text), self._when_full(name, amount)
        yield chronicle.OTHERS, self._unanswered
        # The decider queues little more than the workers take.
        task_list = self._workflow.graph.list_of(node)
        yield self._queued(task_list), self._backlog(task_list)

    @cached_property
    def _noted(self) -> dict[str, list[_Layer]]:
        found: dict[str, list[_Layer]] = defaultdict(list)
        for cause, during in self._record.chronicle.spans.items():
            if cause.task:
                found[cause.task].append((cause, Spans(during)))
        for stint in self._stints:
            for task in stint.tasks if stint.kind is JobKind.RUN else ():
                found[task].append((self._queued(stint.task_list), Spans([_span(stint)])))
        return found

    @cached_property
    def _unanswered(self) -> Spans:
        return Spans(self._record.chronicle.spans.get(chronicle.OTHERS, ()))

    def _when_full(self, name: str, amount: float) -> Spans:
        if (name, amount) not in self._full:
            level = self._workflow.capacity(name) - amount
            always = Spans([(self.start, self.end)])
            self._full[name, amount] = always if level < 0 else spans.above(self._uses[name], level)
        return self._full[name, amount]

    @cached_property
    def _uses(self) -> dict[str, list[tuple[float, float, float]]]:
        found, journal = defaultdict(list), self._record.journal
        for attempt, task_id in zip(journal, journal.leaders, strict=True):
            node = self._workflow.graph.by_id.get(task_id)
            for name, amount in node.options.holds if node and not attempt.only_asks else ():
                end = self._record.end_of(attempt, self._now)
                found[name].append((attempt.scheduled_at, end, amount))
        return found

    def _backlog(self, task_list: str) -> Spans:
        if task_list not in self._backlogs:
            self._backlogs[task_list] = Spans(
                (each.scheduled_at, each.started_at or 0)
                for each in self._record.journal
                if each.task_list == task_list
            )
        return self._backlogs[task_list]


def _span(stint: Stint) -> tuple[float, float]:
    return stint.scheduled_at, stint.ended_at or math.inf
