"""Everything that is known about a workflow. Only `fold` changes it."""

import copy
import math
from collections import Counter, deque
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from luigi_swf._protocol.formats import NEWEST_FORMAT
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.launch import Launch
from luigi_swf._protocol.pieces import Parcels
from luigi_swf._protocol.plan import LOST, MUTEX, RESOURCE, Evidence
from luigi_swf._protocol.results import Failure
from luigi_swf._swf.events import Event
from luigi_swf._text import cut
from luigi_swf.decider.context import JobContext
from luigi_swf.decider.graph import Graph
from luigi_swf.decider.membership import Membership
from luigi_swf.decider.node import Node
from luigi_swf.decider.outbox import Outbox
from luigi_swf.decider.pacing import Pacing
from luigi_swf.decider.task_states import GOOD, State
from luigi_swf.errors import FormatError

_NOTES_KEPT = 50
_NOTE_CHARS = 500
_LAUNCH_SECONDS = 300


class Ending(str, Enum):
    COMPLETED = "completed"
    FAILED = "failed"
    CANCELLED = "cancelled"
    TIMED_OUT = "timed-out"
    TERMINATED = "terminated"
    CONTINUED = "continued"


def located(worker: str, host: str) -> str:
    """Name a worker, and its machine if that is known."""
    return worker if host in worker else f"{worker} on {host}"


@dataclass(slots=True)
class Group:
    """The rest of an activity that runs several tasks, one after another. See `groups.py`."""

    waiting: deque[Node]  # those that are not known to have begun
    position: int = 0  # of the current one
    began: float = 0
    is_in_doubt: bool = False  # its last heartbeat went to an earlier run, and cannot be read
    beats_each: bool = False  # heartbeats tell how far it has got, so it needs no survey
    surveys: int = 0  # how many have come to nothing since its worker was lost
    is_surveyed: bool = False  # one is open


@dataclass(slots=True, eq=False)
class Activity:
    """An activity of ours, from its scheduling until its result has been applied.

    In a group it stands for the current task, and a copy takes its place for the next.
    """

    id: str  # names it for people, and its log
    swf_id: str  # the same, unless it is in a group
    run_id: str  # in which it was first scheduled
    kind: JobKind
    task_list: str
    nodes: list[Node]  # its tasks; the first leads a batch
    scheduled_at: float
    holds: dict[str, float] = field(default_factory=dict)  # mutexes and resources
    channel: str = ""  # of the outbox, if it notifies
    notice_count: int = 0  # how many of that channel's notices it carries
    only_asks: bool = False  # it does not call run()
    attempt: int = 0
    worker: str = ""  # the identity that polled
    started_at: float | None = None
    ended_at: float | None = None
    cancel_requested: bool = False
    # succeeded, skipped, suspended, failed, timed-out, lost, handed-back or cancelled
    result: str = ""
    was_cut_short: bool = False  # it had begun when it was handed back
    failure: Failure | None = None
    host: str = ""  # the machine's name
    release: str = ""  # its label
    log: str | None = None  # where the worker wrote its log
    passed_yields: str = ""  # from its report, as JSON, for readers of the journal
    heartbeat: float = math.inf  # how long SWF, and so its worker, will put up with silence
    format: int = NEWEST_FORMAT  # in which it was scheduled; format 1 had no late reports
    killed_for: str | None = None  # what its worker says, once it has killed it: see `results.py`

    group: Group | None = None
    is_trial: bool = False  # it may prove that its family can be grouped
    surveys: str = ""  # the `swf_id` of the lost group that it looks into
    planned: int = 0  # how many tasks it has planned so far, as its worker last said
    taken_at: float = 0  # when a worker last got it from a poll
    is_carried: bool = False  # it began in an earlier run, and its worker has yet to come to this
    carried_until: float = 0  # for so long its worker may keep it alive without SWF

    @property
    def members(self) -> list[Node]:
        """All the tasks that it may still run."""
        return [*self.nodes, *self.group.waiting] if self.group else self.nodes

    @property
    def where(self) -> str:
        return located(self.worker, self.host)


@dataclass
class Unfit:
    """The workers of one task list that cannot run the pipeline. See `unfit.py`."""

    last: float  # when one last handed a job back
    seconds: float = 0  # for which the job has been on offer, with nobody else in sight
    machines: dict[str, str] = field(default_factory=dict)  # by worker


