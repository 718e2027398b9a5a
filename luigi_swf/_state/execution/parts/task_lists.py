"""What a workflow has seen of its task lists, so that it can share them fairly."""

import math
from collections import Counter
from dataclasses import dataclass, field

from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.parts.activity import Activity

_GROUP_WEIGHT = 16  # the most that a group counts for in a streak


@dataclass
class TaskLists:
    # How much was scheduled on each since its queue was last empty.
    streak: Counter[str] = field(default_factory=Counter)
    last_start: dict[str, float] = field(default_factory=dict)
    peak: dict[str, tuple[int, float]] = field(default_factory=dict)  # of running ones, and when
    workers_seen: dict[tuple[str, str], float] = field(default_factory=dict)  # by list and identity
    stalled: dict[str, None] = field(default_factory=dict)  # nothing there may take a hold for now
    stalls: Counter[str] = field(default_factory=Counter)
    next_stall: float = math.inf
    root_misses: int = 0  # how often no worker came to plan a wrapper root
    # Families of which one task is queued under its own type, for its alarm's sake.
    watched: set[str] = field(default_factory=set)

    def note_scheduled(self, activity: Activity, queued: int, now: float) -> None:
        name = activity.task_list
        weight = min(len(activity.members), _GROUP_WEIGHT) if activity.group else 1
        self.streak[name] = weight + (self.streak[name] if queued else 0)
        self.peak.setdefault(name, (0, now))

    def note_started(self, activity: Activity, running: int, now: float) -> None:
        name = activity.task_list
        self.last_start[name] = now
        self.stalled.pop(name, None)
        if running > self.peak[name][0]:
            self.peak[name] = running, now
        if activity.kind is JobKind.PLAN:
            self.watched.difference_update(node.options.family for node in activity.nodes)

    def note_worker(self, activity: Activity, time: float) -> None:
        self.workers_seen[activity.task_list, activity.worker] = time

    def stall(self, name: str) -> None:
        self.stalls[name] += name not in self.stalled
        self.stalled[name] = None

    def save(self) -> Json:
        return {"root_misses": self.root_misses}

    def restore(self, saved: Json) -> None:
        self.root_misses = saved.get("root_misses", 0)
