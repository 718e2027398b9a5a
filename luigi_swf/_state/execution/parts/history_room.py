"""How much more a run's history can take before the workflow must continue in a new run."""

from typing import NamedTuple

# The most events that one open activity can still cause: its own four, a decision task, a timer.
EVENTS_PER_ACTIVITY = 10


class HistoryRoom(NamedTuple):
    usable: int  # new work must be over by this event
    last_resort: int  # past this one SWF is about to terminate the run

    @classmethod
    def of(cls, events: int, may_continue: bool) -> "HistoryRoom":
        # The margin is for what we cannot refuse: signals, and decision tasks that time out.
        margin = max(events // 12, min(events // 3, 200))
        # SWF refuses to continue a run if a signal came meanwhile, so leave room for several tries.
        last_resort = events - max(margin // 4, min(margin // 2, 100))
        return cls(events - margin if may_continue else last_resort, last_resort)
