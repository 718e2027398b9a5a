"""All that the broker knows. `_protocol/sharing.py` explains the terms."""

from dataclasses import asdict, dataclass, field
from typing import Any

from luigi_swf._protocol.authors import Author
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.sharing import Line, StaleTasks

RECALLED = "recalled"
FIRST_PROBE_SECONDS = 3


@dataclass
class Claim:
    member: str
    task: str
    needs: dict[str, float]
    priority: float = 0
    number: int = 0
    is_granted: bool = False
    may_overtake: bool = False  # a less urgent holder, once; not before format 3
    # For an attempt of a closed execution: when it must be dead, its id, and its outcome then.
    expires_at: float | None = None
    activity: str = ""
    last_outcome: str = ""


@dataclass
class Member:
    id: str
    workflow_id: str
    run_id: str
    first_run_id: str
    started_at: float
    grace: float  # how long its attempts may outlive it, should its history be unreadable
    line: Line = field(default_factory=Line)
    limits: dict[str, float] = field(default_factory=dict)
    told: dict[str, list[Any]] = field(default_factory=dict)  # its latest news of each task
    recalls: int = 0  # how many topics it has yet to return
    is_quiet: bool = False
    heard_at: float = 0  # or last probed
    probe_seconds: float = FIRST_PROBE_SECONDS
    # It keeps its topics after it has closed, for as long as another may have planned meanwhile.
    closed_at: float | None = None
    last_event_id: int = 0  # at which it left, if it did so itself
    is_settled: bool = False  # its results have been read from its history
    late_reports: dict[str, str] = field(default_factory=dict)  # outcomes, by activity id
    heeded: int = 0  # the latest `Broker.round` that it has answered


@dataclass
class Rerun(StaleTasks):
    member: str = ""
    wrappers: list[str] = field(default_factory=list)  # those among the families
    round: int = 0  # which all members must heed before it is accepted
    asked: int = 0  # its own number for that request, until it is answered


@dataclass
class Broker:
    members: dict[str, Member] = field(default_factory=dict)
    # For each topic, what each user was last told: OWN, SHARED, RECALLED, or "" for nothing.
    topics: dict[str, dict[str, str]] = field(default_factory=dict)
    results: dict[str, list[Any]] = field(default_factory=dict)  # outcome, time and member, by task
    claims: dict[str, Claim] = field(default_factory=dict)  # by member and task, oldest first
    overrides: dict[str, tuple[str, float]] = field(default_factory=dict)  # name and limit, by key
    is_paused: bool = False
    # For people; see `authors`.
    pause_by: Author = field(default_factory=dict)  # of the latest pause or resume
    set_by: dict[str, Json] = field(default_factory=dict)  # the change behind each override
    changes: list[Json] = field(default_factory=list)  # the latest, oldest first
    reruns: dict[str, Rerun] = field(default_factory=dict)  # by first run id
    round: int = 0  # counts the times that tasks have become stale
    # After a loss of state: the run ids, by workflow id, of those who have yet to join again.
    absent: dict[str, str] = field(default_factory=dict)
    absent_until: float = 0
    busy_at: float = 0  # when it last had a member
    # Work for the next decision, as ordered sets.
    unresolved: dict[str, None] = field(default_factory=dict)
    newsworthy: dict[str, None] = field(default_factory=dict)
    strangers: dict[str, list[str]] = field(default_factory=dict)  # workflow id and run id

    def save(self) -> Json:
        members = {name: asdict(member) for name, member in self.members.items()}
        claims = [*map(vars, self.claims.values())]
        reruns = {name: vars(rerun) for name, rerun in self.reruns.items()}
        return {**vars(self), "members": members, "claims": claims, "reruns": reruns}

    @classmethod
    def restored(cls, saved: Json) -> "Broker":
        broker = cls(**saved)
        broker.members = {
            name: Member(**{**data, "line": Line(**data["line"])})
            for name, data in saved["members"].items()
        }
        claims = (Claim(**data) for data in saved["claims"])
        broker.claims = {f"{claim.member} {claim.task}": claim for claim in claims}
        broker.reruns = {name: Rerun(**data) for name, data in saved.get("reruns", {}).items()}
        return broker

    def limit(self, resource: str) -> float:
        """A limit that was set by hand wins, and otherwise the smallest that a user has."""
        if resource in self.overrides:
            return self.overrides[resource][1]
        users = (self.members[name] for name in self.topics.get(resource, ()))
        open_ones = (each for each in users if each.closed_at is None)
        return min(
            (each.limits[resource] for each in open_ones if resource in each.limits), default=1
        )
