"""The messages between launcher, decider and workers.

Field names are the stored format: see "Formats" in docs/architecture.md before changing one.
A field that holds its default is left out, so defaults are part of the format too.
"""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field, fields
from enum import Enum
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

from luigi_swf.errors import FormatError
from luigi_swf.protocol import payload
from luigi_swf.protocol.limits import PAYLOAD_CHARS, REASON_CHARS, Limits
from luigi_swf.protocol.names import DEFAULT_TASK_LIST
from luigi_swf.protocol.payload import Json

MUTEX = "mutex:"
RESOURCE = "resource:"
_READABLE_ENTRIES = 100


def to_json(message: Any) -> Json:
    """Return a dataclass's fields, one level deep, without those that hold their default."""
    values = (
        (name, getattr(message, name), default) for name, default in _defaults(message.__class__)
    )
    return {name: value for name, value, default in values if value != default}


@cache
def _defaults(cls: Any) -> list[tuple[str, Any]]:
    return [
        (each.name, each.default if each.default_factory is MISSING else each.default_factory())
        for each in fields(cls)
    ]


@dataclass(frozen=True)
class Options:
    """How to schedule a task. Tasks with equal options share one object."""

    family: str
    task_list: str = DEFAULT_TASK_LIST
    retries: int | None = 0  # None is for ever
    retries_are_luigis: bool = False
    retry_delay: float = 0
    retry_backoff: float = 1
    retry_max_delay: float = 3600
    start_to_close: int | None = None
    schedule_to_start: int | None = None
    heartbeat: int | None = None
    holds: tuple[tuple[str, float], ...] = ()  # MUTEX or RESOURCE + name, and the amount
    tolerated_count: int = 0
    tolerated_fraction: float = 0
    wrapper: bool = False  # complete exactly when its dependencies are
    fixed_requires: bool = False  # a wrapper that remembers its first answer
    batch: str | None = None  # tasks with the same value may run as one
    batch_size: int | None = None
    notify: tuple[str, ...] = ()

    @classmethod
    def from_json(cls, data: Json) -> "Options":
        holds = tuple((name, amount) for name, amount in data.get("holds", ()))
        return cls(**{**data, "holds": holds, "notify": tuple(data.get("notify", ()))})


class Finding(str, Enum):
    """What planning found out about a task."""

    COMPLETE = "complete"
    PENDING = "pending"
    UNPLANNED = "unplanned"  # left to a planner on its own list, or reported earlier
    BROKEN = "broken"  # planning it raised; its attempt plans it again


@dataclass(slots=True)
class Entry:
    """One task of a plan. In a large plan `ref` and `params` come as JSON text, to save memory."""

    id: str
    options: Options
    finding: Finding = Finding.UNPLANNED
    ref: Any = None  # how a worker rebuilds it; the decider never looks inside
    anchor: str | None = None  # the task that a worker must rebuild first
    params: dict[str, str] | str = field(default_factory=dict)  # public ones, for people
    priority: float = 0
    deps: list[str] = field(default_factory=list)


def pack_entries(entries: list[Entry]) -> Json:
    """Write each distinct Options once, and edges as positions in the list."""
    kinds: dict[Options, int] = {}
    position = {entry.id: number for number, entry in enumerate(entries)}
    rows = []
    for entry in entries:
        row = to_json(entry)
        row["options"] = kinds.setdefault(entry.options, len(kinds))
        if entry.deps:
            row["deps"] = [position[task_id] for task_id in entry.deps]
        if len(entries) > _READABLE_ENTRIES:
            row |= {name: payload.as_text(row[name]) for name in ("ref", "params") if name in row}
        rows.append(row)
    return {"options": [to_json(options) for options in kinds], "tasks": rows}


def unpack_entries(data: Json) -> list[Entry]:
    kinds = [Options.from_json(options) for options in data["options"]]
    entries: list[Any] = data["tasks"]
    # In place, so that a large plan is not held twice.
    for position, row in enumerate(entries):
        entries[position] = Entry(**{**row, "options": kinds[row["options"]]})
    for entry in entries:
        entry.finding = Finding(entry.finding)
        entry.deps[:] = [entries[position].id for position in entry.deps]
    return entries


@dataclass
class Settings:
    """Workflow-wide values that decisions need. The launcher sets them and planning amends them."""

    lost_timeout: int = 120
    retry_window: float = 0
    notify: list[str] = field(default_factory=list)
    resources: dict[str, float] = field(default_factory=dict)


@dataclass
class RunContext:
    """What makes the pipeline's code behave on a worker as it did at launch."""

    modules: list[str] = field(default_factory=list)
    script: list[str] = field(default_factory=list)  # names under which `__main__` may import
    flags: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)


@dataclass
class Continued:
    """What a run needs to know of the one before it, even if that one has expired."""

    first_run_id: str
    last_event_id: int
    started_at: float
    deadline: float
    cancel_requested: bool = False


