"""Plan a task again that was complete at planning, and whose output a dependant finds gone.

As in Luigi, that is done once. A task that has run in this execution never runs again.
"""

from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import Move, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.workflow import Workflow


def start(workflow: Workflow, finder: Activity, task_ids: list[str]) -> bool:
    """Return False, and change nothing, unless all of them will be built or have been since."""
    graph = workflow.graph
    known = [graph.by_id[task_id] for task_id in task_ids if task_id in graph.by_id]
    gone = [node for node in known if node.planning.reopened_at < finder.scheduled_at]
    if len(known) < len(task_ids) or any(map(_has_had_its_chance, gone)):
        return False
    reopen(workflow, gone)
    return True


def reopen(workflow: Workflow, gone: list[Node]) -> None:
    graph = workflow.graph
    for node in gone:
        graph.reopen(node, workflow.now)
    # Whatever needs a wrapper above them must wait too.
    stack, affected = [parent for node in gone for parent in node.dependants], set()
    while stack:
        affected.add(node := stack.pop())
        if node.options.wrapper and node.state in (State.COMPLETE, State.DONE):
            graph.move(node, Move.DEP_REOPENED)
            stack += node.dependants
    workflow.activities.withdraw_queued(lambda each: not affected.isdisjoint(each.members))


def _has_had_its_chance(node: Node) -> bool:
    return node.state is not State.COMPLETE or bool(node.planning.reopened_at)
