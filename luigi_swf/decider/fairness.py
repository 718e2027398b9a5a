"""Keep one workflow's backlog, or one list without workers, from holding back other work."""

import math
from collections.abc import Callable, Iterable

from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.plan import RESOURCE
from luigi_swf._protocol.sharing import SHARED
from luigi_swf.decider.node import Gate, Node
from luigi_swf.decider.ready import Lane
from luigi_swf.decider.reply import Reply
from luigi_swf.decider.state import Activity, Workflow
from luigi_swf.decider.task_states import State

TOP_PRIORITY = 2**31 - 1
# A workflow's first tasks in a queue go ahead of others' backlogs, and it queues about this many.
_HEAD_START = 64
_GROUP_WEIGHT = 16  # in that count
# After its first, they take turns of this many. A worker may have to import for each turn.
_TURN = 8
_STEP = 100  # between two of Luigi's priorities
_FINE_PRIORITIES = 1_000_000
_STALL_SECONDS = 15
_PLAN_SECONDS = 2


def task_priority(workflow: Workflow, node: Node, scheduled: int) -> int:
    """SWF serves equal priorities oldest first. `scheduled` counts this reply's on the list."""
    task_list = workflow.graph.list_of(node)
    level = round(max(-TOP_PRIORITY, min(node.priority + workflow.launch.priority, TOP_PRIORITY)))
    fine = max(-_FINE_PRIORITIES, min(level, _FINE_PRIORITIES))
    ahead = workflow.turns.streak[task_list] if workflow.queued_by_list[task_list] else 0
    place = _TURN * math.ceil((ahead + scheduled) / _TURN)
    bonus = max(node.gate is Gate.GRANTED, _HEAD_START - place) if fine == level else 0
    level = fine * _STEP + (level - fine) + bonus + _HEAD_START * (level > fine)
    return max(-TOP_PRIORITY, min(level, TOP_PRIORITY - 1))


def has_queued_enough(workflow: Workflow, reply: Reply, task_list: str) -> bool:
    """In company, queue little more than the workers take, so that backlogs take turns."""
    queued = workflow.queued_by_list[task_list] + reply.scheduled[task_list]
    has_company = workflow.membership.has_company
    return has_company and is_enough(workflow, reply, task_list, queued, _HEAD_START)


def is_enough(
    workflow: Workflow, reply: Reply, task_list: str, queued: int, least: int, each: int = 1
) -> bool:
    """It is enough to queue `each` for every running activity, and no fewer than `least`."""
    running = workflow.open_by_list[task_list] - workflow.queued_by_list[task_list]
    if queued < max(least, each * running):
        return False
    # A start does not wake the decider, so look again, ever more seldom once no more workers come.
    _, since = workflow.turns.peak.get(task_list, (0, workflow.now))
    reply.wake_at(workflow.now + max(2, workflow.now - since))
    return True


def note_scheduled(workflow: Workflow, activity: Activity) -> None:
    turns, name = workflow.turns, activity.task_list
    weight = min(len(activity.members), _GROUP_WEIGHT) if activity.group else 1
    turns.streak[name] = weight + (turns.streak[name] if workflow.queued_by_list[name] else 0)
    turns.peak.setdefault(name, (0, workflow.now))


def note_started(workflow: Workflow, activity: Activity) -> None:
    turns, name = workflow.turns, activity.task_list
    turns.last_start[name] = workflow.now
    turns.stalled.pop(name, None)
    running = workflow.open_by_list[name] - workflow.queued_by_list[name]
    if running > turns.peak[name][0]:
        turns.peak[name] = running, workflow.now
    if activity.kind is JobKind.PLAN:
        turns.watched.difference_update(node.options.family for node in activity.nodes)


def watch_for_stalls(workflow: Workflow, reply: Reply, scheduled: list[Lane]) -> None:
    """If no worker takes the attempts just scheduled, no event will wake the decider."""
    lanes = {lane for lane in scheduled if lane.holds or workflow.launch.max_running}
    if not lanes:
        return
    is_in_the_way = _in_the_way_test(workflow, workflow.attempting + len(scheduled))
    if any(is_in_the_way(lane.task_list, dict(lane.holds)) for lane in lanes):
        reply.wake_at(workflow.now + _STALL_SECONDS)


