"""Keep track of what is known about each task's output, from here and from other executions."""

from luigi_swf._protocol.plan import Evidence
from luigi_swf._protocol.sharing import AttemptEnd
from luigi_swf._state.execution.graph.node import Gate, Node
from luigi_swf._state.execution.graph.node_parts import TROUBLED
from luigi_swf._state.execution.graph.task_states import FOLLOWS_DEPS, GOOD, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.workflow import Workflow

_IDLE = (*FOLLOWS_DEPS, State.BACKOFF, State.FAILED, State.AWAITING_DATA)


def after_attempt(workflow: Workflow, activity: Activity, outcome: AttemptEnd) -> None:
    for node in () if activity.only_asks else activity.nodes:
        is_missing = node.options.is_external and outcome is AttemptEnd.FAILED
        if is_missing and node.output.outcome_at <= activity.scheduled_at:
            node.output.evidence = Evidence.NONE  # The setback that we heard of has left nothing.
        note(workflow, node, outcome)


def note(workflow: Workflow, node: Node, outcome: AttemptEnd) -> None:
    if node.options.is_external:  # A look changes nothing, so it is no news.
        node.output.outcome_at = workflow.now
        return
    _learn(workflow, node, outcome, ran_in="")
    node.output.note_own(outcome, workflow.now, node.options.is_outside_job)
    workflow.membership.to_report[node] = None


def hear(
    workflow: Workflow,
    node: Node,
    holder: str,
    outcome: str,
    time: float,
    ran_in: str,
    closed_at: float | None,
) -> None:
    """Take the broker's news of a task. `closed_at` is when the execution that ran it closed."""
    if outcome == AttemptEnd.SUCCEEDED and time > node.output.outcome_at:
        # Or we would report our setback again once that success is forgotten.
        node.output.outcome = ""
    if node.state in GOOD:
        return
    node.output.running_in = holder
    workflow.graph.to_gate[node] = None
    # What was over before we planned is no news: complete() has answered since.
    until = time if outcome == AttemptEnd.SUCCEEDED else closed_at
    if outcome and (until is None or until >= node.output.planned_at or _runs_on(node, outcome)):
        if node.output.found_complete:
            # This news may be late itself, and the output that we saw be that of a later success.
            node.output.planned_at = min(node.output.planned_at, time)
        _learn(workflow, node, AttemptEnd(outcome), ran_in)


def _runs_on(node: Node, outcome: str) -> bool:
    """Tell whether an outside job may have outlived its execution, which `complete()` cannot."""
    is_unaware = node.output.evidence is Evidence.NONE and not node.output.found_complete
    was_left = outcome in (AttemptEnd.CUT_SHORT, AttemptEnd.VANISHED)
    return node.options.is_outside_job and was_left and is_unaware


def forget_setbacks(workflow: Workflow, node: Node) -> None:
    """A rerun has redone it or someone has marked it, so `complete()` is to be believed."""
    if node.output.evidence in TROUBLED and node.state in _IDLE:
        _learn(workflow, node, AttemptEnd.SUCCEEDED, ran_in="")


def _learn(workflow: Workflow, node: Node, outcome: AttemptEnd, ran_in: str) -> None:
    graph = workflow.graph
    if node.state is State.READY:  # What it holds may change, and with that its lane.
        graph.set_gate(node, Gate.CLOSED)
        graph.to_gate[node] = None
    node.output.learn(outcome, ran_in, node.options.is_external, workflow.now)
    if outcome is AttemptEnd.SUCCEEDED and node.state in (State.BACKOFF, State.AWAITING_DATA):
        graph.review(node)
