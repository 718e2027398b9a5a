"""Note, while a history is folded, the times that the workflow's state does not keep."""

import math
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from luigi_swf._protocol import names
from luigi_swf._protocol.job import JobKind
from luigi_swf._state.execution import signals
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf.events import Event

_CLOSING = {f"ActivityTask{how}" for how in ("Completed", "Failed", "Canceled", "TimedOut")}
# A decision that is made sooner is no delay worth naming.
_SLOW_DECISION_SECONDS = 1
_ORDERS = (names.PAUSE_SIGNAL, names.RESUME_SIGNAL, names.RETRY_SIGNAL, names.MARK_DONE_SIGNAL)
CANCEL = "cancel"


class Cause(NamedTuple):
    """Something that holds back one task, or else the whole workflow."""

    kind: str
    text: str
    task: str = ""


DECIDER = Cause("decider", "waiting for a decider")
PAUSED = Cause("paused", "paused")
OPERATOR = Cause("operator", "waiting for a retry or a mark")
OTHERS = Cause("execution", "waiting to hear whether other workflows have it")
BROKER = Cause("scheduling", "waiting for the domain's broker")


@dataclass(slots=True, eq=False)
class OtherActivity:
    """An activity that is no attempt: it plans, it notifies, or no worker has taken it."""

    kind: JobKind
    tasks: list[str]
    task_list: str
    scheduled_at: float
    started_at: float | None = None
    ended_at: float | None = None
    worker: str = ""


class Chronicle:
    def __init__(self) -> None:
        # By run and scheduling event.
        self.other_activities: dict[tuple[str, int], OtherActivity] = {}
        self.spans: dict[Cause, list[list[float]]] = {}  # one that goes on ends at infinity
        self._growth: list[tuple[int, float]] = []  # the graph's size, and when it got there
        self.undecided_since: float | None = None  # a decision task has waited since then
        self.orders: list[str] = []  # from people, which no decider has acted on yet
        self._orders_taken = 0  # by the latest decision
        self.retried_at: list[float] = []
        self.rollovers: dict[str, float] = {}  # when each earlier run ended
        self._lasting: set[Cause] = set()
        self._deciding_for: float | None = None  # since when the latest decision had been wanted

    def see(self, workflow: Workflow, event: Event) -> None:
        """Note the times that an event shows. Call once it has been folded."""
        self._note_activity(workflow, event)
        self._note_orders(event)
        if len(workflow.graph.nodes) > (self._growth[-1][0] if self._growth else 0):
            self._growth.append((len(workflow.graph.nodes), event.time))
        if event.type == "DecisionTaskScheduled":
            self.undecided_since = self.undecided_since or event.time
        elif event.type == "DecisionTaskTimedOut":  # A dead decider's last poll may have taken it.
            self.undecided_since = self._deciding_for
        elif event.type == "DecisionTaskStarted":
            since, self.undecided_since = self.undecided_since or event.time, None
            self._deciding_for = since
            is_slow = event.time - since > _SLOW_DECISION_SECONDS
            if is_slow:
                self.spans.setdefault(DECIDER, []).append([since, event.time])
            if not workflow.chain.restoring:
                # What a late decision finds to be over was not what held things up meanwhile.
                self._note_causes(
                    set(_causes(workflow)), since if is_slow else event.time, event.time
                )
        elif event.attributes.get("signalName") == names.RETRY_SIGNAL:
            self.retried_at.append(event.time)
        elif event.type == "WorkflowExecutionContinuedAsNew":
            self.rollovers[workflow.run.id] = event.time
            for other in self.other_activities.values():
                other.ended_at = other.ended_at or event.time

    def known_at(self, node: Node) -> float:
        """Return a time by which a task had entered the graph."""
        place = bisect_right(self._growth, (node.index, math.inf))
        return self._growth[place][1] if place < len(self._growth) else math.inf

    def _note_orders(self, event: Event) -> None:
        match event.type:
            case "WorkflowExecutionSignaled" if signals.name_of(event) in _ORDERS:
                self.orders.append(signals.name_of(event))
            case "WorkflowExecutionCancelRequested":
                self.orders.append(CANCEL)
            case "DecisionTaskStarted":
                self._orders_taken = len(self.orders)
            case "DecisionTaskCompleted":
                del self.orders[: self._orders_taken]

    def _note_activity(self, workflow: Workflow, event: Event) -> None:
        if event.type == "ActivityTaskScheduled":
            if activity := workflow.activities.open.get(event.id):
                tasks = [node.id for node in activity.members]
                other = OtherActivity(activity.kind, tasks, activity.task_list, event.time)
                self.other_activities[workflow.run.id, event.id] = other
            return
        key = (workflow.run.id, event.attributes.get("scheduledEventId", 0))
        if key not in self.other_activities:
            return
        other = self.other_activities[key]
        if event.type in _CLOSING:
            other.ended_at = event.time
        elif other.kind is JobKind.RUN:
            del self.other_activities[key]  # The journal has it from here on.
        else:
            other.started_at, other.worker = event.time, event.attributes.get("identity", "")

    def _note_causes(self, causes: set[Cause], ended_at: float, time: float) -> None:
        for cause in self._lasting - causes:
            self.spans[cause][-1][1] = ended_at
        for cause in causes - self._lasting:
            self.spans.setdefault(cause, []).append([time, math.inf])
        self._lasting = causes


def _causes(workflow: Workflow) -> Iterator[Cause]:
    """Yield what holds the workflow or its tasks back now.

    This runs for each decision, so it looks only at what the broker has been asked about.
    """
    ours = workflow.membership
    if workflow.is_paused:
        yield PAUSED
    if workflow.course.window_ends is not None and not workflow.course.verdict:
        yield OPERATOR
    if ours.member and not ours.is_answered:
        yield BROKER
    if ours.unanswered and ours.has_company:
        yield OTHERS
    for node in (*ours.claims, *ours.watched):
        if node.state is not State.READY:
            continue
        if node.output.running_in:
            yield Cause("execution", f"waiting for the workflow {node.output.running_in}", node.id)
        elif node in ours.claims and not ours.claims[node].is_granted and node.holds:
            held = " and ".join(node.options.name_of_hold(name) for name, _ in node.holds)
            yield Cause("resource", f"waiting for {held}, shared with other workflows", node.id)
