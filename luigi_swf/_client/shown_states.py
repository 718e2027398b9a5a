"""The state in which a task is shown to people.

The fold's state says what the decider may do next. That is not always what has happened: nothing
waits in a closed workflow, and a group tells how far it has got only when it ends.
"""

from collections import Counter

from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.plan import Evidence
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import NOT_PLANNED, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.follower import has_ended

INTERRUPTED, NOT_RUN, UNKNOWN = "interrupted", "not-run", "unknown"
# The states that a backfill's day can have, in the order of its tally. Others go by their names.
WORDS = {
    "done": "done",
    "complete": "already complete",
    "marked": "marked done",
    "running": "running",
    "awaiting-job": "awaiting a job",
    "awaiting-data": "awaiting data",
    "backoff": "in backoff",
    "failed": "failed",
    "blocked": "blocked",
    "interrupted": "interrupted",
    "unknown": "unknown",
    "waiting": "waiting",
    "not-run": "not run",
}
_UNDER_WAY = (State.RUNNING, State.BACKOFF, State.AWAITING_JOB)
_IDLE = (*NOT_PLANNED, State.WAITING, State.READY, State.QUEUED, State.AWAITING_DATA)


class ShownStates:
    """Valid until the workflow changes."""

    def __init__(self, workflow: Workflow) -> None:
        self._workflow, activities = workflow, workflow.activities
        is_over = has_ended(workflow)
        silent = [a for key, a in activities.open.items() if is_over or key in activities.timed_out]
        # The tasks of groups that have begun, and whose workers have not said how far they got.
        self.in_doubt: dict[Node, Activity] = {
            node: each
            for each in (*silent, *activities.lost_groups.values())
            if each.started_at is not None and each.group and each.group.waiting
            for node in each.members
        }
        differing = _when_closed(workflow) if is_over else _before_planning(workflow)
        self._differing = differing | dict.fromkeys(self.in_doubt, UNKNOWN)

    def of(self, node: Node) -> str:
        return self._differing.get(node, node.state.value)

    def counts(self) -> dict[str, int]:
        counts = Counter(self._workflow.counts())
        counts.subtract(node.state.value for node in self._differing)
        counts.update(self._differing.values())
        return dict(+counts)


def _before_planning(workflow: Workflow) -> dict[Node, str]:
    """Return the tasks whose plan job no worker has taken."""
    return {
        node: State.UNPLANNED.value
        for each in workflow.activities.open.values()
        if each.kind is JobKind.PLAN and each.started_at is None
        for node in each.nodes
        if node.state is State.PLANNING
    }


def _when_closed(workflow: Workflow) -> dict[Node, str]:
    found = {}
    for node in workflow.graph.in_state(*_UNDER_WAY, *_IDLE, State.CANCELLED):
        has_begun = node.tries.attempts and node.output.outcome
        if node.state in _UNDER_WAY or (has_begun and node.state in _IDLE):
            found[node] = INTERRUPTED
        elif node.options.may_group and node.output.evidence is Evidence.VANISHED and not has_begun:
            found[node] = UNKNOWN  # It was given back from a lost group.
        elif node.state in _IDLE:
            found[node] = NOT_RUN
    return found
