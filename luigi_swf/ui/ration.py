"""A ceiling on the dashboard's reads, for when tabs show more executions than it can cache."""

import threading
import time
from collections.abc import Callable
from typing import Any

# Burst and calls a second: a sixth of what SWF refills, which deciders need too.
_RATIONS = {
    "GetWorkflowExecutionHistory": (200, 10),
    "ListOpenWorkflowExecutions": (20, 8),
    "ListClosedWorkflowExecutions": (20, 1),
}


def ration_reads(swf: Any) -> None:
    for operation, (burst, rate) in _RATIONS.items():
        swf.meta.events.register(f"before-call.swf.{operation}", Ration(burst, rate).take)


class Ration:
    def __init__(
        self,
        burst: int,
        rate: float,
        clock: Callable[[], float] = time.monotonic,
        sleep: Callable[[float], None] = time.sleep,
    ) -> None:
        self._credit_seconds = burst / rate
        self._step = 1 / rate
        self._clock = clock
        self._sleep = sleep
        self._lock = threading.Lock()
        self._paid_until = clock()

    def take(self, **_: Any) -> None:
        with self._lock:
            now = self._clock()
            self._paid_until = max(self._paid_until, now) + self._step
            wait = self._paid_until - self._credit_seconds - now
        if wait > 0:
            self._sleep(wait)
