"""Fold the end of a look: an activity that asks about late data, or polls or cancels a job."""

from collections.abc import Sequence

from luigi_swf._protocol.results import Failure
from luigi_swf._protocol.waiting import Answer
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.node_parts import MOST_IN_A_LOOK
from luigi_swf._state.execution.graph.task_states import AWAITING
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.tasks import late_data, outside_jobs
from luigi_swf._state.execution.workflow import Workflow


def answered(workflow: Workflow, look: Activity, answers: Sequence[Sequence[str]]) -> None:
    for node, (answer, text) in zip(look.awaited, answers, strict=True):
        if node.wait:
            node.wait.looked_at_with = min(2 * node.wait.looked_at_with, MOST_IN_A_LOOK)
        _take(workflow, node, look, answer, text)


def failed(workflow: Workflow, look: Activity, failure: Failure) -> None:
    """Look at fewer together next time, so that one which crashes or hangs is soon alone."""
    for node in look.awaited:
        if node.wait:
            node.wait.looked_at_with = max(1, len(look.awaited) // 2)
        _take(workflow, node, look, Answer.ERROR, failure.summary)


def put_back(workflow: Workflow, look: Activity) -> None:
    for node in look.awaited:
        if node.state in AWAITING:
            workflow.graph.wake(node)


def _take(workflow: Workflow, node: Node, look: Activity, answer: str, text: str) -> None:
    rules = late_data if node.options.is_external else outside_jobs
    rules.take_answer(workflow, node, look, answer, text)
