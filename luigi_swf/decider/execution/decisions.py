"""Turn a workflow's state into decisions. Nothing here changes the state or reads a clock."""

import dataclasses
import math
from collections.abc import Iterable

from luigi_swf._protocol import names, payload, tags
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.launch import Continued
from luigi_swf._protocol.limits import (
    DEADLINE_GRACE_SECONDS,
    PAYLOAD_CHARS,
    REASON_CHARS,
    YEAR_SECONDS,
)
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.pieces import Parcel
from luigi_swf._state.execution import late_and_stalled, notices, refusals
from luigi_swf._state.execution.activities import carrying
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._state.execution.sharing import conversation
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._text import cut
from luigi_swf.decider.execution import looking, scheduling
from luigi_swf.decider.execution.reply import Reply

# How long a full history waits for queued activities to start before it withdraws them.
_PATIENCE_SECONDS = 10
# Attempts that are younger than this may soon end, which is cheaper than carrying them over.
_YOUNG_SECONDS = 3
_LOOK_SECONDS = 2
_LISTED = 50
_SUBMIT_SECONDS = 60


def decide(workflow: Workflow, checkpoint: Parcel | None = None) -> list[Json]:
    """Return the decisions. A `restoring` run needs the `checkpoint` of the run before it."""
    reply, pacing = Reply(workflow), workflow.refusals
    is_paused = pacing.paused_until > workflow.now
    if workflow.chain.continued and workflow.chain.continued.is_overdue:
        return []
    if workflow.chain.restoring and not is_paused:
        _copy_checkpoint(workflow, reply, checkpoint)
    elif _may_time_out(workflow) and not is_paused:
        _continue_as_new(workflow, reply, is_overdue=True)
    elif _must_continue(workflow, reply, is_paused):
        _continue_as_new(workflow, reply)
    elif is_paused:
        reply.wake_at(pacing.paused_until)
    else:
        if workflow.notes.ignored:
            ignored = {"count": len(workflow.notes.ignored), "notes": workflow.notes.ignored[:5]}
            details = payload.encode(ignored)
            reply.add("RecordMarker", markerName=names.IGNORED_MARKER, details=details)
        if workflow.course.verdict and (not workflow.outbox or _history_is_full(workflow, reply)):
            _close(workflow, reply)
        else:
            _schedule_work(workflow, reply)
    return reply.finish()


def fail_for(workflow: Workflow, reason: str) -> list[Json]:
    """Return the decisions that record an error from outside the history, unless it is ending."""
    if workflow.stopping or workflow.course.verdict:
        return []
    reply = Reply(workflow)
    reply.add("RecordMarker", markerName=names.REFUSED_MARKER, details=cut(reason, 2_000))
    reply.wake_at(workflow.now)
    return reply.finish()


def _may_time_out(workflow: Workflow) -> bool:
    """Tell whether all is done that must be after the deadline.

    No decision closes a run as timed out, which alarms and listings go by. So it continues as a
    run that may last one second.
    """
    activities, is_allowed = workflow.activities, not workflow.refusals.rollover_forbidden
    if not (workflow.course.is_overdue and is_allowed):
        return False
    is_submitting = any(map(_submits, activities.open.values()))
    return not (workflow.outbox or activities.outside_jobs or is_submitting)


def _history_is_full(workflow: Workflow, reply: Reply) -> bool:
    """Tell whether the history has no room for more work, and nothing open is worth a wait."""
    drained = workflow.activities.queue_withdrawn and not workflow.refusals.rollover_forbidden
    return (drained or not reply.has_events()) and _may_leave_at(workflow) <= workflow.now


def _may_leave_at(workflow: Workflow) -> float:
    """Return when all open activities will be long attempts, if none starts or ends meanwhile."""
    return max(
        (
            (each.started_at or 0) + _YOUNG_SECONDS if carrying.can_carry(each) else math.inf
            for each in workflow.activities.open.values()
        ),
        default=0,
    )


