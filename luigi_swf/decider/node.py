"""One task of a workflow, as the decider knows it."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from luigi_swf._protocol.plan import Evidence, Options
from luigi_swf._protocol.results import Failure
from luigi_swf.decider.task_states import State


class Gate(Enum):
    """Whether the broker lets a ready task start. See `gates.py`."""

    OPEN = 1
    CLAIMABLE = 2  # it needs a claim, and has not made one yet
    CLOSED = 3  # it waits for an answer
    GRANTED = 4  # open, for its claim has been granted


@dataclass(slots=True, eq=False, repr=False)
class Node:
    # What planning said
    index: int  # its position in the graph, by which activities name it
    id: str  # Luigi's task id
    options: Options  # how to schedule it
    # These two are kept as JSON text, which takes a fifth of the memory.
    ref_text: str  # how a worker builds the task
    params_text: str  # its public parameters, for people
    anchor: str | None  # the task that a worker must build before this one
    priority: float  # its own, or that of a more urgent dependant
    state: State = State.UNPLANNED  # see `task_states.py`

    # Its edges
    required: Sequence["Node"] = ()  # what requires() returned
    yields: dict[str, list["Node"]] | None = None  # each yield's tasks, by the digest of their ids
    deps: Sequence["Node"] = ()  # required and yielded, each once
    dependants: list["Node"] = field(default_factory=list)  # the tasks that have it in `deps`
    open_deps: int = 0  # how many of `deps` have neither succeeded nor finally failed
    bad_deps: int = 0  # how many are failed or blocked
    queue_version: int = (
        0  # raised when it leaves the ready queue, which makes its entry there stale
    )

    # What has happened to it
    broken: bool = False  # planning it raised, so its attempt plans it again
    waived: bool = False  # it was marked or tolerated a failure, so complete() may still say no
    resuming: bool = False  # its next activity continues an attempt, as after a yield
    mark_pending: bool = False  # it was marked done while queued, and is being withdrawn
    activities: int = 0  # how many were scheduled for it, which numbers their ids
    attempts: int = 0  # how many have started
    failures: int = 0  # attempts that spent a retry
    losses: int = 0  # attempts whose worker was lost, and that spent none
    lost_activity: str = ""  # the latest of those, until its worker says that it was cut off
    outages: int = 0  # attempts that were killed for want of SWF, which count for nothing
    is_left_behind: bool = False  # it is from the plan of an earlier release
    reopened_at: float = 0  # it was complete, and was planned again then as its output had gone
    replans: int = 0  # times in a row that planning it was lost, or gave a new answer
    extra_attempts: int = 0  # granted by `retry` signals
    due: float | None = None  # when its backoff ends
    failure: Failure | None = None  # the latest one, until it succeeds

    # What it shares with other executions
    gate: Gate = Gate.OPEN  # while it is ready
    planned_at: float = 0  # no later than the call of its complete()
    found_complete: bool = False  # it is complete, unless another execution is still writing it
    evidence: Evidence = Evidence.NONE
    outcome: str = ""  # of its latest attempt here; see `AttemptEnd`
    outcome_at: float = 0
    running_in: str = ""  # the workflow id of the execution that holds it now
    ran_in: str = ""  # likewise, of the one that ran it with success

    @property
    def only_asks(self) -> bool:
        """Whether its next attempt only plans it, or only asks complete()."""
        return self.broken or self.evidence is Evidence.ELSEWHERE

    @property
    def holds(self) -> tuple[tuple[str, float], ...]:
        return () if self.evidence is Evidence.ELSEWHERE else self.options.holds

    @property
    def ref(self) -> Any:
        # A task that was found complete has none, so only a parent's requires() can build it.
        return json.loads(self.ref_text) or {"partial": True}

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
        return None if self.retries is None else self.retries + 1 + self.losses + self.outages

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
