"""Keep track of what is known about each task's output, from here and from other executions."""

from luigi_swf._protocol.plan import Evidence
from luigi_swf._protocol.sharing import AttemptEnd
from luigi_swf.decider.node import Gate, Node
from luigi_swf.decider.state import Activity, Workflow
from luigi_swf.decider.task_states import FOLLOWS_DEPS, GOOD, State

_UNFINISHED = (Evidence.SPOILED, Evidence.CUT_SHORT)
TROUBLED = (*_UNFINISHED, Evidence.VANISHED)


def after_attempt(workflow: Workflow, activity: Activity, outcome: AttemptEnd) -> None:
    for node in () if activity.only_asks else activity.nodes:
        is_missing = node.options.is_external and outcome is AttemptEnd.FAILED
        if is_missing and node.outcome_at <= activity.scheduled_at:
            node.evidence = Evidence.NONE  # So the setback that we had heard of has left nothing.
        note(workflow, node, outcome)


def note(workflow: Workflow, node: Node, outcome: AttemptEnd) -> None:
    if node.options.is_external:  # A look changes nothing, so it is no news.
        node.outcome_at = workflow.now
        return
    _learn(workflow, node, outcome, ran_in="")
    is_doubted = outcome is AttemptEnd.VANISHED and node.evidence is Evidence.CUT_SHORT
    node.outcome = (AttemptEnd.CUT_SHORT if is_doubted else outcome).value
    node.outcome_at = workflow.now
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
    if outcome == AttemptEnd.SUCCEEDED and time > node.outcome_at:
        node.outcome = ""  # Or we would report our setback again once that success is forgotten.
    if node.state in GOOD:
        return
    node.running_in = holder
    workflow.graph.to_gate[node] = None
    # What was over before we planned is no news: complete() has answered since.
    until = time if outcome == AttemptEnd.SUCCEEDED else closed_at
    if outcome and (until is None or until >= node.planned_at):
        if node.found_complete:
            # This news may be late itself, and the output that we saw be that of a later success.
            node.planned_at = min(node.planned_at, time)
        _learn(workflow, node, AttemptEnd(outcome), ran_in)


def forget_setbacks(workflow: Workflow, node: Node) -> None:
    """A rerun has redone it or someone has marked it, so `complete()` is to be believed."""
    if node.evidence in TROUBLED and node.state in (*FOLLOWS_DEPS, State.BACKOFF, State.FAILED):
        _learn(workflow, node, AttemptEnd.SUCCEEDED, ran_in="")


def refute(workflow: Workflow, node: Node) -> None:
    """Another execution ran it, but `complete()` is false here."""
    node.evidence, node.planned_at, node.ran_in = Evidence.NONE, workflow.now + 1e-6, ""


def _learn(workflow: Workflow, node: Node, outcome: AttemptEnd, ran_in: str) -> None:
    graph = workflow.graph
    if node.state is State.READY:  # What it holds may change, and with that its lane.
        graph.set_gate(node, Gate.CLOSED)
        graph.to_gate[node] = None
    if outcome is AttemptEnd.SUCCEEDED:
        node.evidence, node.ran_in = Evidence.ELSEWHERE, ran_in
        if node.state is State.BACKOFF:
            node.due = None
            graph.review(node)
    elif node.options.is_external:
        is_marked, node.outcome_at = outcome is AttemptEnd.MARKED, workflow.now
        node.evidence = Evidence.NONE if is_marked else Evidence.SPOILED
        node.found_complete &= is_marked
    elif outcome is not AttemptEnd.MARKED:
        node.found_complete, node.ran_in = False, ""
        if outcome is AttemptEnd.FAILED:
            node.evidence = Evidence.SPOILED
        elif outcome is AttemptEnd.SUSPENDED:  # It has run up to a yield, and is to go on.
            node.evidence = Evidence.SPOILED if node.evidence in TROUBLED else Evidence.NONE
        elif outcome is AttemptEnd.CUT_SHORT or node.evidence in _UNFINISHED:
            node.evidence = Evidence.CUT_SHORT
        else:
            node.evidence = Evidence.VANISHED