def _must_continue(workflow: Workflow, reply: Reply, is_paused: bool) -> bool:
    pacing = workflow.refusals
    if workflow.chain.restoring or pacing.rollover_forbidden:
        return False
    if is_paused:
        return reply.is_overflowing() and not pacing.strikes[refusals.ROLLOVER]
    if workflow.course.verdict and not workflow.outbox and not pacing.strikes[refusals.CLOSE]:
        return False  # Closing takes no more room than continuing.
    return reply.is_overflowing() or _history_is_full(workflow, reply)


def _schedule_work(workflow: Workflow, reply: Reply) -> None:
    scheduling.schedule_carried(workflow, reply)
    scheduling.schedule_notifications(workflow, reply)
    looking.schedule(workflow, reply)
    if workflow.context.awaited and not workflow.stopping:
        reply.wake_at(workflow.launch_deadline)
    elif not workflow.starts_nothing:
        scheduling.schedule_tasks(workflow, reply)
    for activity in _to_withdraw(workflow, reply):
        if activity.is_carried and activity.killed_for is None:
            # Cancelling it in its queue would not reach its process, and its start wakes nobody.
            idle_seconds = workflow.now - workflow.activities.progress_at
            reply.wake_at(workflow.now + max(_LOOK_SECONDS, idle_seconds / 2))
        elif not activity.cancel_requested and activity.ended_at is None and reply.has_bytes():
            reply.add("RequestCancelActivityTask", activityId=activity.swf_id)
    if not (reply.has_events() or workflow.refusals.rollover_forbidden or reply.scheduled):
        reply.wake_at(_may_leave_at(workflow) if workflow.activities.open else math.inf)
    # In a full history no retry can start, and each needless timer would eat into the margin.
    has_timers = workflow.activities.outside_jobs or not workflow.stopping
    if workflow.graph.timers and has_timers and reply.has_events():
        reply.wake_at(workflow.graph.timers[0][0])
    if not (workflow.course.verdict or workflow.course.is_aborted):
        reply.wake_at(workflow.deadline)
    if workflow.course.window_ends is not None and not workflow.course.verdict:
        reply.wake_at(workflow.course.window_ends)
    reply.wake_at(late_and_stalled.wake_at(workflow, about_to_queue=bool(reply.scheduled)))
    reply.wake_at(min(workflow.activities.timed_out.values(), default=math.inf))
    reply.wake_at(min(conversation.wake_at(workflow), workflow.task_lists.next_stall))


def _to_withdraw(workflow: Workflow, reply: Reply) -> Iterable[Activity]:
    """Return the activities to cancel. A started one stops only if the workflow is cancelled."""
    activities = workflow.activities.open
    if workflow.starts_nothing:
        chosen = workflow.activities.to_withdraw
        halted = [a for key, a in activities.items() if key in chosen or _halts(workflow, a, reply)]
        if halted or not workflow.activities.outside_jobs:
            return halted
    if not reply.has_events() and (queued := _left_in_queues(workflow, reply)) is not None:
        progress_at = workflow.now if reply.scheduled else workflow.activities.progress_at
        patience_ends = progress_at + _PATIENCE_SECONDS
        if workflow.now >= patience_ends:
            return queued
        reply.wake_at(patience_ends)
    return (activities[key] for key in workflow.activities.to_withdraw)


def _halts(workflow: Workflow, activity: Activity, reply: Reply) -> bool:
    """Tell whether to cancel an activity of a workflow that starts nothing."""
    if activity.kind is JobKind.NOTIFY or activity.cancels:
        return False
    if not workflow.course.is_aborted:
        goes_on = workflow.activities.serves_an_outside_job(activity)
        is_new_work = not goes_on or bool(workflow.release.moving_because)
        # A worker that hears of a cancel request starts no further task of a group.
        return is_new_work and activity.has_yet_to_start_a_task
    patience_ends = (activity.started_at or 0) + _SUBMIT_SECONDS
    if activity.started_at and _submits(activity) and workflow.now < patience_ends:
        reply.wake_at(patience_ends)  # Without its handle, the job could not be cancelled.
        return False
    return True


