"""What the decider asks of a worker."""

from dataclasses import dataclass, field
from enum import Enum
from itertools import accumulate, pairwise
from typing import ClassVar, TypedDict, get_args

from luigi_swf._protocol import payload
from luigi_swf._protocol.formats import NEWEST_FORMAT, from_json, to_json
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.reference import Reference
from luigi_swf.errors import FormatError


class JobKind(str, Enum):
    PLAN = "plan"
    RUN = "run"
    NOTIFY = "notify"
    SURVEY = "survey"
    FIRE = "fire"
    LOOK = "look"


class OlderJob(FormatError):
    """An earlier release has queued the job."""


class JobTask(TypedDict):
    ref: Reference
    parents: int  # how many tasks of the graph depend on it


class GroupMember(TypedDict):
    """What differs between the tasks of a group. See `RunJob`."""

    name: str  # for its log
    requires: str | None
    trust_deps: bool


@dataclass(kw_only=True)
class Job:
    """An activity's input. A worker needs no more than this part to hold the activity."""

    kind: ClassVar[JobKind]
    host: str  # jobs with the same value may share an interpreter
    task_list: str | None  # None when this worker serves every list
    heartbeat: int
    # swf_wf_reuse_process: it has a host to itself, which makes no child.
    runs_in_host: bool = False
    patience: int = 1  # SWF waits this many times `heartbeat`, after outages
    lost_timeout: int = 120  # `heartbeat` may be the task's own
    start_to_close: int | None = None
    queued_at: float = 0
    deadline: float | None = None  # the workflow's, after which a cancel request stops the job

    @property
    def is_timed_by_swf(self) -> bool:
        """False in a local run, whose worker keeps the time itself, since it can be suspended."""
        return self.task_list is not None

    @property
    def import_limit(self) -> int:
        return 5 * self.lost_timeout

    def encode(self) -> str:
        return payload.encode({"kind": self.kind, **self._stored()})

    @staticmethod
    def decode(text: str | None) -> "AnyJob":
        data, format = payload.decode_with_format(text)
        if format < NEWEST_FORMAT:
            raise OlderJob(f"written in format {format}, so the decider is to write it anew")
        try:
            cls = _TYPES[JobKind(data.pop("kind"))]
            return from_json(cls, cls._read(data))
        except (FormatError, KeyError, TypeError, ValueError) as error:
            raise FormatError(f"not the input of a luigi-swf activity: {error}") from error

    def _stored(self) -> Json:
        return to_json(self)

    @staticmethod
    def _read(stored: Json) -> Json:
        """Undo `_stored`."""
        return stored


@dataclass(kw_only=True)
class FireJob(Job):
    """For a schedule: build a launch, or tell people why there is none."""

    kind = JobKind.FIRE
    firing: Json  # see `schedule.py`


@dataclass(kw_only=True)
class WorkflowJob(Job):
    """A job about some of a workflow's tasks, for which a host loads the pipeline."""

    tasks: list[str]
    refs: dict[str, JobTask]  # by task id
    context: Json  # a RunContext, or {"digest": ...} of one so large that it comes with the lineage
    wf_run_id: str
    task_limit: int = Limits.tasks
    root: str | None = None  # named when the job concerns the root
    revision: int = 0  # of the graph, to tell whether a worker's copy is behind
    release: Json = field(default_factory=dict)  # see `release.py`

    @property
    def first_run_id(self) -> str:
        return self.host.partition(" ")[0]

    @property
    def generation(self) -> int:
        return int(self.host.partition(" ")[2])


@dataclass(kw_only=True)
class PlanJob(WorkflowJob):
    """Find the graph below the tasks. Without any, it only looks for a worker."""

    kind = JobKind.PLAN


@dataclass(kw_only=True)
class SurveyJob(WorkflowJob):
    """Find out how far a lost worker got with a group."""

    kind = JobKind.SURVEY


@dataclass(kw_only=True)
class LookJob(WorkflowJob):
    """Ask whether late data has come, or poll or cancel an outside job. See `waiting.py`."""

    kind = JobKind.LOOK
    handle: str | None = None  # of the one task's outside job
    cancels: bool = False


