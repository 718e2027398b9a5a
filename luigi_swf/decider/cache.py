"""Get from a polled decision task to the workflow's state, through a cache."""

import logging
import threading
import time
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import Any

from luigi_swf._protocol.pieces import Parcel
from luigi_swf._state.cursor import Cursor
from luigi_swf._state.execution import checkpoint
from luigi_swf._state.execution.fold import fold
from luigi_swf._state.execution.graph.graph import free_old_graphs
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf import aws, history
from luigi_swf._swf.decision_tasks import DecisionTask
from luigi_swf._swf.events import Event
from luigi_swf._swf.history import HistoryLags

logger = logging.getLogger("luigi_swf")
_CACHED_WORKFLOWS = 200
_CACHED_TASKS = 300_000
# A read may outlast its decision task. What it has got must still be there for the next one.
_KEPT_SECONDS = 120


@dataclass
class _Cached:
    """What is known of one workflow id."""

    # The latest, and perhaps the one before.
    runs: dict[str, Cursor[Workflow]] = field(default_factory=dict)
    checkpoints: dict[str, Parcel | None] = field(default_factory=dict)  # by the run that made it
    lock: threading.Lock = field(default_factory=threading.Lock)
    users: int = 0
    used_at: float = 0
    tasks: int = 0

    def run(self, run_id: str) -> Cursor[Workflow]:
        return self.runs.setdefault(run_id, Cursor(run_id, Workflow, fold))


class StateCache:
    """Threads may use it at once. Those with the same workflow take turns."""

    def __init__(self, swf: Any, domain: str) -> None:
        self._swf = swf
        self._domain = domain
        self._cache: OrderedDict[str, _Cached] = OrderedDict()
        self._lock = threading.Lock()

    @contextmanager
    def replayed(self, task: DecisionTask) -> Iterator[tuple[Workflow, Parcel | None]]:
        """Yield the state, and what the earlier run hands over if that is needed and kept."""
        with self._lock:
            cached = self._cache.setdefault(task.workflow_id, _Cached())
            self._cache.move_to_end(task.workflow_id)
            cached.users += 1
        try:
            with cached.lock:
                cursor = cached.run(task.run_id)
                if cursor.last_event_id > task.last_event_id:
                    raise HistoryLags("a later decision task has replaced this one")
                workflow = cursor.advance(task.events_after)
                handed = self._checkpoint(cached, task.workflow_id, workflow)
                cached.runs, cached.tasks = {task.run_id: cursor}, len(workflow.graph.nodes)
                yield workflow, handed
        finally:
            with self._lock:
                cached.users, cached.used_at = cached.users - 1, time.monotonic()
                if not (cached.users or cached.runs):
                    del self._cache[task.workflow_id]
                self._evict()

    def forget(self, workflow_id: str) -> None:
        """Call inside `replayed`."""
        self._cache[workflow_id].runs = {}

    def _checkpoint(self, cached: _Cached, workflow_id: str, workflow: Workflow) -> Parcel | None:
        run_id = workflow.chain.previous_run_id
        if not (workflow.chain.restoring and run_id and workflow.chain.continued):
            cached.checkpoints = {}
            return None
        if run_id not in cached.checkpoints:
            last_id = workflow.chain.continued.last_event_id
            try:
                read = partial(self._read_through, cached, workflow_id, run_id, last_id)
                earlier = history.patiently(read)
                starts = history.patiently(partial(self._late_starts, workflow_id, earlier))
                del cached.runs[run_id]
                cached.checkpoints = {
                    run_id: None if earlier.chain.restoring else checkpoint.save(earlier, starts)
                }
                size = len(earlier.graph.nodes)
                del earlier
                free_old_graphs(size)
            except aws.AWS_ERRORS as error:
                if not aws.is_unknown(error):
                    raise
                logger.warning("%s: its earlier run has expired; planning afresh", workflow_id)
                cached.checkpoints = {run_id: None}
        return cached.checkpoints[run_id]

    def _read_through(
        self, cached: _Cached, workflow_id: str, run_id: str, last_id: int
    ) -> Workflow:
        def events_after(known: int) -> Iterator[Event]:
            if known < last_id:
                events = history.events_after(self._swf, self._domain, workflow_id, run_id, known)
                yield from takewhile(lambda event: event.id <= last_id, events)

        workflow = cached.run(run_id).advance(events_after)
        if workflow.run.last_event_id < last_id:
            raise HistoryLags(f"SWF returned only {workflow.run.last_event_id} of {last_id} events")
        return workflow

    def _late_starts(self, workflow_id: str, earlier: Workflow) -> list[Event]:
        """A start wakes no decider, so SWF lets a run close although one came meanwhile."""
        if not earlier.activities.queued_by_list.total():
            return []
        run = (self._swf, self._domain, workflow_id, earlier.run.id)
        events = list(history.events_after(*run, earlier.run.last_event_id))
        if not events or events[-1].type != "WorkflowExecutionContinuedAsNew":
            raise HistoryLags("SWF has yet to return the end of the earlier run")
        return [event for event in events if event.type == "ActivityTaskStarted"]

    def _evict(self) -> None:
        tasks, now = sum(each.tasks for each in self._cache.values()), time.monotonic()
        while len(self._cache) > _CACHED_WORKFLOWS or (
            tasks > _CACHED_TASKS and len(self._cache) > 1
        ):
            idle = (name for name, each in self._cache.items() if not each.users)
            oldest = next(idle, None)
            if oldest is None or now < self._cache[oldest].used_at + _KEPT_SECONDS:
                return
            tasks -= self._cache.pop(oldest).tasks
