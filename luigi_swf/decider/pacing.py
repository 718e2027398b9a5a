"""What SWF has refused, and how long to hold off because of it.

A refusal wakes the decider at once, so sending the same decision again would loop.
"""

from collections import Counter
from dataclasses import dataclass, field

STRIKES_ALLOWED = 6
_FIRST_PACE = 160  # activities a second, a little under AWS's refill rate
_SLOWEST_PACE = 5
_RECOVERY_SECONDS = 30
_LONGEST_THROTTLED_PAUSE = 60
_LONGEST_PAUSE = 600
_SCHEDULING_RATE = ":rate"  # No activity type can have this name.


@dataclass
class Pacing:
    paused_until: float = 0
    strikes: Counter[str] = field(default_factory=Counter)  # by what was refused
    missing_types: set[str] = field(default_factory=set)
    timer_refusals: int = 0
    timers_forbidden: bool = False
    rollover_forbidden: bool = False
    pace: int | None = None
    _pace_set_at: float = 0
    _second: int = 0
    _sent_this_second: int = 0
    _last_struck: dict[str, int] = field(default_factory=dict)

    def strike(self, subject: str, decision_id: int, now: float, is_temporary: bool) -> bool:
        """Count a refusal and pause. Return False if this reply's refusal was already counted."""
        if self._last_struck.get(subject) == decision_id:
            return False
        self._last_struck[subject] = decision_id
        self.strikes[subject] += 1
        # If timers are forbidden nothing would end a pause, so try again at once.
        if not self.timers_forbidden or self.is_out(subject):
            longest = _LONGEST_THROTTLED_PAUSE if is_temporary else _LONGEST_PAUSE
            pause = min(2 ** min(self.strikes[subject] - 1, 20), longest)
            self.paused_until = max(self.paused_until, now + pause)
        return True

    def is_out(self, subject: str) -> bool:
        return self.strikes[subject] >= STRIKES_ALLOWED

    def throttled(self, decision_id: int, now: float) -> None:
        if self.strike(_SCHEDULING_RATE, decision_id, now, is_temporary=True):
            self.slow_to(max(_SLOWEST_PACE, self.pace // 2) if self.pace else _FIRST_PACE, now)

    def slow_to(self, pace: int | None, now: float) -> None:
        self.pace, self._pace_set_at = pace, now

    def scheduled(self, type_name: str, now: float) -> None:
        self.strikes.pop(type_name, None)
        self.strikes.pop(_SCHEDULING_RATE, None)
        self.missing_types.discard(type_name)
        if int(now) != self._second:
            self._second, self._sent_this_second = int(now), 0
        self._sent_this_second += 1
        if self.pace and now > self._pace_set_at + _RECOVERY_SECONDS:
            self.slow_to(2 * min(self.pace, 1000), now)

    def allowance(self, now: float) -> int | None:
        if self.pace is None or self.timers_forbidden:
            return None
        return self.pace - (self._sent_this_second if int(now) == self._second else 0)
