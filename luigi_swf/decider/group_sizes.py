"""Judge from a family's finished attempts whether to group its tasks, and how many to a group."""

import math
import statistics

from luigi_swf._protocol.groups import GROUP_SECONDS
from luigi_swf.decider import fairness
from luigi_swf.decider.node import Evidence, Node
from luigi_swf.decider.ready import Lane
from luigi_swf.decider.reply import Reply
from luigi_swf.decider.state import Activity, Pace, Workflow

_LARGEST = 250
_SAMPLES = 16
_SAMPLES_TO_JUDGE = 8
# The fewest activities to queue, and how many for each that runs. Slow tasks soon fill a fleet.
_QUEUED_SINGLY, _QUEUED_IN_GROUPS = (16, 4), (4, 1)


def is_promising(workflow: Workflow, lane: Lane) -> bool:
    """Tell whether a lane's tasks are to be grouped, now or once they have proved quick."""
    pace = workflow.paces.get(lane.family or "")
    if pace is None:
        is_large = len(workflow.graph.ready.lanes[lane]) >= workflow.launch.limits.group_from
        return bool(lane.family) and is_large
    is_known = len(pace.seconds) >= _SAMPLES_TO_JUDGE
    is_slow = is_known and statistics.median(pace.seconds) > GROUP_SECONDS / 2
    return not (is_slow or pace.is_opaque)


def may_join(workflow: Workflow, node: Node) -> bool:
    """Only a plain first attempt, whose output would show that it has run."""
    is_first = not (node.attempts or node.broken) and node.evidence is Evidence.NONE
    return is_first and not node.bad_deps and node is not workflow.graph.root


def size(workflow: Workflow, lane: Lane, taken: int) -> int:
    """`taken` counts the lane's tasks that this reply has scheduled already."""
    pace = workflow.paces.get(lane.family or "")
    if pace is None or len(pace.seconds) < _SAMPLES_TO_JUDGE:
        return 1
    by_time = GROUP_SECONDS / max(statistics.fmean(pace.seconds), 1e-3)
    # Groups shrink towards the end, so that all workers finish together.
    workers, _ = workflow.turns.peak.get(lane.task_list, (1, 0))
    share = math.ceil((len(workflow.graph.ready.lanes[lane]) - taken) / (2 * max(1, workers)))
    return max(1, min(int(by_time), share, 2 * pace.trust, _LARGEST))


def has_queued_enough(workflow: Workflow, reply: Reply, lane: Lane, size: int) -> bool:
    """What is queued cannot be grouped any more, so queue little more than the workers take."""
    family = lane.family or ""
    queued = workflow.queued_by_family[family] + reply.families[family]
    enough = _QUEUED_SINGLY if size == 1 else _QUEUED_IN_GROUPS
    return fairness.is_enough(workflow, reply, lane.task_list, queued, *enough)


def note_success(workflow: Workflow, activity: Activity, looked_complete: bool = False) -> None:
    pace = workflow.paces.get(activity.nodes[0].options.family)
    if pace is None or activity.only_asks or activity.attempt > 1:
        return
    pace.trust = min(pace.trust + activity.is_trial, _LARGEST)
    pace.is_opaque |= looked_complete
    if activity.started_at is not None and activity.ended_at is not None:
        pace.seconds.append(round(activity.ended_at - activity.started_at, 4))
        del pace.seconds[:-_SAMPLES]


def note_trial(workflow: Workflow, activity: Activity) -> None:
    workflow.paces.setdefault(activity.nodes[0].options.family, Pace())


def note_cut_short(workflow: Workflow, activity: Activity) -> None:
    """The rest of a group had to be scheduled again, so try smaller ones."""
    workflow.paces[activity.nodes[0].options.family].trust //= 2
