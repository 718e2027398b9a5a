"""Where an execution's time went: what each task waited for, and the critical path."""

import heapq
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from luigi_swf._client.reading.chronicle import Cause, OtherActivity
from luigi_swf._client.reading.record import Record
from luigi_swf._client.timings.gaps import Gap, Gaps
from luigi_swf._client.timings.spans import Layers, Span, Spans
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts.activity import Activity

# The kinds of step, and how to name them to people.
KINDS = {
    "running": "Running tasks",
    "planning": "Planning",
    "queue": "Waiting for a worker",
    "resource": "Waiting for a resource or mutex",
    "execution": "Waiting for another workflow",
    "backoff": "Backoff",
    "data": "Late data",
    "job": "Outside jobs",
    "operator": "Waiting for a retry or a mark",
    "paused": "Paused",
    "decider": "Waiting for a decider",
    "notifying": "Sending notifications",
    "scheduling": "Scheduling",
}
_PENDING = (State.READY, State.QUEUED, State.BACKOFF, State.AWAITING_DATA, State.AWAITING_JOB)
_STEPS_IN_A_WAIT = 10
_NO_CAUSES: Layers[Cause] = Layers(())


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

    job: Activity | OtherActivity
    node: Node | None = None
    entry: int = 0


def totals(parts: Iterable[tuple[Cause | Step, float]]) -> dict[str, float]:
    """Return seconds by kind, the most first."""
    seconds: dict[str, float] = defaultdict(float)
    for part, spent in parts:
        seconds[part.kind] += spent
    rounded = ((kind, round(total, 3)) for kind, total in Counter(seconds).most_common())
    return {kind: total for kind, total in rounded if total}


def shares(steps: Iterable[Step]) -> dict[str, float]:
    return totals((step, step.seconds) for step in steps)


def longest(steps: Iterable[Step], count: int, least: float = 0.1) -> list[Step]:
    """Pick those that are worth showing, in the order of time."""
    noticeable = (step for step in steps if step.seconds >= least)
    picked = heapq.nlargest(count, noticeable, lambda step: step.seconds)
    return sorted(picked, key=lambda step: step.start)


