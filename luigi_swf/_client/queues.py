"""What is ready, queued and running on each task list, over all open workflows."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.names import alert_list
from luigi_swf._state.execution.graph.node import Gate, Node
from luigi_swf._state.execution.graph.task_states import NOT_PLANNED, State
from luigi_swf._state.execution.workflow import Workflow

# SWF does not tell who polls. But a worker with a free slot takes a queued task at once.
SILENCE_SECONDS = 10
IDLE, WORKING, BUSY, DEAD = "idle", "working", "busy", "dead"
MEANINGS = {
    BUSY: f"work has waited for over {SILENCE_SECONDS} s, while its workers do other work",
    DEAD: f"work has waited for over {SILENCE_SECONDS} s, and no worker is seen: start one for it",
}


@dataclass
class Queue:
    task_list: str
    state: str = IDLE
    ready: int = 0  # tasks that wait for something other than a worker
    queued: int = 0  # tasks that wait only for a worker, whether or not SWF has them yet
    unplanned: int = 0  # tasks that wait for a worker to plan them
    running: int = 0  # slots at work
    oldest_wait: float | None = None
    workers: dict[str, float] = field(default_factory=dict)  # when each was last seen
    workflows: list[str] = field(default_factory=list)  # those with work here


def survey(
    workflows: dict[str, Workflow], now: float, firings: Iterable[tuple[str, str, float]] = ()
) -> dict[str, Queue]:
    """Return the queue of each task list.

    `firings` are the schedules that wait for a worker: name, task list, and since when.
    """
    found: dict[str, Queue] = {}
    shared: set[str] = set()  # A task that several workflows need runs only once.

    def queue(name: str, workflow_id: str | None = None) -> Queue:
        each = found.setdefault(name, Queue(name))
        if workflow_id and workflow_id not in each.workflows[-1:]:
            each.workflows.append(workflow_id)
        return each

    def wait(each: Queue, since: float) -> None:
        each.oldest_wait = max(each.oldest_wait or 0, now - since)

    for workflow_id, workflow in workflows.items():
        for (name, worker), time in workflow.task_lists.workers_seen.items():
            workers = queue(name).workers
            workers[worker] = max(time, workers.get(worker, 0))
        lacks_only_a_worker = set(_held_back(workflow))
        for node in workflow.graph.in_state(State.READY):
            is_ready = not (node.output.found_complete or node in lacks_only_a_worker)
            queue(workflow.graph.list_of(node), workflow_id).ready += is_ready
        for name, nodes in workflow.graph.unplanned.items():
            if workflow.starts_nothing:
                queue(name, workflow_id).ready += len(nodes)
            elif workflow.graph.root not in nodes.values():
                queue(name, workflow_id).unplanned += len(nodes)
        for activity in workflow.activities.open.values():
            name = activity.task_list
            if activity.started_at is not None:
                queue(name, workflow_id).running += activity.ended_at is None
                continue
            if activity.kind is JobKind.NOTIFY and name == alert_list(workflow.launch.only_list):
                continue  # Every worker has a slot for those.
            # A task may have been queued again since it began to wait.
            since = workflow.queue_times.waiting_since.get(name, activity.scheduled_at)
            wait(each := queue(name, workflow_id), min(since, activity.scheduled_at))
            if activity.kind is JobKind.RUN:
                lacks_only_a_worker.update(activity.members)
            elif activity.kind is not JobKind.PLAN:
                each.queued += 1
            elif workflow.graph.root not in activity.nodes:
                each.unplanned += len(activity.nodes)
        for name in _lists_that_may_plan_the_root(workflow):
            queue(name, workflow_id).unplanned += 1
        for node in lacks_only_a_worker:
            queue(workflow.graph.list_of(node), workflow_id).queued += node.id not in shared
            shared.update([node.id] * node.options.is_shared)
    for schedule, name, since in firings:
        wait(each := queue(name, schedule), since)
        each.queued += 1
    for each in found.values():
        is_stuck = (each.oldest_wait or 0) > SILENCE_SECONDS
        is_quiet = max(each.workers.values(), default=0) < now - SILENCE_SECONDS
        if is_stuck:
            each.state = DEAD if is_quiet and not each.running else BUSY
        elif each.queued or each.unplanned or each.running:
            each.state = WORKING
    return dict(sorted(found.items()))


def _held_back(workflow: Workflow) -> Iterator[Node]:
    """Yield the ready tasks that could start now. The decider queues little more than is taken."""
    room = (workflow.launch.max_running or math.inf) - workflow.tasks_under_way
    used = defaultdict(float, workflow.activities.held)
    graph = workflow.graph
    for node in () if workflow.starts_nothing else graph.in_state(State.READY):
        # It would have claimed a shared resource if there were room, unless its list has stalled.
        lacks_its_turn = node.holds and graph.list_of(node) not in workflow.task_lists.stalled
        is_barred = node.gate is Gate.CLOSED or (node.gate is Gate.CLAIMABLE and lacks_its_turn)
        fits = all(used[name] + amount <= workflow.capacity(name) for name, amount in node.holds)
        if room > 0 and fits and not (is_barred or node.output.found_complete):
            room -= 1
            used.update((name, used[name] + amount) for name, amount in node.holds)
            yield node


def _lists_that_may_plan_the_root(workflow: Workflow) -> set[str]:
    """A wrapper's plan job goes from list to list, but all of them should hear that it waits."""
    root, activities = workflow.graph.root, workflow.activities.open.values()
    if root.state not in NOT_PLANNED or workflow.starts_nothing:
        return set()
    if any(
        root in each.nodes and each.kind is JobKind.PLAN and each.started_at for each in activities
    ):
        return set()
    return {workflow.home_list, *(() if workflow.launch.only_list else workflow.launch.other_lists)}
