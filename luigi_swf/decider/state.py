"""Everything that is known about a workflow. Only `fold` changes it."""

import copy
from collections import Counter
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from luigi_swf.decider.events import Event
from luigi_swf.decider.graph import Graph
from luigi_swf.decider.node import GOOD, Node, State
from luigi_swf.decider.outbox import Outbox
from luigi_swf.decider.pacing import Pacing
from luigi_swf.errors import FormatError
from luigi_swf.protocol import payload
from luigi_swf.protocol.messages import MUTEX, RESOURCE, Failure, Kind, Launch

_NOTES_KEPT = 50
_NOTE_CHARS = 500


class Ending(str, Enum):
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed-out"
    TERMINATED = "terminated"
    CONTINUED = "continued"


@dataclass(slots=True, eq=False)
class Activity:
    """An activity of ours, from its scheduling until its result has been applied."""

    id: str
    run_id: str
    kind: Kind
    task_list: str
    nodes: list[Node]
    scheduled_at: float
    holds: dict[str, float] = field(default_factory=dict)
    channel: str = ""
    notice_count: int = 0
    attempt: int = 0
    worker: str = ""
    started_at: float | None = None
    ended_at: float | None = None
    cancel_requested: bool = False
    result: str = ""  # succeeded, skipped, suspended, failed, timed-out, lost or cancelled
    failure: Failure | None = None
    host: str = ""
    log: str | None = None


class Workflow:
    def __init__(self, run_id: str, started: Event, journal: list[Activity] | None = None) -> None:
        """Begin with a run's first event. A journal, if given, collects every started attempt."""
        if started.type != "WorkflowExecutionStarted":
            raise FormatError(f"the history begins with {started.type}")
        self.run_id = run_id
        self.start: Any = started.attributes
        self.launch = Launch.decode(self.start.get("input"))
        self.journal = journal
        self.last_event_id = started.id
        self.now = started.time
        self.deciding = False
        self.held_back: list[Event] = []

        # An input that was merely reused, as by the console's button, starts afresh.
        self.previous_run_id: str | None = self.start.get("continuedExecutionRunId")
        self.continued = continued = self.launch.continued if self.previous_run_id else None
        self.restoring = continued is not None
        self.first_run_id = continued.first_run_id if continued else run_id
        self.started_at = continued.started_at if continued else started.time
        lifetime = int(self.start["executionStartToCloseTimeout"])
        self.deadline = continued.deadline if continued else started.time + lifetime
        self.cancel_requested = bool(continued and continued.cancel_requested)
        self.early_signals: list[Event] = []

        self.graph = Graph(self.launch.only_list)
        self.graph.add(self.launch.root)
        self.settings = copy.deepcopy(self.launch.settings)
        self.defaults = dict(self.launch.context.defaults)
        self.generation = 0  # counts retry signals, after which workers load the code afresh
        self.outbox = Outbox()
        self.notes: list[str] = []
        self.fatal: str | None = None
        self.window_ends: float | None = None
        self.verdict: Ending | None = None

        self.activities: dict[int, Activity] = {}  # by the id of the scheduling event
        self.activity_keys: dict[str, int] = {}
        self.open_by_list: Counter[str] = Counter()
        self.queued_by_list: Counter[str] = Counter()
        self.working = 0  # activities other than notifications
        self.held: dict[str, float] = {}
        self.dying: dict[int, float] = {}  # timed-out activities, and when their grace ends
        self.backoffs: list[tuple[float, int]] = []  # a heap of due time and task index
        self.to_withdraw: dict[int, None] = {}
        self.parcels = payload.Parcels()
        self.ignored: list[str] = []  # signals that no marker mentions yet
        self.pacing = Pacing()
        self.timer: tuple[str, float] | None = None
        self.progress_at = started.time
        self.drained = False  # queued activities were withdrawn to end this run

        self.ending: Ending | None = None
        self.end: Event | None = None

    @property
    def wf_run_id(self) -> str:
        return self.launch.wf_run_id or self.first_run_id

    @property
    def home_list(self) -> str:
        """The list on which planning began, and so the one most likely to have a worker."""
        return self.launch.only_list or self.launch.root.options.task_list

    @property
    def stopping(self) -> bool:
        """Whether no further task should start."""
        # Work that is left over below a marked task is what the operator meant to skip.
        excused = self.graph.root.state in GOOD and self.graph.counts[State.MARKED] > 0
        return self.cancel_requested or self.fatal is not None or excused

    def capacity(self, name: str) -> float:
        if name.startswith(MUTEX):
            return 1
        return self.settings.resources.get(name.removeprefix(RESOURCE), 1)

    def counts(self) -> dict[str, int]:
        return {state.value: n for state in State if (n := self.graph.counts[state])}

    def failed_ids(self) -> list[str]:
        return [node.id for node in self.graph.in_state(State.FAILED)]

    def note(self, text: str) -> None:
        self.notes.append(payload.cut(text, _NOTE_CHARS))
        del self.notes[:-_NOTES_KEPT]