class Timings:
    """Works out where an execution's time went. Valid until the record is refreshed."""

    def __init__(self, record: Record, now: float) -> None:
        self._record, self._workflow = record, record.workflow
        self._now = now
        self.start, self.end = record.workflow.chain.started_at, record.latest_time(now)
        self._gaps = Gaps(record, now)
        plans = [
            each for each in record.chronicle.other_activities.values() if each.kind is JobKind.PLAN
        ]
        activities = self._workflow.activities
        jobs = (*activities.open.values(), *activities.lost_groups.values())
        # Whether the tasks of a group still wait is unknown once it has begun.
        self._begun = {node for job in jobs if job.group and job.started_at for node in job.members}
        self._plans = list(map(_Work, plans))
        self._plan_of = {task: _Work(each) for each in plans for task in each.tasks}

    def as_json(self) -> Json:
        path = self.critical_path()
        return {
            "totals": shares(path),
            "critical_path": [step._asdict() for step in path],
            "planning": [step._asdict() for step in self.planning()],
        }

    def planning(self) -> list[Step]:
        return [step for plan in self._plans for step in self._own_steps(plan)]

    def waits(self, node: Node) -> Iterator[tuple[Cause, float]]:
        """Yield what a task waited for while nothing below it was left to do, and how long."""
        for gap in self._gaps_of(node):
            yield from gap.causes.seconds(gap.start, gap.end, gap.otherwise)

    def phases(self) -> dict[str, list[Span]]:
        """Return when planning went on, and when any task waited for each kind of thing."""
        alike = defaultdict(list)
        for node in self._workflow.graph.nodes:
            for gap in self._gaps_of(node):
                alike[gap.causes, gap.otherwise].append((gap.start, gap.end))
        found = defaultdict(list)
        for step in self.planning():
            found[step.kind].append((step.start, step.end))
        for (causes, otherwise), spans in alike.items():
            for span in Spans(spans).all:
                for start, end, cause in causes.pieces(*span, otherwise):
                    found[cause.kind].append((start, end))
        return found

    def critical_path(self) -> list[Step]:
        """Go back from the end, always to what finished last. The steps cover the whole time."""
        work, steps = self._last_steps()
        found = steps[::-1]
        seen: set[_Work] = set()  # Where times tie, work can seem to have come after itself.
        while work and work not in seen:
            seen.add(work)
            limit = found[-1].start if found else self.end
            own = (step._replace(end=min(step.end, limit)) for step in self._own_steps(work))
            found += reversed([step for step in own if step.seconds > 0])
            until, node = min(self._queued_at(work), limit), work.node
            if node:
                work, gaps = self._lead_up(node, work.entry, until)
            else:
                work = self._finder_before(until, seen)
                gaps = self._gaps.of_workflow(self._end_of(work), until)
            found += reversed(_steps(gaps, node))
        rest = self._gaps.of_workflow(self.start, found[-1].start if found else self.end)
        return _joined([*_steps(rest), *reversed(found)])

    def _last_steps(self) -> tuple[_Work | None, list[Step]]:
        """Return the work that ended last or still goes on, and the steps after it."""
        lasts = filter(None, map(self._last_attempt, self._workflow.graph.nodes))
        work = max([*lasts, *self._plans], key=self._end_of, default=None)
        if self._end_of(work) < self.end:
            pending = self._workflow.graph.in_state(*_PENDING)
            for node in [each for each in pending if each not in self._begun][:1]:
                work, gaps = self._lead_up(node, len(self._record.attempts_of(node.id)), self.end)
                return work, _steps(gaps, node)
        return work, _steps(self._gaps.of_workflow(self._end_of(work), self.end))

    def _gaps_of(self, node: Node) -> Iterator[Gap]:
        attempts = self._record.attempts_of(node.id)
        for entry, each in enumerate(attempts):
            since = self._queued_at(_Work(each, node, entry))
            yield from self._lead_up(node, entry, since)[1]
            yield Gap(
                _NO_CAUSES, self._gaps.queued(each.task_list), since, each.started_at or since
            )
        if node.state in _PENDING and node not in self._begun:
            yield from self._lead_up(node, len(attempts), self.end)[1]

    def _queued_at(self, work: _Work) -> float:
        """Return since when it lacked only a worker.

        A group may take a whole chain, whose tasks then still wait for those that they need.
        """
        job = work.job
        if not (work.node and isinstance(job, Activity) and job.id != job.swf_id):
            return job.scheduled_at
        ends = map(self._end_of, self._attempts_below(work.node))
        return max([job.scheduled_at, *(end for end in ends if end <= (job.started_at or 0))])

    def _lead_up(self, node: Node, entry: int, until: float) -> tuple[_Work | None, list[Gap]]:
        """Return the work that freed a task for an entry of its history, and the waits since."""
        attempts = self._record.attempts_of(node.id)
        before = [
            self._finder_before(self._record.chronicle.known_at(node)),
            self._plan_of.get(node.id),
        ]
        before += self._attempts_below(node)
        earlier = _Work(attempts[entry - 1], node, entry - 1) if entry else None
        ended = (work for work in before if work and self._end_of(work) <= until)
        work = max([*filter(None, [earlier]), *ended], key=self._end_of, default=None)
        start = min(self._end_of(work), until)
        return work, self._gaps.of_task(node, attempts[:entry], start, until)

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

    def _finder_before(self, time: float, but: Container[_Work] = ()) -> _Work | None:
        """Return the last work by then that can have added tasks to the graph."""
        ends, finders = self._finders
        earlier = (finders[place] for place in reversed(range(bisect_right(ends, time))))
        return next((each for each in earlier if each not in but), None)

    @cached_property
    def _finders(self) -> tuple[list[float], list[_Work]]:
        nodes = self._workflow.graph.by_id
        yields = (
            _Work(attempt, nodes[task_id], entry)
            for task_id, attempts in self._record.journal.by_task.items()
            for entry, attempt in enumerate(attempts)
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
        queued = self._gaps.queued(job.task_list).text + ("" if task else ", to plan")
        yield Step("queue", queued, task, self._queued_at(work), job.started_at or end)
        if job.started_at is None:
            return
        if isinstance(job, Activity):
            result = f", {job.result}" if job.result not in ("", "succeeded") else ""
            text = f"attempt {job.attempt} on {job.worker}{result}"
            text += "" if job.is_start_known else ", with the tasks before it in its group"
            yield Step("running", text, task, job.started_at, end, work.entry)
        else:
            yield Step("planning", f"planning on {job.worker}", None, job.started_at, end)


def _joined(steps: list[Step]) -> list[Step]:
    """Merge neighbouring steps of one cause.

    One wait may come in parts, as before and after its task was scheduled.
    """
    joined: list[Step] = []
    for step in steps:
        if joined and joined[-1][:3] == step[:3] and step.entry is None:
            joined[-1] = joined[-1]._replace(end=step.end)
        else:
            joined.append(step)
    return joined


def _steps(gaps: list[Gap], node: Node | None = None) -> list[Step]:
    """Turn gaps into steps, one for each stretch of a cause.

    Where causes alternate often, each becomes one step that is as long as all of its own.
    """
    pieces = [each for gap in gaps for each in gap.causes.pieces(gap.start, gap.end, gap.otherwise)]
    if len(pieces) > _STEPS_IN_A_WAIT:
        seconds: dict[Cause, float] = defaultdict(float)
        for start, end, cause in pieces:
            seconds[cause] += end - start
        *starts, _ = accumulate(seconds.values(), initial=pieces[0][0])
        pieces = list(zip(starts, [*starts[1:], pieces[-1][1]], seconds, strict=True))
    task = node.id if node else None
    return [Step(cause.kind, cause.text, task, start, end) for start, end, cause in pieces]
