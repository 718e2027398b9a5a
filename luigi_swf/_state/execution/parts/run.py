"""One SWF run of an execution, and the chain of runs that it belongs to."""

from enum import Enum
from typing import Any

from luigi_swf._protocol.launch import Launch
from luigi_swf._swf.events import Event
from luigi_swf.errors import FormatError


class Ending(str, Enum):
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed-out"
    TERMINATED = "terminated"
    CONTINUED = "continued"


ENDINGS = {
    "WorkflowExecutionCompleted": Ending.COMPLETED,
    "WorkflowExecutionFailed": Ending.FAILED,
    "WorkflowExecutionCanceled": Ending.CANCELLED,
    "WorkflowExecutionTimedOut": Ending.TIMED_OUT,
    "WorkflowExecutionTerminated": Ending.TERMINATED,
    "WorkflowExecutionContinuedAsNew": Ending.CONTINUED,
}


class Run:
    """How far one history has been folded. A new run starts afresh, so nothing here is saved."""

    def __init__(self, run_id: str, started: Event) -> None:
        if started.type != "WorkflowExecutionStarted":
            raise FormatError(f"the history begins with {started.type}")
        self.id = run_id
        self.start: Any = started.attributes
        self.last_event_id = started.id
        self.deciding = False  # a decision task has started and not ended
        self.held_back: list[Event] = []  # events that came meanwhile; see `fold.py`
        self.timer: tuple[str, float] | None = None  # the one open timer's id and due time
        self.ending: Ending | None = None  # how SWF has closed it
        self.end: Event | None = None  # the event that closed it

    @property
    def version(self) -> str:
        return str(self.start["workflowType"]["version"])

    def count(self, event: Event) -> None:
        if event.id != self.last_event_id + 1:
            raise ValueError(f"event {event.id} does not follow {self.last_event_id}")
        self.last_event_id = event.id

    def take_held_back(self) -> list[Event]:
        events, self.held_back = self.held_back, []
        return events

    def start_timer(self, event: Event) -> None:
        self.timer = (event.attributes["timerId"], float(event.attributes["control"]))

    def end_timer(self, event: Event) -> float:
        """Return the time at which the timer was due if it has fired, and otherwise 0."""
        if not (self.timer and self.timer[0] == event.attributes.get("timerId")):
            return 0
        (_, due), self.timer = self.timer, None
        return due if event.type == "TimerFired" else 0

    def close(self, event: Event) -> None:
        self.ending, self.end = ENDINGS[event.type], event


class Chain:
    """What the runs of one execution have in common. Each run's input carries it on."""

    def __init__(self, run: Run, launch: Launch, now: float) -> None:
        self.previous_run_id: str | None = run.start.get("continuedExecutionRunId")
        # An input that was merely reused, as by the AWS console, starts afresh.
        self.continued = continued = launch.continued if self.previous_run_id else None
        self.first_run_id = continued.first_run_id if continued else run.id  # names the chain
        self.started_at = continued.started_at if continued else now
        lifetime = int(run.start["executionStartToCloseTimeout"])
        self.deadline = continued.deadline if continued else now + lifetime  # SWF ends it then
        self.restoring = continued is not None  # the checkpoint has yet to be copied into this run
        self.early_signals: list[Event] = []  # those that came while restoring

    def stop_restoring(self) -> list[Event]:
        """Return the signals that have waited for this."""
        signals, self.early_signals, self.restoring = self.early_signals, [], False
        return signals