def free_stalled_holds(workflow: Workflow) -> None:
    """Withdraw attempts that hold what others need while no worker comes for them.

    Their list then counts as stalled, until a worker takes anything there.
    """
    turns = workflow.turns
    turns.next_stall = math.inf
    for name in [name for name in turns.stalled if not workflow.graph.unsettled_by_list[name]]:
        del turns.stalled[name]
    if not (workflow.held or workflow.launch.max_running or turns.stalls):
        return
    queued = {key: each for key, each in workflow.activities.items() if each.started_at is None}
    if not queued:
        return
    is_in_the_way = _in_the_way_test(workflow, workflow.attempting)
    for key, activity in queued.items():
        name = activity.task_list
        if activity.cancel_requested or activity.kind is JobKind.NOTIFY:
            continue
        if activity.kind is JobKind.PLAN and not activity.nodes and name not in turns.stalled:
            workflow.to_withdraw[key] = None  # It was only there to find a worker.
        if activity.kind is not JobKind.RUN or not is_in_the_way(name, activity.holds):
            continue
        # The patience grows, so that a task still gets its turn on a list that is always busy.
        patience = _STALL_SECONDS * 2 ** (turns.stalls[name] - (name in turns.stalled))
        due = max(activity.scheduled_at, turns.last_start.get(name, 0)) + patience
        if workflow.now < due and name not in turns.stalled:
            turns.next_stall = min(turns.next_stall, due)
        else:
            turns.stalls[name] += name not in turns.stalled
            turns.stalled[name] = workflow.to_withdraw[key] = None


def _in_the_way_test(workflow: Workflow, attempting: int) -> Callable[[str, Iterable[str]], bool]:
    """The test tells whether an attempt on a list, with these holds, keeps others from starting."""
    graph, ours = workflow.graph, workflow.membership
    is_capped = attempting >= (workflow.launch.max_running or math.inf)
    capped_lists = graph.ready.heads.keys() | graph.claimable.heads.keys() if is_capped else set()
    wanted_on: dict[str, set[str]] = {}  # the lists whose ready tasks need each hold
    has_lists = sum(map(bool, graph.unsettled_by_list.values())) > 1
    for lane in graph.ready.lanes if has_lists else ():
        for hold, _ in lane.holds:
            wanted_on.setdefault(hold, set()).add(lane.task_list)

    def is_in_the_way(task_list: str, holds: Iterable[str]) -> bool:
        here = {task_list}
        return bool(capped_lists - here) or any(
            wanted_on.get(hold, here) - here
            or (hold.startswith(RESOURCE) and ours.has_company and ours.modes.get(hold) == SHARED)
            for hold in holds
        )

    return is_in_the_way


def plan_list(workflow: Workflow, nodes: list[Node]) -> str:
    is_root = nodes[0] is workflow.graph.root
    return workflow.home_list if is_root else workflow.graph.list_of(nodes[0])


def plan_patience(workflow: Workflow, nodes: list[Node]) -> int | None:
    """Say how long a plan job may wait for a worker before `plan_not_taken`."""
    launch = workflow.launch
    if not nodes:
        return None
    if nodes[0] is workflow.graph.root and launch.other_lists and not launch.only_list:
        rounds = workflow.turns.root_misses // (len(launch.other_lists) + 1)
        return int(_PLAN_SECONDS * 2 ** min(rounds, 5))
    limits = (
        node.options.schedule_to_start or 0 for node in nodes if _is_unwatched(workflow, node)
    )
    return min((min(limit, 5) for limit in limits), default=None)


def plan_not_taken(workflow: Workflow, activity: Activity) -> None:
    """Try a wrapper root on its next list, and let a task's queue timeout and alarm apply."""
    for node in activity.nodes:
        if node is workflow.graph.root and workflow.launch.other_lists:
            workflow.turns.root_misses += 1
        elif node.state is State.PLANNING and _is_unwatched(workflow, node):
            # Alarms go by activity type, so one task of the family plans itself in an attempt.
            workflow.turns.watched.add(node.options.family)
            node.broken = True
            workflow.graph.review(node)


def _is_unwatched(workflow: Workflow, node: Node) -> bool:
    return (
        bool(node.options.schedule_to_start) and node.options.family not in workflow.turns.watched
    )