@dataclass
class Turns:
    """What `fairness.py` keeps, mostly by task list."""

    # Attempts that were scheduled since its queue was last empty.
    streak: Counter[str] = field(default_factory=Counter)
    last_start: dict[str, float] = field(default_factory=dict)
    peak: dict[str, tuple[int, float]] = field(default_factory=dict)  # of running ones, and when
    stalled: dict[str, None] = field(default_factory=dict)  # nothing there may take a hold for now
    stalls: Counter[str] = field(default_factory=Counter)
    next_stall: float = math.inf
    root_misses: int = 0  # how often no worker came to plan a wrapper root
    # Families of which one task is queued under its own type, for its alarm's sake.
    watched: set[str] = field(default_factory=set)


@dataclass
class Pace:
    """What a large family's first attempts have shown. See `group_sizes.py`."""

    seconds: list[float] = field(default_factory=list)  # of the latest that succeeded
    trust: int = 0  # grows with each success, and halves when a group is cut short


@dataclass
class Delays:
    """What `delays.py` keeps."""

    # By task list: work has been queued, and none has started, since then.
    waiting_since: dict[str, float] = field(default_factory=dict)
    stalled: list[str] = field(default_factory=list)  # the lists that people have been told of
    is_late: bool = False


@dataclass
class Releases:
    """What `releases.py` keeps."""

    code: dict[str, str] = field(default_factory=dict)  # see `_protocol/release.py`
    digest: str = ""
    label: str = ""  # its name, or else a short digest
    folder: str = ""
    retried_until: float = 0  # until then a worker with other code moves the workflow at once
    moving_because: str = ""  # it waits for its running attempts to end
    lacking: dict[str, Unfit] = field(default_factory=dict)  # by task list
    is_told: bool = False  # people know that it waits for its code
    done_at_move: int | None = None  # how many tasks were done at the latest move
    futile_moves: int = 0  # in a row, with no task done in between
    story: list[tuple[float, str]] = field(default_factory=list)


