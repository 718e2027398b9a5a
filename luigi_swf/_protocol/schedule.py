"""What a schedule stores, and what it asks of workers.

A schedule is a workflow, whose input is a `Schedule`. Its signals hold one of:

    {"definition": ...}    {"paused": BOOL}    {"trigger": A NUMBER THAT MAKES A REPEAT HARMLESS}

Each may say who it is "by".

A job's `firing` holds one of these:

- the run that it comes "after". The report's `fired` says that this "is_busy", or when it
  "closed_at".
- the command line's "args" with the times filled in, and the "priority" and "max_running" of the
  launch. `fired` then holds the "launch", or why it is "missed". For that, "due" has its "time",
  the "zone", the "next" time, and whether the time "is_named" in the command line.
- those "args", the schedule's "name", and an "alert" to send.
"""

import re
from dataclasses import dataclass, field

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.authors import Author
from luigi_swf._protocol.formats import from_json, to_json
from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.payload import Json

TYPE = {"name": names.SCHEDULE, "version": "1"}
ALLOW, SKIP, QUEUE = "allow", "skip", "queue"
ID_PREFIX = f"{names.SCHEDULE}."
PLACEHOLDERS = ("date", "yesterday", "month", "last_month", "hour", "minute")
PLACEHOLDER = re.compile(rf"\{{({'|'.join(PLACEHOLDERS)})\}}")


@dataclass
class Definition:
    name: str
    cron: str
    args: list[str]  # as for `luigi`. A stored launch would freeze `date.today()`.
    task_list: str  # whose workers build the launches
    zone: str = "UTC"
    overlap: str = ALLOW
    catch_up: float = 24 * 3600
    version: str = names.DEFAULT_VERSION
    priority: float | None = None
    max_running: int | None = None
    lost_timeout: int = Settings.lost_timeout
    stalled_after: float = Settings.stalled_after

    @property
    def placeholders(self) -> set[str]:
        return set(PLACEHOLDER.findall(" ".join(self.args)))

    @property
    def names_the_hour(self) -> bool:
        return bool(self.placeholders & {"hour", "minute"})


@dataclass
class Firing:
    """One scheduled time, from when it is taken up until it has an outcome."""

    time: float
    is_manual: bool = False
    wall: str = ""  # what its placeholders name, whatever the zone becomes. Format 2 lacks it.
    is_repeat: bool = False  # the clocks have gone back, and that wall time was due before
    begun_at: float = 0
    unserved_since: float | None = None  # it has waited for a worker since then
    tries: int = 0  # that have failed, or found the execution before it still open
    retry_at: float = 0
    error: str = ""  # of the latest try
    traceback: str = ""
    failing_since: float | None = None
    is_told: bool = False  # people know that it is in trouble
    launch: str = ""  # once a worker has built it
    is_clear: bool = False  # the schedule's last run is known to have closed
    was_held: bool = False  # it has had to wait for another execution
    has_clashed: bool = False  # the root's own id was taken
    by: Author = field(default_factory=dict)  # of a trigger


_PARTS: dict[str, type] = {"definition": Definition, "firing": Firing, "set_aside": Firing}


@dataclass
class Schedule:
    definition: Definition
    cursor: float = 0  # every time up to this one has been taken up
    since: float = 0  # the present cron and zone hold from then: the latest edit or resume
    # What held before, oldest first. Each has a "cron", a "zone", a "since" and an "until".
    periods: list[Json] = field(default_factory=list)
    is_paused: bool = False
    resumed_at: float = 0
    firing: Firing | None = None
    set_aside: Firing | None = None  # it goes on after the trigger that has taken its place
    triggers: list[float] = field(default_factory=list)  # the times of those that wait
    triggered_by: list[Author] = field(default_factory=list)  # for those; format 2 lacks it
    changes: list[Json] = field(default_factory=list)  # the latest, oldest first; see `authors`
    seen_triggers: list[str] = field(default_factory=list)
    # The latest, oldest first. Each has a "time" and a "result": started, skipped, failed or
    # missed. It may have a "workflow_id", a "run_id" and a "reason". One that stands for several
    # missed times has the last of them as "through".
    outcomes: list[Json] = field(default_factory=list)
    latest: list[str] = field(default_factory=list)  # the ids of the run that it last started
    busy_since: float = 0  # times before this one are a backlog, and no overlap
    held_since: float | None = None  # a firing has been queued behind another since then
    alerts: list[Json] = field(default_factory=list)  # each has a "text" and a "traceback"
    alert_misses: int = 0
    alert_declines: int = 0  # by workers that lack a webhook's address
    last_alerts: Json = field(default_factory=dict)  # an error and a time by kind, until a start

    def holds_back(self, firing: Firing) -> bool:
        return self.is_paused and not firing.is_manual

    def encode(self) -> str:
        data = to_json(self)
        for name in _PARTS.keys() & data.keys():
            data[name] = to_json(data[name])
        return payload.encode(data)

    @classmethod
    def decode(cls, text: str | None) -> "Schedule":
        data = payload.decode(text)
        for name, part in _PARTS.items():
            if name in data:
                data[name] = from_json(part, data[name])
        return from_json(cls, data)
