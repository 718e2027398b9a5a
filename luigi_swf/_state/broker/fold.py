"""Fold the broker's history, and decide. Like a workflow's, both are pure."""

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.limits import YEAR_SECONDS
from luigi_swf._protocol.payload import Json, NewerFormat
from luigi_swf._protocol.pieces import Parcels
from luigi_swf._state.broker import handover, messages, rules
from luigi_swf._state.broker.state import Broker
from luigi_swf._swf.events import ENDS, Event, decision

_IDLE_SECONDS = 600
_LONGEST_RUN_SECONDS = 0.8 * YEAR_SECONDS
_CLOSES = {*ENDS, "WorkflowExecutionContinuedAsNew"}


class Letter(NamedTuple):
    workflow_id: str
    run_id: str
    message: Json


class BrokerRun:
    def __init__(self, run_id: str, started: Event) -> None:
        self.run_id = run_id
        self.start: Any = started.attributes
        self.last_event_id = started.id
        self.now = self.started_at = started.time
        self.is_closed = self.has_completed = False
        self.refusals = 0  # of decisions, in a row
        self.broker: Broker | None = None  # None until the state before this run has arrived
        self.inbox: list[tuple[Json, float]] = []  # messages for the next decision
        self.errands = rules.Errands()
        self._events = payload.decode(self.start.get("input"))["history_events"]
        # Signals can get a rollover refused again and again, so it starts early.
        self._roll_over_at = self._events // 3
        self._is_rolling_over = self._calls_the_roll = False
        self._roll_called_at = -math.inf
        self._parcels = Parcels()
        self._timers: dict[str, float] = {}

    def fold(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.id > self.last_event_id:
                self._apply(event)

    def catch_up(self) -> None:
        """Apply the waiting messages. Only the fold may do so, unless the run is not used again."""
        if self.broker:
            inbox, self.inbox = self.inbox, []
            for message, time in inbox:
                # Anyone may send a signal, so nothing in one may stop the fold.
                with suppress(*payload.MALFORMED):
                    messages.apply(self.broker, message, time)

    def letters(self) -> Iterator[Letter]:
        """Yield what is to be sent. While rolling over it is nothing, so that no answers come."""
        if self.broker is None or self._is_rolling_over:
            return
        for member in self.broker.members.values():
            if member.closed_at is not None:
                continue
            for message in member.line.messages(rules.is_held_back(self.broker, member)):
                yield Letter(member.workflow_id, member.run_id, {"member": member.id, **message})
        for name, (workflow_id, run_id) in self.broker.strangers.items():
            yield Letter(workflow_id, run_id, {"member": name, "unknown": True})
        if self._calls_the_roll:
            yield from (Letter(*run, {"roll_call": True}) for run in self.broker.absent.items())

    def decisions(self) -> list[Json]:
        if self.broker is None:
            return self._timer(self.now + 5)  # in case the earlier state could not be sent
        if self._is_rolling_over:
            kept = ("taskList", "taskStartToCloseTimeout", "childPolicy")
            attributes = {name: self.start[name] for name in kept}
            attributes["input"] = handover.written(self.broker, self._events)
            attributes["executionStartToCloseTimeout"] = str(YEAR_SECONDS)
            attributes["workflowTypeVersion"] = self.start["workflowType"]["version"]
            return [decision("ContinueAsNewWorkflowExecution", **attributes)]
        wake_at = min(self.errands.wake_at, self.started_at + _LONGEST_RUN_SECONDS)
        is_set = self.broker.overrides or self.broker.is_paused or self.broker.reruns
        if not (self.broker.members or self.broker.absent or is_set):
            wake_at = self.broker.busy_at + _IDLE_SECONDS
            if self.now >= wake_at:
                return [decision("CompleteWorkflowExecution")]
        return self._timer(wake_at)

    def _timer(self, due: float) -> list[Json]:
        """A timer that is no longer needed is left to fire, which is cheaper than to cancel it."""
        if min(self._timers.values(), default=math.inf) <= due + 1:
            return []
        seconds = str(max(1, math.ceil(due - self.now)))
        return [decision("StartTimer", timerId=str(self.last_event_id), startToFireTimeout=seconds)]

    def _apply(self, event: Event) -> None:
        if event.id != self.last_event_id + 1:
            raise ValueError(f"event {event.id} does not follow {self.last_event_id}")
        self.last_event_id, self.now = event.id, max(self.now, event.time)
        facts = event.attributes
        match event.type:
            case "WorkflowExecutionSignaled":
                self._receive(facts["signalName"], facts.get("input", ""), event.time)
            case "DecisionTaskStarted":
                self._before_decision()
            case "DecisionTaskCompleted":
                self._after_decision()
            case "TimerStarted":
                self._timers[facts["timerId"]] = event.time + int(facts["startToFireTimeout"])
                self.refusals = 0
            case "TimerFired":
                self.now = max(self.now, self._timers.pop(facts["timerId"]))
            case kind if kind in _CLOSES:
                self.is_closed, self.has_completed = True, kind.endswith("Completed")
            case kind if kind.endswith("Failed") and facts["cause"] != "UNHANDLED_DECISION":
                self.refusals += 1
                if kind.startswith("ContinueAsNew"):
                    self._roll_over_at = event.id + self._events // 20

    def _receive(self, name: str, text: str, time: float) -> None:
        try:
            if name == names.PIECE_SIGNAL:
                parcel = self._parcels.add(text)
                if (whole := self._parcels.whole(parcel)) is None:
                    return
                self._parcels.discard(parcel)
                text = whole
            message = payload.decode(text)
            if "state" not in message:
                self.inbox.append((message, time))
            elif self.broker is None:
                self.broker = Broker.restored(message["state"])
                self._roll_over_at = max(self._roll_over_at, self.last_event_id + self._events // 6)
        except NewerFormat:
            raise  # A decider of that release must take over.
        except payload.MALFORMED:
            pass

    def _before_decision(self) -> None:
        if self.broker is None:
            return
        self.catch_up()
        is_old = self.now >= self.started_at + _LONGEST_RUN_SECONDS and not self.refusals
        self._is_rolling_over = is_old or self.last_event_id >= self._roll_over_at
        self._calls_the_roll = self.now >= self._roll_called_at + 5
        self.errands = rules.step(self.broker, self.now)

    def _after_decision(self) -> None:
        if self.broker is None or self._is_rolling_over:
            return
        self.broker.strangers = {}
        self._roll_called_at = self.now if self._calls_the_roll else self._roll_called_at
        for member in self.broker.members.values():
            member.line.mark_sent(rules.is_held_back(self.broker, member))
