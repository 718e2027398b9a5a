"""Notice when nothing happens: a workflow is late, or one of its task lists has stalled."""

import math

from luigi_swf._protocol.job import JobKind
from luigi_swf._state.execution import notices
from luigi_swf._state.execution.graph.task_states import NOT_PLANNED
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._text import duration


def check(workflow: Workflow) -> None:
    delays, now, settings = workflow.queue_times, workflow.now, workflow.settings
    if workflow.is_paused or workflow.stopping:
        delays.waiting_since.clear()
    if now >= _late_at(workflow):
        delays.is_late = True
        text = f"Late: it has not finished in {duration(settings.late_after or 0)}"
        text += ", and it is paused" * workflow.is_paused
        notices.of_delay(workflow, "late", f"{text}. {notices.what_is_left(workflow)}")
    for name, due in _stalls_at(workflow).items():
        if now < due:
            continue
        if not _has_work_waiting(workflow, name):
            del delays.waiting_since[name]
            continue
        delays.stalled.append(name)
        running = workflow.activities.running_on(name)
        cause = (
            f"{running:,} of its tasks are running there"
            if running
            else "its workers are down, or busy with other workflows"
        )
        waited = duration(now - delays.waiting_since[name])
        text = f"Stalled: the task list {name} has started none of its queued work for {waited}"
        notices.of_delay(workflow, "stalled", f"{text}; {cause}")


def wake_at(workflow: Workflow, about_to_queue: bool) -> float:
    """If no worker takes what is being scheduled now, no event will wake the decider."""
    is_watched = about_to_queue and _wants(workflow, "stalled")
    fresh = workflow.now + workflow.settings.stalled_after if is_watched else math.inf
    return min(_late_at(workflow), fresh, *_stalls_at(workflow).values())


def _wants(workflow: Workflow, event: str) -> bool:
    return event in workflow.settings.notify and not workflow.course.is_decided


def _late_at(workflow: Workflow) -> float:
    after = workflow.settings.late_after
    is_watched = not workflow.queue_times.is_late and _wants(workflow, "late")
    return workflow.chain.started_at + after if after and is_watched else math.inf


def _stalls_at(workflow: Workflow) -> dict[str, float]:
    delays, after = workflow.queue_times, workflow.settings.stalled_after
    waiting = delays.waiting_since.items() if _wants(workflow, "stalled") else ()
    # A list that has stalled once is watched again after its next start, which wakes nobody.
    return {name: since + after for name, since in waiting if name not in delays.stalled}


def _has_work_waiting(workflow: Workflow, name: str) -> bool:
    """Work may be out of the queue for a moment, or to let others have its holds."""
    graph = workflow.graph
    is_between = name in graph.unplanned or name in workflow.task_lists.stalled
    queued = (each for each in workflow.activities.open.values() if each.started_at is None)
    is_queued = any(each.task_list == name and each.kind is not JobKind.NOTIFY for each in queued)
    is_requeued = any(not lane.holds for *_, lane in graph.ready.heads.get(name, ()))
    is_capped = workflow.tasks_under_way >= (workflow.launch.max_running or math.inf)
    is_unplanned = graph.root.state in NOT_PLANNED
    return is_queued or is_between or (is_requeued and not is_capped) or is_unplanned