class Workflow:
    """One run's state, as its events have made it."""

    def __init__(self, run_id: str, started: Event, journal: list[Activity] | None = None) -> None:
        """Begin with a run's first event. A journal, if given, collects every started attempt."""
        if started.type != "WorkflowExecutionStarted":
            raise FormatError(f"the history begins with {started.type}")
        # This run, and how far its history has been folded
        self.run_id = run_id  # SWF's id of this run
        self.start: Any = started.attributes  # of WorkflowExecutionStarted
        self.launch = Launch.decode(self.start.get("input"))  # what the launcher sent
        self.journal = journal  # every started attempt, if a reader asked for them
        self.last_event_id = started.id  # of the latest event that is folded
        self.now = started.time  # the latest event's time, which is the decider's only clock
        self.deciding = False  # a decision task has started and not ended
        self.held_back: list[Event] = []  # events that came meanwhile; see `fold`

        # The chain of runs. An input that was merely reused, as by the AWS console, starts afresh.
        self.previous_run_id: str | None = self.start.get("continuedExecutionRunId")
        # Facts about the run before this one, for which `previous_run_id` is SWF's id.
        self.continued = continued = self.launch.continued if self.previous_run_id else None
        self.restoring = continued is not None  # the checkpoint has yet to be copied into this run
        self.early_signals: list[Event] = []  # those that came while restoring
        self.first_run_id = continued.first_run_id if continued else run_id  # names the chain
        self.started_at = continued.started_at if continued else started.time  # of the first run
        lifetime = int(self.start["executionStartToCloseTimeout"])
        # When SWF times the whole chain out.
        self.deadline = continued.deadline if continued else started.time + lifetime

        # The work
        self.graph = Graph(self.launch.only_list)  # the tasks
        self.graph.add(self.launch.root)
        self.settings = copy.deepcopy(self.launch.settings)  # as planning has amended them
        self.context = JobContext(self.launch)  # flags, pinned defaults and large values
        self.membership = Membership()  # its standing with the broker
        self.releases = Releases()  # which code it runs
        self.generation = 0  # counts retries and moves, after which workers load the code afresh
        self.backoffs: list[tuple[float, int]] = []  # a heap of due time and task index
        self.outbox = Outbox()  # notifications that wait to be sent
        self.notes: list[str] = []  # the latest remarks, for `status`
        self.ignored: list[str] = []  # notes on ignored signals that no marker records yet
        self.parcels = Parcels()  # pieces of large payloads that are still arriving

        # Open activities
        self.activities: dict[int, Activity] = {}  # by the id of the scheduling event
        self.activity_keys: dict[str, int] = {}  # those ids, by activity id
        self.open_by_list: Counter[str] = Counter()  # queued and running ones, by task list
        self.queued_by_list: Counter[str] = Counter()  # those that no worker has taken
        self.queued_by_family: Counter[str] = Counter()  # likewise, of those that run tasks
        self.to_carry: dict[int, None] = {}  # from an earlier run, under keys below 0 until then
        self.lost_groups: dict[str, Activity] = {}  # by `swf_id`, until a survey has looked
        self.paces: dict[str, Pace] = {}  # by family
        self.open_jobs = 0  # how many plan or run, as opposed to notify
        self.attempting = 0  # how many run
        self.turns = Turns()  # how it shares task lists and holds
        self.workers_seen: dict[tuple[str, str], float] = {}  # by task list and identity
        self.unfit: dict[str, Unfit] = {}  # by task list, until a job there has worked
        self.held: dict[str, float] = {}  # the amount in use of each mutex and resource
        self.timed_out: dict[int, float] = {}  # when their process must be gone, by event id
        self.to_withdraw: dict[int, None] = {}  # queued ones to cancel, as an ordered set
        self.progress_at = started.time  # when one was last scheduled or started
        self.queue_withdrawn = False  # queued ones were withdrawn, so that this run can end

        # Waiting
        self.pacing = Pacing()  # what SWF has refused
        self.delays = Delays()
        self.is_paused_alone = False  # by a signal of its own, as opposed to the domain's pause
        self.timer: tuple[str, float] | None = None  # the one open timer's id and due time

        # The end
        self.cancel_requested = bool(continued and continued.cancel_requested)  # by an operator
        self.winding_down = False  # running tasks may finish, and then it is cancelled
        self.fatal: str | None = None  # an error that fails the whole workflow, such as a cycle
        self.window_ends: float | None = None  # until then a failing workflow waits for signals
        self.verdict: Ending | None = None  # how it will close, once its notifications are sent
        self.ending: Ending | None = None  # how SWF has closed this run
        self.end: Event | None = None  # the event that closed it

    @property
    def wf_run_id(self) -> str:
        return self.launch.wf_run_id or self.first_run_id

    @property
    def launch_deadline(self) -> float:
        """The time by which the rest of a large launch must have come."""
        return self.started_at + _LAUNCH_SECONDS

    @property
    def home_list(self) -> str:
        """The list on which planning began, and so the one most likely to have a worker."""
        lists = [self.launch.root.options.task_list, *self.launch.other_lists]
        return self.launch.only_list or lists[self.turns.root_misses % len(lists)]

    @property
    def stopping(self) -> bool:
        """Whether no further task should start."""
        # Once the root has succeeded, tasks that are left below a marked one need not start.
        excused = self.graph.root.state in GOOD and self.graph.counts[State.MARKED] > 0
        return self.cancel_requested or self.winding_down or self.fatal is not None or excused

    @property
    def is_paused(self) -> bool:
        return self.is_paused_alone or self.membership.is_domain_paused

    @property
    def starts_nothing(self) -> bool:
        return self.stopping or self.is_paused or bool(self.releases.moving_because)

    def capacity(self, name: str) -> float:
        if name.startswith(MUTEX):
            return 1
        if name in self.membership.overrides:
            return self.membership.overrides[name]
        return self.settings.resources.get(name.removeprefix(RESOURCE), 1)

    def counts(self) -> dict[str, int]:
        return {state.value: n for state in State if (n := self.graph.counts[state])}

    def is_under_way(self, activity: Activity) -> bool:
        is_open = self.activities.get(self.activity_keys.get(activity.swf_id, 0)) is activity
        return is_open or self.lost_groups.get(activity.swf_id) is activity

    def perhaps_begun(self) -> set[Node]:
        """Return the tasks that a worker may have begun although no attempt of theirs is known."""
        started = (each for each in self.activities.values() if each.started_at is not None)
        groups = (each for each in (*started, *self.lost_groups.values()) if each.group)
        unsure = (*LOST, Evidence.SPOILED)
        doubted = (node for node in self.graph.nodes if node.evidence in unsure)
        return {*doubted, *(node for each in groups for node in each.members)}

    def failed_ids(self) -> list[str]:
        return [node.id for node in self.graph.in_state(State.FAILED)]

    def note(self, text: str) -> None:
        self.notes.append(cut(text, _NOTE_CHARS))
        del self.notes[:-_NOTES_KEPT]
