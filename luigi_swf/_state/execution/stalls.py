"""Keep a task list without workers from holding back work on other lists."""

import math
from collections.abc import Callable, Iterable

from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.plan import RESOURCE
from luigi_swf._protocol.sharing import SHARED
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.workflow import Workflow

STALL_SECONDS = 15


def free_stalled_holds(workflow: Workflow) -> None:
    """Withdraw attempts that hold what others need while no worker comes for them.

    Their list then counts as stalled, until a worker takes anything there.
    """
    lists = workflow.task_lists
    lists.next_stall = math.inf
    for name in [name for name in lists.stalled if not workflow.graph.unsettled_by_list[name]]:
        del lists.stalled[name]
    if not (workflow.activities.held or workflow.launch.max_running or lists.stalls):
        return
    queued = [each for each in workflow.activities.open.values() if each.started_at is None]
    if not queued:
        return
    is_in_the_way = in_the_way_test(workflow, workflow.tasks_under_way)
    for activity in queued:
        name = activity.task_list
        is_new_work = not workflow.activities.serves_an_outside_job(activity)
        if activity.cancel_requested or activity.kind is JobKind.NOTIFY or not is_new_work:
            continue
        if activity.kind is JobKind.PLAN and not activity.nodes and name not in lists.stalled:
            workflow.activities.withdraw(activity)  # It was only there to find a worker.
        if activity.kind is not JobKind.RUN or not is_in_the_way(name, activity.holds):
            continue
        # The patience grows, so that a task still gets its turn on a list that is always busy.
        patience = STALL_SECONDS * 2 ** (lists.stalls[name] - (name in lists.stalled))
        due = max(activity.scheduled_at, lists.last_start.get(name, 0)) + patience
        if workflow.now < due and name not in lists.stalled:
            lists.next_stall = min(lists.next_stall, due)
        else:
            lists.stall(name)
            workflow.activities.withdraw(activity)


def in_the_way_test(workflow: Workflow, attempting: int) -> Callable[[str, Iterable[str]], bool]:
    """Return a test of whether an attempt on a list, with these holds, holds others up."""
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


def plan_not_taken(workflow: Workflow, activity: Activity) -> None:
    """Try a wrapper root on its next list, and let a task's queue timeout and alarm apply."""
    for node in activity.nodes:
        if node is workflow.graph.root and workflow.launch.other_lists:
            workflow.task_lists.root_misses += 1
        elif node.state is State.PLANNING and is_unwatched(workflow, node):
            # Alarms go by activity type, so one task of the family plans itself in an attempt.
            workflow.task_lists.watched.add(node.options.family)
            node.planning.broken = True
            workflow.graph.review(node)


def is_unwatched(workflow: Workflow, node: Node) -> bool:
    return (
        bool(node.options.schedule_to_start)
        and node.options.family not in workflow.task_lists.watched
    )
