"""What is ready, queued and running on each task list, over all open workflows."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from luigi_swf._protocol.job import JobKind
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.workflow import Workflow

# SWF does not tell who polls. But a worker with a free slot takes a queued task at once.
SILENCE_SECONDS = 10
IDLE, WORKING, BUSY, DEAD = "idle", "working", "busy", "dead"


@dataclass
class Queue:
    task_list: str
    state: str = IDLE
    ready: int = 0
    queued: int = 0
    running: int = 0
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

    def queue(name: str, workflow_id: str | None = None) -> Queue:
        each = found.setdefault(name, Queue(name))
        if workflow_id and workflow_id not in each.workflows[-1:]:
            each.workflows.append(workflow_id)
        return each

    def wait(each: Queue, since: float) -> None:
        each.queued += 1
        each.oldest_wait = max(each.oldest_wait or 0, now - since)

    for workflow_id, workflow in workflows.items():
        for (name, worker), time in workflow.task_lists.workers_seen.items():
            workers = queue(name).workers
            workers[worker] = max(time, workers.get(worker, 0))
        for node in workflow.graph.in_state(State.READY):
            queue(workflow.graph.list_of(node), workflow_id).ready += not node.output.found_complete
        for activity in workflow.activities.open.values():
            name = activity.task_list
            if activity.started_at is not None:
                queue(name, workflow_id).running += activity.ended_at is None
            elif activity.kind is not JobKind.NOTIFY or name in workflow.graph.unsettled_by_list:
                # A task may have been queued again since it began to wait.
                since = workflow.queue_times.waiting_since.get(name, activity.scheduled_at)
                wait(queue(name, workflow_id), min(since, activity.scheduled_at))
    for schedule, name, since in firings:
        wait(queue(name, schedule), since)
    for each in found.values():
        is_stuck = (each.oldest_wait or 0) > SILENCE_SECONDS
        is_quiet = max(each.workers.values(), default=0) < now - SILENCE_SECONDS
        if is_stuck:
            each.state = DEAD if is_quiet and not each.running else BUSY
        elif each.queued or each.running:
            each.state = WORKING
    return dict(sorted(found.items()))