def _submits(activity: Activity) -> bool:
    """Tell whether it is to submit an outside job. If it is queued, it may start at any moment."""
    if activity.kind is not JobKind.RUN:
        return False
    node = activity.nodes[0]
    return node.options.is_outside_job and not (node.wait and node.wait.handle)


def _left_in_queues(workflow: Workflow, reply: Reply) -> list[Activity] | None:
    """Return the queued activities, if they are all that keeps a full run from continuing."""
    queued = []
    for each in workflow.activities.open.values():
        if each.started_at is None:
            queued.append(each)
        elif not carrying.can_carry(each):
            return None
    return queued if queued or reply.scheduled or not workflow.activities.open else None


def _copy_checkpoint(workflow: Workflow, reply: Reply, checkpoint: Parcel | None) -> None:
    if checkpoint is None:
        reply.add("RecordMarker", markerName=names.REPLAN_MARKER)
    elif len(checkpoint.pieces) > workflow.launch.limits.history_events // 2:
        reason = "The workflow's tasks and parameters are too large to carry into a new run"
        reply.add("FailWorkflowExecution", reason=reason)
        return
    else:
        for number, piece in enumerate(checkpoint.pieces):
            if not workflow.parcels.has(checkpoint.name, number) and reply.has_bytes():
                reply.add("RecordMarker", markerName=names.CHECKPOINT_MARKER, details=piece)
    reply.wake_at(workflow.now)  # Markers do not wake the decider.


def _continue_as_new(workflow: Workflow, reply: Reply, is_overdue: bool = False) -> None:
    start, deadline = workflow.run.start, workflow.chain.deadline
    if workflow.launch.timeout and workflow.launch.format < 3:
        deadline += DEADLINE_GRACE_SECONDS  # The next run's own deadline comes that much earlier.
    continued = Continued(
        workflow.chain.first_run_id,
        workflow.run.last_event_id,
        workflow.chain.started_at,
        deadline,
        workflow.course.cancel_requested,
        has_attempts=bool(workflow.tasks_under_way or workflow.activities.lost_groups),
        is_overdue=is_overdue,
    )
    seconds = 0 if is_overdue else min(int(deadline - workflow.now), YEAR_SECONDS)
    # SWF would take whatever is left out from the type's defaults, not from this run.
    kept = ("taskList", "taskStartToCloseTimeout", "childPolicy", "taskPriority")
    reply.add(
        "ContinueAsNewWorkflowExecution",
        input=dataclasses.replace(workflow.launch, continued=continued).encode(),
        executionStartToCloseTimeout=str(max(1, seconds)),
        workflowTypeVersion=workflow.run.version,
        tagList=tags.renewed(start.get("tagList", ())),
        **{name: start[name] for name in kept if name in start},
    )


def _close(workflow: Workflow, reply: Reply) -> None:
    graph = workflow.graph
    summary: Json = {"counts": workflow.counts()}
    if workflow.course.verdict is Ending.CANCELLED:
        reply.add("CancelWorkflowExecution", details=payload.encode(summary))
    elif workflow.course.verdict is Ending.COMPLETED:
        if skipped := graph.in_state(State.FAILED, State.BLOCKED, State.MARKED):
            summary["skipped"] = [cut(node.id, 100) for node in skipped[: 4 * _LISTED]]
        reply.add("CompleteWorkflowExecution", result=payload.encode(summary))
    else:
        failures = {node.id: node.tries.failure for node in graph.in_state(State.FAILED)[:_LISTED]}
        lines = [f"{task_id}: {each.summary}" for task_id, each in failures.items() if each]
        reply.add(
            "FailWorkflowExecution",
            reason=cut(notices.failure_reason(workflow), REASON_CHARS),
            details=cut("\n".join(filter(None, [workflow.course.fatal, *lines])), PAYLOAD_CHARS),
        )
