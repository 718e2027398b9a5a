"""Mark the tasks that a workflow was started again without, as planning finds them."""

from luigi_swf._protocol import names
from luigi_swf.decider import task_signals
from luigi_swf.decider.state import Workflow


def apply(workflow: Workflow) -> None:
    for task_id in workflow.context.whole.get("marked", ()):
        node = workflow.graph.by_id.get(task_id)
        if node is None or node.found_complete:
            continue
        if not task_signals.objection(names.MARK_DONE_SIGNAL, node):
            task_signals.mark_done(workflow, node)