@dataclass(kw_only=True)
class NotifyJob(WorkflowJob):
    """Send notices. The first task is the root."""

    kind = JobKind.NOTIFY
    notices: list[Json] = field(default_factory=list)
    # Too many notices to carry: their "channel" and "count", as of the history's "event".
    notices_at: Json = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)  # the workflow's tasks, by state
    failed_tasks: list[str] = field(default_factory=list)
    may_decline: bool = False  # a worker that lacks a webhook's address leaves it to another
    is_bare: bool = False  # the pipeline is not loaded, so only the config says who is told


@dataclass(kw_only=True)
class RunJob(WorkflowJob):
    """Make an attempt of one task or one batch, or of each task of a group in turn."""

    kind = JobKind.RUN
    attempt: int = 1
    own_heartbeat: bool = False  # the task must call heartbeat() itself
    unplanned: bool = False  # planning it raised, so the attempt is to plan it again

    # Whether it has to run
    evidence: str = ""  # an `Evidence`: what its last attempt may have left
    only_check: bool = False  # another execution ran it: ask complete(), and do no more
    is_stale: bool = False  # it runs although it is complete

    # Its dependencies
    requires: str | None = None  # digest of the planned dependencies; None skips the comparison
    trust_deps: bool = False  # some were tolerated or marked, so complete() cannot vouch for them
    yields: list[str] = field(default_factory=list)  # a digest for each yield whose tasks have run
    # For such a digest or that of `requires`, the positions of failed tasks among its sorted ids.
    failed: dict[str, list[int]] = field(default_factory=dict)

    # Other executions
    # In company, the keys of the families that no other execution has. None if it is alone.
    own_families: list[str] | None = None
    # The keys of the families that have stale tasks, or DOMAIN_KEY if there are too many to tell.
    stale_families: list[str] = field(default_factory=list)

    outside: Json = field(default_factory=dict)  # an OutsideStep

    # A group
    group: list[GroupMember] = field(default_factory=list)
    family: str = ""  # its activity type does not name it
    beats_each: bool = False  # its outputs cannot be its record, so heartbeats are
    is_chain: bool = False  # each task needs the one before
    # For one of its tasks
    just_checked: str = ""  # the dependency that has run just before it
    skips_heartbeat: bool = False  # its outputs are to show that it has finished
    may_let_next_begin: bool = False  # while its own output is checked

    def member(self, position: int) -> "RunJob":
        """Return the job for one task of a group."""
        job, own = RunJob(**vars(self)), self.group[position]
        job.tasks, job.group = [self.tasks[position]], []
        job.requires, job.trust_deps = own["requires"], own["trust_deps"]
        job.just_checked = self.tasks[position - 1] if position and self.is_chain else ""
        job.skips_heartbeat = not self.beats_each
        job.may_let_next_begin = not (self.is_chain or self.beats_each or self.runs_in_host)
        return job

    def _stored(self) -> Json:
        """Write the gaps between failed positions. Tens of thousands of those compress to fit."""
        data = to_json(self)
        if self.failed:
            data["failed"] = {
                name: [after - before for before, after in pairwise([0, *positions])]
                for name, positions in self.failed.items()
            }
        return data

    @staticmethod
    def _read(stored: Json) -> Json:
        gaps = dict(stored.get("failed", {}))
        return stored | {"failed": {name: list(accumulate(steps)) for name, steps in gaps.items()}}


AnyJob = PlanJob | RunJob | SurveyJob | LookJob | NotifyJob | FireJob
_TYPES: dict[JobKind, type[AnyJob]] = {cls.kind: cls for cls in get_args(AnyJob)}


@dataclass
class Notice:
    """Something that people asked to be told."""

    event: str
    task: str
    family: str
    params: dict[str, str]
    of_workflow: bool = False
    for_task: bool = False  # the task itself asked, not only the root
    attempt: int = 0
    max_attempts: int | None = None
    exception: str = ""
    traceback: str = ""
    missing_data: bool = False
    host: str = ""
    log: str | None = None
    duration: float | None = None
    release: str = ""
    culprit: str = ""  # of a workflow's failure: the task whose error and log it has
