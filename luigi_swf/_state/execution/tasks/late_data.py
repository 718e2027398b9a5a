"""Let an external task wait for its data. `_protocol/waiting.py` has the idea."""

from luigi_swf._protocol.plan import Evidence
from luigi_swf._protocol.results import Failure
from luigi_swf._protocol.waiting import Answer
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.node_parts import TROUBLED, Wait
from luigi_swf._state.execution.graph.task_states import Move, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.workflow import Workflow

UNFINISHED_ELSEWHERE = "another workflow has begun it and has not finished"


def waits_first(workflow: Workflow, node: Node) -> bool:
    """Make a ready task wait and return True, unless an attempt is worth while."""
    timeout, graph = node.options.wait_timeout, workflow.graph
    if not (node.options.is_external and timeout) or node.only_asks or workflow.launch.is_preview:
        return False
    is_new = node.wait is None
    node.wait = wait = node.wait or Wait(workflow.now, workflow.now + timeout)
    if wait.is_over(workflow.now) or (wait.has_result and node.output.evidence not in TROUBLED):
        return False
    wait.answer = Answer.NOT_YET
    graph.move(node, Move.DATA_IS_MISSING)
    graph.watch_timeout(node)
    if is_new:
        graph.wake(node)
    else:
        graph.sleep(node, _next_round(workflow, node))
    return True


def take_answer(workflow: Workflow, node: Node, look: Activity, answer: str, text: str) -> None:
    if node.state is not State.AWAITING_DATA or node.wait is None:
        return
    if answer == Answer.NOT_YET and node.output.outcome_at <= look.scheduled_at:
        node.output.evidence = Evidence.NONE  # Any setback that we had heard of has left nothing.
    if answer == Answer.READY and node.output.evidence in TROUBLED:
        answer, text = Answer.NOT_YET, UNFINISHED_ELSEWHERE
    node.wait.answer, node.wait.text = answer, text
    if answer == Answer.READY:
        workflow.graph.review(node)
    else:
        workflow.graph.sleep(node, _next_round(workflow, node))


def waits_on(node: Node, failure: Failure, attempt: Activity | None) -> bool:
    """Tell whether a failed attempt was only too early. Until its time is up, it is a look."""
    wait = node.wait if node.options.is_external else None
    if not (wait and attempt) or failure.final or wait.is_over(attempt.scheduled_at):
        return False
    wait.answer = Answer.NOT_YET if failure.missing_data else Answer.ERROR
    wait.text = failure.summary.removeprefix("Missing external data: ")
    attempt.result, attempt.failure, node.tries.resuming = "checked", None, True
    return True


def _next_round(workflow: Workflow, node: Node) -> float:
    """Count from the workflow's start, so that all with one interval are looked at together."""
    start, interval = workflow.chain.started_at, node.options.wait_interval
    return start + interval * ((workflow.now - start) // interval + 1)
