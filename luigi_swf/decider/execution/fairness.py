"""Keep one workflow's backlog from holding back other workflows."""

import math

from luigi_swf._state.execution import stalls
from luigi_swf._state.execution.graph.node import Gate, Node
from luigi_swf._state.execution.graph.ready import Lane
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf.decider.execution.reply import Reply

TOP_PRIORITY = 2**31 - 1
# A workflow's first tasks in a queue go ahead of others' backlogs, and it queues about this many.
_HEAD_START = 64
# After its first, they take turns of this many. A worker may have to import for each turn.
_TURN = 8
_STEP = 100  # between two of Luigi's priorities
_FINE_PRIORITIES = 1_000_000
_PLAN_SECONDS = 2


def task_priority(workflow: Workflow, node: Node, scheduled: int) -> int:
    """SWF serves equal priorities oldest first. `scheduled` counts this reply's on the list."""
    task_list = workflow.graph.list_of(node)
    level = round(max(-TOP_PRIORITY, min(node.priority + workflow.launch.priority, TOP_PRIORITY)))
    fine = max(-_FINE_PRIORITIES, min(level, _FINE_PRIORITIES))
    is_queued = workflow.activities.queued_by_list[task_list]
    ahead = workflow.task_lists.streak[task_list] if is_queued else 0
    place = _TURN * math.ceil((ahead + scheduled) / _TURN)
    bonus = max(node.gate is Gate.GRANTED, _HEAD_START - place) if fine == level else 0
    level = fine * _STEP + (level - fine) + bonus + _HEAD_START * (level > fine)
    return max(-TOP_PRIORITY, min(level, TOP_PRIORITY - 1))


def has_queued_enough(workflow: Workflow, reply: Reply, task_list: str) -> bool:
    """In company, queue little more than the workers take, so that backlogs take turns."""
    queued = workflow.activities.queued_by_list[task_list] + reply.scheduled[task_list]
    has_company = workflow.membership.has_company
    return has_company and is_enough(workflow, reply, task_list, queued, _HEAD_START)


def is_enough(
    workflow: Workflow, reply: Reply, task_list: str, queued: int, least: int, each: int = 1
) -> bool:
    """It is enough to queue `each` for every running activity, and no fewer than `least`."""
    running = workflow.activities.running_on(task_list)
    if queued < max(least, each * running):
        return False
    # A start does not wake the decider, so look again, ever more seldom once no more workers come.
    _, since = workflow.task_lists.peak.get(task_list, (0, workflow.now))
    reply.wake_at(workflow.now + max(2, workflow.now - since))
    return True


def watch_for_stalls(workflow: Workflow, reply: Reply, scheduled: list[Lane]) -> None:
    """If no worker takes the attempts just scheduled, no event will wake the decider."""
    lanes = {lane for lane in scheduled if lane.holds or workflow.launch.max_running}
    if not lanes:
        return
    is_in_the_way = stalls.in_the_way_test(workflow, workflow.tasks_under_way + len(scheduled))
    if any(is_in_the_way(lane.task_list, dict(lane.holds)) for lane in lanes):
        reply.wake_at(workflow.now + stalls.STALL_SECONDS)


def plan_patience(workflow: Workflow, nodes: list[Node]) -> int | None:
    """Say how long a plan job may wait for a worker before `plan_not_taken`."""
    launch = workflow.launch
    if not nodes:
        return None
    if nodes[0] is workflow.graph.root and launch.other_lists and not launch.only_list:
        rounds = workflow.task_lists.root_misses // (len(launch.other_lists) + 1)
        return int(_PLAN_SECONDS * 2 ** min(rounds, 5))
    limits = (
        node.options.schedule_to_start or 0 for node in nodes if stalls.is_unwatched(workflow, node)
    )
    return min((min(limit, 5) for limit in limits), default=None)
