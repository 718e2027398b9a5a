"""One task of a workflow, as the decider knows it."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timezone
from enum import Enum
from typing import Any

from luigi_swf._protocol.job import JobTask
from luigi_swf._protocol.plan import Evidence, Options
from luigi_swf._protocol.waiting import Answer
from luigi_swf._state.execution.graph.node_parts import Output, Planning, Tries, Wait
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._text import cut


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
    queue_version: int = 0  # raised when it leaves the ready queue, to outdate its entry there
    gate: Gate = Gate.OPEN  # while it is ready

    # What has happened to it
    planning: Planning = field(default_factory=Planning)
    tries: Tries = field(default_factory=Tries)
    output: Output = field(default_factory=Output)
    wait: Wait | None = None

    @property
    def only_asks(self) -> bool:
        """Whether its next attempt only plans it, or only asks complete()."""
        return self.planning.broken or self.output.evidence is Evidence.ELSEWHERE

    @property
    def holds(self) -> tuple[tuple[str, float], ...]:
        return () if self.output.evidence is Evidence.ELSEWHERE else self.options.holds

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
        return None if budget is None else budget + self.tries.extra_attempts

    @property
    def max_attempts(self) -> int | None:
        free = self.tries.losses + self.tries.outages
        return None if self.retries is None else self.retries + 1 + free

    @property
    def label(self) -> str:
        values = ", ".join(f"{name}={value}" for name, value in self.params.items())
        return f"{self.options.family}({values})"


def refs_for_job(nodes: Iterable[Node]) -> dict[str, JobTask]:
    return {node.id: {"ref": node.ref, "parents": len(node.dependants)} for node in nodes}


def waiting_text(node: Node) -> str:
    """Say what an awaiting task waits for, since when and until when."""
    wait = node.wait
    assert wait
    times = f"since {_utc(wait.since)}" + (f", until {_utc(wait.until)}" if wait.until else "")
    return f"{awaited_thing(node)} ({times})"


def awaited_thing(node: Node) -> str:
    wait = node.wait
    assert wait
    has_erred = wait.answer == Answer.ERROR
    if node.options.is_external:
        found = f"the last look failed: {wait.text}" if has_erred else wait.text
        return "waits for its data" + (f": {found}" if found else "")
    if wait.handle is None:
        return f"waits to submit its outside job again, with the same token {node.tries.token}"
    call = "cancel()" if wait.failed_cancels else "poll"
    error = f"; the last {call} failed: {wait.text}" if has_erred else ""
    return f"waits for its outside job {cut(wait.handle, 200)}{error}"


def _utc(time: float) -> str:
    return f"{datetime.fromtimestamp(time, timezone.utc):%Y-%m-%d %H:%M} UTC"
