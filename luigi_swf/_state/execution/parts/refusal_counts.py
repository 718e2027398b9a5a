"""What SWF has refused, and how long to hold off because of it.

A refusal wakes the decider at once, so sending the same decision again would loop.
"""

from collections import Counter
from dataclasses import dataclass, field

from luigi_swf._protocol.payload import Json

STRIKES_ALLOWED = 6
_FIRST_RATE = 160  # activities a second, a little under AWS's refill rate
_SLOWEST_RATE = 5
_RECOVERY_SECONDS = 30
_LONGEST_THROTTLED_PAUSE = 60
_LONGEST_PAUSE = 600
_SCHEDULING_RATE = ":rate"  # No activity type can have this name.


@dataclass
class Refusals:
    paused_until: float = 0
    strikes: Counter[str] = field(default_factory=Counter)  # by what was refused
    missing_types: set[str] = field(default_factory=set)
    timer_refusals: int = 0
    timers_forbidden: bool = False
    rollover_forbidden: bool = False
    is_fatal: bool = False  # the workflow fails for a refusal
    rate: int | None = None  # activities a second, once SWF has throttled us
    _rate_set_at: float = 0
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
            self.slow_to(max(_SLOWEST_RATE, self.rate // 2) if self.rate else _FIRST_RATE, now)

    def slow_to(self, rate: int | None, now: float) -> None:
        self.rate, self._rate_set_at = rate, now

    def scheduled(self, type_name: str, now: float) -> None:
        self.strikes.pop(type_name, None)
        self.strikes.pop(_SCHEDULING_RATE, None)
        self.missing_types.discard(type_name)
        if int(now) != self._second:
            self._second, self._sent_this_second = int(now), 0
        self._sent_this_second += 1
        if self.rate and now > self._rate_set_at + _RECOVERY_SECONDS:
            self.slow_to(2 * min(self.rate, 1000), now)

    def allowance(self, now: float) -> int | None:
        if self.rate is None or self.timers_forbidden:
            return None
        return self.rate - (self._sent_this_second if int(now) == self._second else 0)

    def forbid_timers(self) -> None:
        self.timers_forbidden, self.paused_until = True, 0

    def save(self) -> Json:
        return {"paused_until": self.paused_until, "pace": self.rate}

    def restore(self, saved: Json, now: float) -> None:
        self.paused_until = saved["paused_until"]
        self.slow_to(saved["pace"], now)
