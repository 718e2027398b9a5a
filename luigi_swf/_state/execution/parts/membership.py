"""What an execution knows of its standing with the broker. `sharing/` has the rules."""

from dataclasses import asdict, dataclass, field
from itertools import islice
from typing import Any

from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.sharing import (
    DOMAIN_KEY,
    OWN,
    SHARED,
    Fate,
    Line,
    StaleTasks,
    is_family_key,
    is_task_key,
    task_key,
)
from luigi_swf._state.execution.graph.graph import Graph
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import GOOD

FIRST_PING_SECONDS = 30
_FAMILIES_TOLD = 100
_SAVED = (
    "member",
    "is_answered",
    "modes",
    "overrides",
    "told_limits",
    "claims_made",
    "inbox",
    "is_domain_paused",
)


@dataclass(slots=True)
class OwnClaim:
    number: int  # tells its grant from that of an earlier claim
    activities: int  # the task's count of activities before the one that the claim is for
    is_granted: bool = False


@dataclass
class Reruns:
    """What `staleness.py` keeps."""

    others: dict[str, StaleTasks] = field(default_factory=dict)  # by the rerun's id
    waiting: dict[Node, str] = field(default_factory=dict)  # ready tasks, and what each waits for
    taken_up: dict[Node, None] = field(default_factory=dict)  # ready ones that were left over
    below: dict[Node, Any] = field(default_factory=dict)  # what was found below finished wrappers
    to_heed: int = 0  # the broker's number, to answer once these activities start nothing more:
    starting: list[str] = field(default_factory=list)
    # In a rerun, the numbers of its latest request to be accepted and of the latest answer.
    asked: int = 0
    accepted: int = 0
    let_go: list[str] = field(default_factory=list)  # tasks that it has left to others
    was_accepted: bool = False  # this outlasts the membership
    redone: list[Node] = field(default_factory=list)  # of which it has yet to tell
    quiet_until: float = 0  # it has just done so

    @property
    def holds_back(self) -> bool:
        return any(each.fate in (Fate.OPEN, Fate.ABANDONED) for each in self.others.values())

    def save(self) -> Json:
        others = {name: vars(each) for name, each in self.others.items()}
        return {
            **vars(self),
            "others": others,
            "waiting": {},
            "taken_up": {},
            "below": {},
            "redone": [],
        }

    @classmethod
    def restored(cls, saved: Json) -> "Reruns":
        others = {name: StaleTasks(**each) for name, each in saved.get("others", {}).items()}
        return cls(**{**saved, "others": others})


@dataclass
class Membership:
    member: str = ""  # its id at the broker, from when it joins until it leaves
    is_answered: bool = False  # the broker knows it, so planning may begin
    line: Line = field(default_factory=Line)
    inbox: list[Json] = field(default_factory=list)  # messages for the next decision
    farewells: list[Json] = field(default_factory=list)  # to send, for ids that it has given up
    modes: dict[str, str] = field(default_factory=dict)  # by topic: OWN, SHARED, or "" until told
    families: dict[str, None] = field(default_factory=dict)  # those among the topics
    tasks: dict[str, Node] = field(default_factory=dict)  # those among the topics, by key
    claims: dict[Node, OwnClaim] = field(default_factory=dict)
    claims_made: int = 0
    overrides: dict[str, float] = field(default_factory=dict)  # from `luigi-swf resources set`
    told_limits: dict[str, float] = field(default_factory=dict)
    to_announce: list[Node] = field(default_factory=list)  # planned since the last decision
    to_report: dict[Node, None] = field(default_factory=dict)  # their outcome has changed
    unanswered: dict[Node, None] = field(default_factory=dict)  # ready, but a topic has no mode
    watched: dict[Node, None] = field(default_factory=dict)  # found complete, but still running
    reruns: Reruns = field(default_factory=Reruns)
    is_domain_paused: bool = False
    pause_by: object = None  # who last paused or resumed the domain; only readers look, at once
    is_left_alone: bool = False  # it has just heard so, and its timer for the broker can go
    is_quiet: bool = False  # this run is nearly full, so it starts nothing and wants no news
    frozen_until: float = 0  # attempts that an earlier run left behind may live until then
    ping_at: float | None = None
    ping_seconds: float = FIRST_PING_SECONDS

    @property
    def has_company(self) -> bool:
        return self.modes.get(DOMAIN_KEY) == SHARED

    def own_families(self) -> list[str]:
        return list(
            islice((key for key in self.families if self.modes[key] == OWN), _FAMILIES_TOLD)
        )

    def save(self) -> Json:
        return {
            **{name: getattr(self, name) for name in _SAVED},
            "line": vars(self.line),
            "claims": [[node.index, asdict(claim)] for node, claim in self.claims.items()],
            "reruns": self.reruns.save(),
            "was_quiet": self.is_quiet,
            "frozen_until": self.frozen_until,
        }

    @classmethod
    def restored(cls, saved: Json, graph: Graph) -> "Membership":
        made = cls(**{name: saved[name] for name in _SAVED}, frozen_until=saved["frozen_until"])
        made.line, made.reruns = Line(**saved["line"]), Reruns.restored(saved.get("reruns", {}))
        graph.has_stale_tasks = made.reruns.holds_back
        graph.finished += (n for n in graph.nodes if n.options.is_stale and n.state in GOOD)
        made.claims = {graph.nodes[index]: OwnClaim(**claim) for index, claim in saved["claims"]}
        made.families = dict.fromkeys(filter(is_family_key, made.modes))
        if any(map(is_task_key, made.modes)):
            keyed = ((task_key(node.id), node) for node in graph.nodes)
            made.tasks = {key: node for key, node in keyed if key in made.modes}
        made.tasks |= {task_key(node.id): node for node in made.claims}
        if saved["was_quiet"]:
            made.line.put("quiet", False)
        made.to_announce, made.to_report = list(graph.nodes), dict.fromkeys(made.claims)
        return made
