"""List the tasks whose attempts may have left something, for a plan that begins afresh."""

from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import AFTER_A_LOSS, LOST, Evidence
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import GOOD, State
from luigi_swf._state.execution.tasks import outside_jobs
from luigi_swf._state.execution.workflow import Workflow


def unfinished(workflow: Workflow) -> Json:
    """Return them as a RunContext has them."""
    earlier = workflow.context.whole.get("unfinished", {})
    found, perhaps_begun = dict(earlier), workflow.perhaps_begun()
    for node in workflow.graph.nodes:
        # An attempt that was handed back has left nothing.
        has_begun = node.output.outcome or node.tries.failures or node in perhaps_begun
        has_job = node.options.is_outside_job and node.tries.token
        is_under_way = (has_job and node.wait) or node.state is State.RUNNING
        if node.state in GOOD or node.output.evidence is Evidence.ELSEWHERE:
            found.pop(node.id, None)
        elif "job" in earlier.get(node.id, ()) and not node.tries.has_had_a_token:
            continue  # This plan has yet to take that job up.
        elif (has_begun or is_under_way) and not node.options.does_nothing:
            found[node.id] = {
                "ref": node.ref,
                "parents": [each.id for each in node.dependants],
                "evidence": _evidence(node).value,
            } | ({"job": outside_jobs.for_later(node)} if has_job else {})
    nodes = workflow.graph.by_id
    stack = [parent for each in found if each in nodes for parent in nodes[each].dependants]
    while stack:
        if (node := stack.pop()).id not in found and node.state not in GOOD:
            parents = [each.id for each in node.dependants]
            found[node.id] = {"ref": node.ref, "parents": parents, "is_above": True}
            stack += node.dependants
    return found


def _evidence(node: Node) -> Evidence:
    if node.wait:
        return Evidence.CUT_SHORT
    if node.state in (State.RUNNING, State.QUEUED) and node.output.evidence not in LOST:
        is_first = node.output.evidence is Evidence.NONE
        return Evidence.VANISHED if is_first else Evidence.CUT_SHORT
    return node.output.evidence if node.output.evidence in AFTER_A_LOSS else Evidence.SPOILED


def without_jobs(left: Json) -> Json:
    """Keep a plan from taking up these jobs. Their tasks then ask a person before they submit."""
    doubt = {"evidence": Evidence.CUT_SHORT.value}
    return {
        task_id: {k: v for k, v in each.items() if k != "job"} | doubt if "job" in each else each
        for task_id, each in left.items()
    }
