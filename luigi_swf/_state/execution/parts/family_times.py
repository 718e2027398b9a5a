"""How long the tasks of each large family take, which says how many to put in a group."""

import statistics
from dataclasses import dataclass, field

from luigi_swf._protocol.groups import GROUP_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.parts.activity import Activity

SAMPLES_TO_JUDGE = 8
_SAMPLES = 16
_LARGEST_GROUP = 250


@dataclass
class _Family:
    seconds: list[float] = field(default_factory=list)  # of the latest that succeeded
    trust: int = 0  # grows with each success, and halves when a group is cut short


class FamilyTimes:
    def __init__(self) -> None:
        self._families: dict[str, _Family] = {}

    def __contains__(self, family: str) -> bool:
        return family in self._families

    def is_slow(self, family: str) -> bool:
        seconds = self._families[family].seconds
        return len(seconds) >= SAMPLES_TO_JUDGE and statistics.median(seconds) > GROUP_SECONDS / 2

    def group_size(self, family: str) -> int:
        known = self._families.get(family)
        if known is None or not known.seconds:
            return 1
        by_time = GROUP_SECONDS / max(statistics.fmean(known.seconds), 1e-3)
        return max(1, min(int(by_time), 4 * known.trust, _LARGEST_GROUP))

    def watch(self, family: str) -> None:
        self._families.setdefault(family, _Family())

    def note_success(self, activity: Activity, next_began: float | None) -> None:
        """Note how long it kept its group's next task waiting, which may begin during its check."""
        known = self._families.get(activity.nodes[0].options.family)
        if known is None or activity.only_asks or activity.attempt > 1:
            return
        known.trust = min(known.trust + activity.is_trial, _LARGEST_GROUP)
        if activity.started_at is not None and activity.ended_at is not None:
            freed = min(activity.ended_at, next_began or activity.ended_at)
            known.seconds.append(round(freed - activity.started_at, 4))
            del known.seconds[:-_SAMPLES]

    def note_cut_short(self, family: str) -> None:
        """Try smaller groups, since the rest of one had to be scheduled again."""
        self._families[family].trust //= 2

    def save(self) -> Json:
        return {"paces": {name: vars(each) for name, each in self._families.items()}}

    def restore(self, saved: Json) -> None:
        self._families = {name: _Family(**each) for name, each in saved.get("paces", {}).items()}
