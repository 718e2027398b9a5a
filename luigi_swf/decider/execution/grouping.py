"""Judge from a family's finished attempts whether to group its tasks, and how many to a group."""

import math
from itertools import takewhile

from luigi_swf._protocol.plan import Evidence
from luigi_swf._protocol.sharing import OWN
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.ready import Lane
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts.family_times import SAMPLES_TO_JUDGE
from luigi_swf._state.execution.sharing import gates, staleness
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf.decider.execution import fairness
from luigi_swf.decider.execution.reply import Reply

_SHORTEST_PART = 8  # of a whole group
# The fewest activities to queue, and how many for each that runs. Slow tasks soon fill a fleet.
_QUEUED_SINGLY, _QUEUED_IN_GROUPS = (SAMPLES_TO_JUDGE, 4), (4, 1)


def is_promising(workflow: Workflow, lane: Lane) -> bool:
    """Tell whether a lane's tasks are to be grouped, now or once they have proved quick."""
    family = lane.family or ""
    if family in workflow.family_times:
        return not workflow.family_times.is_slow(family)
    return workflow.graph.to_run_by_family[family] >= workflow.launch.limits.group_from


def share(workflow: Workflow, lane: Lane, size: int, taken: int) -> int:
    """Groups shrink towards a lane's end, so that all workers finish together."""
    workers, _ = workflow.task_lists.peak.get(lane.task_list, (1, 0))
    left = len(workflow.graph.ready.lanes[lane]) - taken
    worth_an_activity = size // _SHORTEST_PART
    return min(size, max(1, worth_an_activity, math.ceil(left / (2 * max(1, workers)))))


def members(workflow: Workflow, ready: list[Node], size: int) -> list[Node]:
    """Choose among these. A lone task takes along the chain that waits for nothing else."""
    chosen = list(takewhile(lambda node: _may_join(workflow, node), ready))
    is_lone = len(chosen) == 1
    while is_lone and len(chosen) < size and len(chosen[-1].dependants) == 1:
        (node,) = chosen[-1].dependants
        is_next = node.state is State.WAITING and node.open_deps == 1
        is_alike = node.options is chosen[0].options and _may_join(workflow, node)
        if not (is_next and is_alike and set(gates.modes_of(workflow.membership, node)) == {OWN}):
            break
        if staleness.fates_of(workflow, node) or staleness.hindrance(workflow, node):
            break
        chosen.append(node)
    return chosen


def _may_join(workflow: Workflow, node: Node) -> bool:
    """Only a plain first attempt."""
    is_first = (
        not (node.tries.attempts or node.planning.broken) and node.output.evidence is Evidence.NONE
    )
    return is_first and not node.bad_deps and node is not workflow.graph.root


def has_queued_enough(workflow: Workflow, reply: Reply, lane: Lane, size: int) -> bool:
    """What is queued cannot be grouped any more, so queue little more than the workers take."""
    family = lane.family or ""
    queued = workflow.activities.queued_by_family[family] + reply.families[family]
    enough = _QUEUED_SINGLY if size == 1 else _QUEUED_IN_GROUPS
    return fairness.is_enough(workflow, reply, lane.task_list, queued, *enough)
