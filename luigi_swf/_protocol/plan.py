"""A plan: the tasks that a worker found, their edges, and how each is to be scheduled."""

from dataclasses import dataclass, field, replace
from enum import Enum
from functools import cached_property
from typing import Any

from luigi_swf._protocol import payload
from luigi_swf._protocol.formats import from_json, to_json
from luigi_swf._protocol.names import DEFAULT_TASK_LIST
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.waiting import DEFAULT_INTERVAL

MUTEX = "mutex:"
RESOURCE = "resource:"
_READABLE_ENTRIES = 100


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
    holds: tuple[tuple[str, float], ...] = ()  # MUTEX or RESOURCE + a key, and the amount
    hold_names: tuple[str, ...] = ()  # the same, for people: private values are masked
    tolerated_count: int = 0
    tolerated_fraction: float = 0
    wrapper: bool = False  # complete exactly when its dependencies are
    does_nothing: bool = False  # it is external, or a wrapper without hooks
    is_external: bool = False  # another workflow may have a real task of this id
    fixed_requires: bool = False  # a Range task, which would go on to its next batch if asked again
    batch: str | None = None  # tasks with the same value may run as one
    batch_size: int | None = None
    notify: tuple[str, ...] = ()
    may_group: bool = False  # it may share an activity with others of its family
    has_own_outputs: bool = False  # they can show how far its group has got
    is_stale: bool = False  # it runs although it is complete
    is_left_over: bool = False  # it is stale only since another execution's rerun has left it so
    is_passed: bool = False  # it does not run, and is in the graph for a stale task below it
    can_clear: bool = False  # it has swf_clear()
    is_outside_job: bool = False  # it is a SwfExternalJob
    wait_timeout: float | None = None  # for its job, or for its data if it is external
    wait_interval: float = DEFAULT_INTERVAL
    has_old_output: bool = False  # of a stale task, or of any in a preview: it looks complete
    # A preview also says whether run() may have yielded, and whether running again may do harm.
    may_yield: bool = False
    may_load_twice: bool = False

    @property
    def is_shared(self) -> bool:
        """Tell whether it matters what other executions do with the task."""
        return self.is_external or not self.does_nothing

    @classmethod
    def from_json(cls, data: Json) -> "Options":
        holds = tuple((name, amount) for name, amount in data.get("holds", ()))
        texts = {name: tuple(data.get(name, ())) for name in ("hold_names", "notify")}
        return from_json(cls, {**data, **texts, "holds": holds})

    def as_stale(self) -> "Options":
        """Return these options for a stale task, which gets an attempt of its own to clear it."""
        return replace(self, is_stale=True, batch=None, may_group=False)

    def delay_after(self, failures: int) -> float:
        """Return the wait before the next attempt."""
        try:
            delay = self.retry_delay * float(self.retry_backoff) ** (failures - 1)
        except OverflowError:
            delay = self.retry_max_delay if self.retry_delay else 0
        return min(delay, self.retry_max_delay)

    def name_of_hold(self, hold: str) -> str:
        return self._names_of_holds.get(hold, hold.partition(":")[2])

    @cached_property
    def _names_of_holds(self) -> dict[str, str]:
        return dict(zip(dict(self.holds), self.hold_names, strict=False))


class Finding(str, Enum):
    """What planning found out about a task."""

    COMPLETE = "complete"
    PENDING = "pending"
    UNPLANNED = "unplanned"  # left to a planner on its own list, or reported earlier
    BROKEN = "broken"  # planning it raised; its attempt plans it again


class Evidence(str, Enum):
    """What is known of a task's output. A later "yes" from `complete()` alone proves little."""

    NONE = ""  # nothing has happened since planning, so it runs
    SPOILED = "spoiled"  # a failed attempt may have left an output, so it runs
    LEFT_OVER = "left-over"  # likewise, but a lost attempt's files may be there too
    ELSEWHERE = "elsewhere"  # another execution ran it, so it is skipped if `complete()` agrees
    # For these two, `_pipeline/run/after_loss.py` decides.
    VANISHED = "vanished"  # its worker was lost, so it may have finished
    CUT_SHORT = "cut-short"  # it was killed, or lost after a failure, so a marker proves nothing


LOST = (Evidence.VANISHED, Evidence.CUT_SHORT)
# Until it succeeds, each attempt must replace the files that it finds.
AFTER_A_LOSS = (*LOST, Evidence.LEFT_OVER)


@dataclass(slots=True)
class Entry:
    """One task of a plan. In a large plan `ref` and `params` come as JSON text, to save memory."""

    id: str
    options: Options
    finding: Finding = Finding.UNPLANNED
    ref: Any = None  # a Reference, by which a worker builds it
    anchor: str | None = None  # the task that a worker must build first, to build this one
    params: dict[str, str] | str = field(default_factory=dict)  # public ones, for people
    priority: float = 0
    deps: list[str] = field(default_factory=list)
    evidence: str = ""  # an `Evidence`, if an earlier execution has left it unfinished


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
        entries[position] = from_json(Entry, {**row, "options": kinds[row["options"]]})
    for entry in entries:
        entry.finding = Finding(entry.finding)
        entry.deps[:] = [entries[position].id for position in entry.deps]
    return entries