@dataclass
class Launch:
    """A workflow's input."""

    root: Entry
    context: RunContext = field(default_factory=RunContext)
    settings: Settings = field(default_factory=Settings)
    timeout: int | None = None  # the root's swf_wf_start_to_close_timeout
    only_list: str | None = None  # a local run maps every task list to this one
    slots: int | None = None
    withheld: list[str] = field(default_factory=list)  # private flags that only that run knows
    wf_run_id: str | None = None  # set when a failed workflow is started again
    limits: Limits = field(default_factory=Limits)
    continued: Continued | None = None

    def encode(self) -> str:
        data = to_json(self)
        for name in {"context", "settings", "limits", "continued"} & data.keys():
            data[name] = to_json(data[name])
        return payload.encode({**data, "root": pack_entries([self.root])})

    @classmethod
    def decode(cls, text: str | None) -> "Launch":
        data = payload.decode(text)
        parts: dict[str, Callable[[Any], Any]] = {
            "root": lambda part: unpack_entries(part)[0],
            "context": lambda part: RunContext(**part),
            "settings": lambda part: Settings(**part),
            "limits": lambda part: Limits(**part),
            "continued": lambda part: Continued(**part),
        }
        try:
            return cls(**{k: parts[k](v) if k in parts else v for k, v in data.items()})
        except (KeyError, IndexError, TypeError, ValueError) as error:
            raise FormatError(f"not the input of a luigi-swf workflow: {error}") from error


class Kind(str, Enum):
    PLAN = "plan"
    RUN = "run"
    NOTIFY = "notify"


@dataclass
class Job:
    """An activity's input."""

    kind: Kind
    tasks: list[str]
    refs: dict[str, Json]  # of the tasks and their anchors: {"ref": ..., "anchor": ...}
    context: Json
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
    skip_if_complete: bool = True
    requires: str | None = None  # digest of the planned dependencies; None skips the comparison
    trust_deps: bool = False  # some were tolerated or marked, so complete() cannot vouch for them
    yields: list[str] = field(default_factory=list)  # digests of those that are settled
    failed: dict[str, list[int]] = field(default_factory=dict)  # by digest, among the sorted ids
    notices: list[Json] = field(default_factory=list)
    workflow: Json = field(default_factory=dict)  # facts for the notices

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
        data = payload.decode(text)
        try:
            gaps = dict(data.get("failed", {}))
            data["failed"] = {name: list(accumulate(steps)) for name, steps in gaps.items()}
            return cls(**{**data, "kind": Kind(data["kind"])})
        except (KeyError, TypeError, ValueError) as error:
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


@dataclass
class Envelope:
    """What a worker adds to a job for its host. It never leaves the machine."""

    job: str
    domain: str
    workflow_id: str
    run_id: str
    interactive: bool = False
    private_flags: Json = field(default_factory=dict)
    private_values: dict[str, str] = field(default_factory=dict)
    event: list[str] | None = None  # a Luigi event and its message, to fire instead of running


@dataclass
class Report:
    """What an activity returns when it completes, or when it suspends or is cancelled."""

    entries: list[Entry] = field(default_factory=list)
    yielded: list[str] | None = None
    settings: Json = field(default_factory=dict)
    defaults: Json = field(default_factory=dict)
    fatal: str | None = None  # ends the whole workflow
    skipped: bool = False  # it was already complete
    problems: list[str] = field(default_factory=list)  # of notifications
    host: str = ""
    log: str | None = None
    parcel: str | None = None  # the real report came ahead, in signals

    def encode(self) -> str:
        data = to_json(self)
        if self.entries:
            data["entries"] = pack_entries(self.entries)
        return payload.encode(data)

    @classmethod
    def decode(cls, text: str | None) -> "Report":
        data = payload.decode(text) if text else {}
        if "entries" in data:
            data["entries"] = unpack_entries(data["entries"])
        return cls(**data)


@dataclass
class Failure:
    """Why an attempt failed. In SWF, `details` is one line of JSON and then the traceback."""

    reason: str
    traceback: str = ""
    error: str = ""  # the exception's class
    final: bool = False  # no retry, whatever the budget
    missing_data: bool = False
    host: str = ""
    log: str | None = None

    @property
    def summary(self) -> str:
        return f"{self.error}: {self.reason}" if self.error else self.reason

    def encode(self) -> dict[str, str]:
        facts = {k: v for k, v in to_json(self).items() if k not in ("reason", "traceback")}
        header = payload.encode(facts) + "\n"
        return {
            "reason": payload.cut(self.reason, REASON_CHARS),
            "details": header + payload.cut_middle(self.traceback, PAYLOAD_CHARS - len(header)),
        }

    @classmethod
    def decode(cls, reason: str | None, details: str | None) -> "Failure":
        header, _, traceback = (details or "").partition("\n")
        if not header.startswith('{"v":'):
            return cls(reason or "failed", details or "")
        return cls(reason or "failed", traceback, **payload.decode(header))
