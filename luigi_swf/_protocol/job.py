"""What the decider asks of a worker."""

from dataclasses import dataclass, field
from enum import Enum
from itertools import accumulate, pairwise

from luigi_swf._protocol import payload
from luigi_swf._protocol.formats import NEWEST_FORMAT, from_json, to_json
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.payload import Json
from luigi_swf.errors import FormatError


class JobKind(str, Enum):
    PLAN = "plan"
    RUN = "run"
    NOTIFY = "notify"
    SURVEY = "survey"  # find out how far a lost worker got with a group
    FIRE = "fire"  # for a schedule: build a launch, or tell people why there is none


class OlderJob(FormatError):
    """An earlier release has queued the job."""


@dataclass
class Job:
    """An activity's input."""

    kind: JobKind
    tasks: list[str]
    # By task id: its "ref" and its number of "parents".
    refs: dict[str, Json]
    context: Json  # a RunContext, or {"digest": ...} of one so large that it comes with the lineage
    wf_run_id: str
    host: str  # jobs with the same value may share an interpreter
    task_list: str | None  # None when this worker serves every list
    heartbeat: int
    own_heartbeat: bool = False
    start_to_close: int | None = None
    task_limit: int = Limits.tasks
    root: str | None = None  # named when the job concerns the root
    attempt: int = 1
    unplanned: bool = False
    evidence: str = ""  # an `Evidence`: what its last attempt may have left
    only_check: bool = False  # another execution ran it: ask complete(), and do no more
    requires: str | None = None  # digest of the planned dependencies; None skips the comparison
    trust_deps: bool = False  # some were tolerated or marked, so complete() cannot vouch for them
    yields: list[str] = field(default_factory=list)  # a digest for each yield whose tasks have run
    # For such a digest or that of `requires`, the positions of failed tasks among its sorted ids.
    failed: dict[str, list[int]] = field(default_factory=dict)
    notices: list[Json] = field(default_factory=list)
    workflow: Json = field(default_factory=dict)  # facts for the notices
    # In company, the keys of the families that no other execution has. None if it is alone.
    own_families: list[str] | None = None
    # The keys of the families that have stale tasks, or DOMAIN_KEY if there are too many to tell.
    stale_families: list[str] = field(default_factory=list)
    revision: int = 0  # of the graph, to tell whether a worker's copy is behind
    patience: int = 1  # SWF waits this many times `heartbeat`, after outages
    # Too many notices to carry: their "channel" and "count", as of the history's "event".
    notices_at: Json = field(default_factory=dict)
    is_stale: bool = False  # it runs although it is complete
    lost_timeout: int = 120  # `heartbeat` may be the task's own
    queued_at: float = 0
    # For a group: each task's "name" for its log, and its own "requires" and "trust_deps".
    group: list[Json] = field(default_factory=list)
    family: str = ""  # of a group, whose activity type does not name it
    beats_each: bool = False  # the group's outputs cannot be its record, so heartbeats are
    release: Json = field(default_factory=dict)  # see `release.py`
    firing: Json = field(default_factory=dict)  # see `schedule.py`

    @property
    def first_run_id(self) -> str:
        return self.host.partition(" ")[0]

    @property
    def generation(self) -> int:
        return int(self.host.partition(" ")[2])

    @property
    def is_timed_by_swf(self) -> bool:
        """A local run's worker cannot be lost, but it can be suspended. So it keeps the time."""
        return self.task_list is not None

    @property
    def import_limit(self) -> int:
        return 5 * self.lost_timeout

    def member(self, position: int) -> "Job":
        """Return the job for one task of a group."""
        job, own = Job(**vars(self)), self.group[position]
        job.tasks, job.group = [self.tasks[position]], []
        job.requires, job.trust_deps = own["requires"], own.get("trust_deps", False)
        return job

    def encode(self) -> str:
        data = to_json(self)
        if self.failed:
            # The gaps between positions compress so well that tens of thousands fit.
            data["failed"] = {
                name: [after - before for before, after in pairwise([0, *positions])]
                for name, positions in self.failed.items()
            }
        return payload.encode(data)

    @classmethod
    def decode(cls, text: str | None) -> "Job":
        data, format = payload.decode_with_format(text)
        if format < NEWEST_FORMAT:
            raise OlderJob(f"written in format {format}, so the decider is to write it anew")
        try:
            gaps = dict(data.get("failed", {}))
            data["failed"] = {name: list(accumulate(steps)) for name, steps in gaps.items()}
            return from_json(cls, {**data, "kind": JobKind(data["kind"])})
        except (FormatError, KeyError, TypeError, ValueError) as error:
            raise FormatError(f"not the input of a luigi-swf activity: {error}") from error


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
