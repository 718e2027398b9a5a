"""Get from a polled decision task to the workflow's state, through a bounded cache."""

import logging
from collections import OrderedDict
from collections.abc import Iterator
from itertools import chain, takewhile
from typing import Any

from luigi_swf._protocol.pieces import Parcel
from luigi_swf._swf import aws, history
from luigi_swf._swf.events import Event
from luigi_swf.decider import checkpoint
from luigi_swf.decider.fold import fold, replay
from luigi_swf.decider.graph import free_old_graphs
from luigi_swf.decider.state import Workflow
from luigi_swf.errors import ServiceError

logger = logging.getLogger("luigi_swf")
_CACHED_WORKFLOWS = 200
_CACHED_TASKS = 300_000


class HistoryLags(ServiceError):
    """SWF's history reads are eventually consistent, and this one was not yet whole."""


class Replayer:
    def __init__(self, swf: Any, domain: str) -> None:
        self._swf = swf
        self._domain = domain
        self._cache: OrderedDict[tuple[str, str], Workflow] = OrderedDict()
        self._checkpoint: tuple[tuple[str, str], Parcel | None] | None = None

    def state(self, workflow_id: str, run_id: str, polled: list[Event]) -> Workflow:
        """Fold up to the last polled event. The poll may have left out earlier ones."""
        # A state is out of the cache while it changes, so that an error cannot leave half of one.
        workflow = self._cache.pop((workflow_id, run_id), None)
        if workflow and workflow.last_event_id > polled[-1].id:
            workflow = None
        workflow = self._advance(workflow, workflow_id, run_id, polled[0].id - 1, polled)
        self._cache[workflow_id, run_id] = workflow
        while len(self._cache) > 1 and (
            len(self._cache) > _CACHED_WORKFLOWS
            or sum(len(each.graph.nodes) for each in self._cache.values()) > _CACHED_TASKS
        ):
            self._cache.popitem(last=False)
        return workflow

    def checkpoint(self, workflow_id: str, workflow: Workflow) -> Parcel | None:
        """Return what the earlier run hands over, or None if it has expired or is not needed."""
        if not (workflow.restoring and workflow.previous_run_id and workflow.continued):
            return None
        key = (workflow_id, workflow.previous_run_id)
        if self._checkpoint is None or self._checkpoint[0] != key:
            try:
                last_id = workflow.continued.last_event_id
                earlier = self._advance(self._cache.pop(key, None), *key, last_id, [])
                self._checkpoint = key, None if earlier.restoring else checkpoint.save(earlier)
                size = len(earlier.graph.nodes)
                del earlier
                free_old_graphs(size)
            except aws.AWS_ERRORS as error:
                if not aws.is_unknown(error):
                    raise
                logger.warning("%s: its earlier run has expired; planning afresh", workflow_id)
                self._checkpoint = key, None
        return self._checkpoint[1]

    def forget(self, workflow_id: str, run_id: str) -> None:
        self._cache.pop((workflow_id, run_id), None)

    def _advance(
        self,
        workflow: Workflow | None,
        workflow_id: str,
        run_id: str,
        read_through: int,
        then: list[Event],
    ) -> Workflow:
        known = workflow.last_event_id if workflow else 0
        earlier = read_between(self._swf, self._domain, workflow_id, run_id, known, read_through)
        if workflow is None:
            return replay(run_id, chain(earlier, then))
        fold(workflow, chain(earlier, then))
        return workflow


def may_read_later(error: Exception) -> bool:
    return isinstance(error, HistoryLags) or aws.is_transient(error)


def read_between(
    swf: Any, domain: str, workflow_id: str, run_id: str, known: int, through: int
) -> Iterator[Event]:
    if known >= through:
        return
    events = history.events_after(swf, domain, workflow_id, run_id, known)
    for event in takewhile(lambda event: event.id <= through, events):
        known = event.id
        yield event
    if known < through:
        raise HistoryLags(f"SWF returned only {known} of {through} events")
