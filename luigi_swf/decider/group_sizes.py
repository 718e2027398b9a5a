"""Judge from a family's finished attempts whether to group its tasks, and how many to a group."""

import math
import statistics
from itertools import takewhile

from luigi_swf._protocol.groups import GROUP_SECONDS
from luigi_swf._protocol.plan import Evidence
from luigi_swf._protocol.sharing import OWN
from luigi_swf.decider import fairness, gates, staleness
from luigi_swf.decider.node import Node
from luigi_swf.decider.ready import Lane
from luigi_swf.decider.reply import Reply
from luigi_swf.decider.state import Activity, Pace, Workflow
from luigi_swf.decider.task_states import State

_LARGEST = 250
_SHORTEST_PART = 8  # of a whole group
_SAMPLES = 16
_SAMPLES_TO_JUDGE = 8
# The fewest activities to queue, and how many for each that runs. Slow tasks soon fill a fleet.
_QUEUED_SINGLY, _QUEUED_IN_GROUPS = (_SAMPLES_TO_JUDGE, 4), (4, 1)


def is_promising(workflow: Workflow, lane: Lane) -> bool:
    """Tell whether a lane's tasks are to be grouped, now or once they have proved quick."""
    pace = workflow.paces.get(lane.family or "")
    if pace is None:
        left = workflow.graph.to_run_by_family[lane.family or ""]
        return left >= workflow.launch.limits.group_from
    is_known = len(pace.seconds) >= _SAMPLES_TO_JUDGE
    return not (is_known and statistics.median(pace.seconds) > GROUP_SECONDS / 2)


def size(workflow: Workflow, lane: Lane) -> int:
    pace = workflow.paces.get(lane.family or "")
    if pace is None or len(pace.seconds) < _SAMPLES_TO_JUDGE:
        return 1
    by_time = GROUP_SECONDS / max(statistics.fmean(pace.seconds), 1e-3)
    return max(1, min(int(by_time), 2 * pace.trust, _LARGEST))


def share(workflow: Workflow, lane: Lane, size: int, taken: int) -> int:
    """Groups shrink towards a lane's end, so that all workers finish together."""
    workers, _ = workflow.turns.peak.get(lane.task_list, (1, 0))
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
    is_first = not (node.attempts or node.broken) and node.evidence is Evidence.NONE
    return is_first and not node.bad_deps and node is not workflow.graph.root


def has_queued_enough(workflow: Workflow, reply: Reply, lane: Lane, size: int) -> bool:
    """What is queued cannot be grouped any more, so queue little more than the workers take."""
    family = lane.family or ""
    queued = workflow.queued_by_family[family] + reply.families[family]
    enough = _QUEUED_SINGLY if size == 1 else _QUEUED_IN_GROUPS
    return fairness.is_enough(workflow, reply, lane.task_list, queued, *enough)


def note_success(workflow: Workflow, activity: Activity) -> None:
    pace = workflow.paces.get(activity.nodes[0].options.family)
    if pace is None or activity.only_asks or activity.attempt > 1:
        return
    pace.trust = min(pace.trust + activity.is_trial, _LARGEST)
    if activity.started_at is not None and activity.ended_at is not None:
        pace.seconds.append(round(activity.ended_at - activity.started_at, 4))
        del pace.seconds[:-_SAMPLES]


def note_trial(workflow: Workflow, activity: Activity) -> None:
    workflow.paces.setdefault(activity.nodes[0].options.family, Pace())


def note_cut_short(workflow: Workflow, activity: Activity) -> None:
    """The rest of a group had to be scheduled again, so try smaller ones."""
    workflow.paces[activity.nodes[0].options.family].trust //= 2
