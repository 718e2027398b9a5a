"""One task of a workflow, and the states that it goes through.

    unplanned -> planning -> complete
                          -> waiting <-> blocked
                             waiting -> ready -> queued -> running -> done
                                                           running -> waiting  (it yielded)
                                                           running -> backoff -> ready
                                                           running -> failed  -> ready (a signal)

`mark-done` takes a task that is neither running nor finished to `marked`.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from luigi_swf.protocol.messages import Failure, Options


class State(str, Enum):
    UNPLANNED = "unplanned"
    PLANNING = "planning"
    WAITING = "waiting"
    READY = "ready"
    QUEUED = "queued"
    RUNNING = "running"
    BACKOFF = "backoff"
    DONE = "done"
    COMPLETE = "complete"
    MARKED = "marked"
    FAILED = "failed"
    BLOCKED = "blocked"
    CANCELLED = "cancelled"


GOOD = frozenset({State.DONE, State.COMPLETE, State.MARKED})
BAD = frozenset({State.FAILED, State.BLOCKED})
SETTLED = GOOD | BAD


@dataclass(slots=True, eq=False, repr=False)
class Node:
    index: int
    id: str
    options: Options
    # These two are kept as JSON text, which takes a fifth of the memory.
    ref_text: str
    params_text: str
    anchor: str | None
    priority: float
    state: State = State.UNPLANNED

    required: Sequence["Node"] = ()
    yields: dict[str, list["Node"]] | None = None
    deps: Sequence["Node"] = ()  # required and yielded, each once
    dependants: list["Node"] = field(default_factory=list)
    open_deps: int = 0
    bad_deps: int = 0
    ticket: int = 0  # tells its current place in the ready queue from stale ones

    broken: bool = False
    waived: bool = False  # it counts as good although complete() may deny it
    resuming: bool = False
    mark_pending: bool = False
    activities: int = 0
    attempts: int = 0
    failures: int = 0
    losses: int = 0
    replans: int = 0
    extra_attempts: int = 0
    due: float | None = None
    failure: Failure | None = None

    @property
    def ref(self) -> Any:
        return json.loads(self.ref_text)

    @property
    def params(self) -> dict[str, str]:
        params: dict[str, str] = json.loads(self.params_text)
        return params

    @property
    def tolerance(self) -> int:
        # The small term keeps 0.29 of 100 from rounding down to 28.
        share = int(self.options.tolerated_fraction * len(self.deps) + 1e-9)
        return max(self.options.tolerated_count, share)

    @property
    def retries(self) -> int | None:
        """The number of failures that it may have and still run again."""
        budget = self.options.retries
        return None if budget is None else budget + self.extra_attempts

    @property
    def max_attempts(self) -> int | None:
        return None if self.retries is None else self.retries + 1 + self.losses

    @property
    def retry_delay(self) -> float:
        options = self.options
        try:
            delay = options.retry_delay * float(options.retry_backoff) ** (self.failures - 1)
        except OverflowError:
            delay = options.retry_max_delay if options.retry_delay else 0
        return min(delay, options.retry_max_delay)

    @property
    def label(self) -> str:
        values = ", ".join(f"{name}={value}" for name, value in self.params.items())
        return f"{self.options.family}({values})"
