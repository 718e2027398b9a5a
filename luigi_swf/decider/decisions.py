"""Turn a workflow's state into decisions. Nothing here changes the state or reads a clock."""

import dataclasses
import math
from collections.abc import Iterable

from luigi_swf.decider import notices, scheduling
from luigi_swf.decider.node import State
from luigi_swf.decider.reply import Reply
from luigi_swf.decider.state import Activity, Ending, Workflow
from luigi_swf.protocol import names, payload
from luigi_swf.protocol.limits import PAYLOAD_CHARS, REASON_CHARS
from luigi_swf.protocol.messages import Continued, Kind
from luigi_swf.protocol.payload import Json

# How long a full history waits for queued activities to start before it withdraws them.
_PATIENCE_SECONDS = 10
_LISTED = 50
_CONTINUE_REFUSED = "ContinueAsNewWorkflowExecutionFailed"


def decide(workflow: Workflow, checkpoint: payload.Parcel | None = None) -> list[Json]:
    """Decide. A run that is `restoring` needs the earlier run's checkpoint, unless that is gone."""
    reply = Reply(workflow)
    limit = workflow.launch.limits.history_events
    overflowing = workflow.last_event_id > limit - max(limit // 100, 20)
    pacing = workflow.pacing
    if pacing.paused_until > workflow.now and not (pacing.timers_forbidden and workflow.verdict):
        reply.wake_at(pacing.paused_until)
        return reply.finish()
    if workflow.restoring:
        _copy_checkpoint(workflow, reply, checkpoint)
        return reply.finish()
    if workflow.ignored and not pacing.strikes["RecordMarkerFailed"]:
        ignored = {"count": len(workflow.ignored), "notes": workflow.ignored[:5]}
        reply.add("RecordMarker", markerName=names.IGNORED_MARKER, details=payload.encode(ignored))
    if workflow.verdict and not workflow.outbox:
        if pacing.timers_forbidden and pacing.strikes["FailWorkflowExecutionFailed"]:
            return []  # We may neither close nor wait, and trying again would loop.
        _close(workflow, reply)
        return reply.decisions
    may_continue = workflow.fatal is None or not pacing.strikes[_CONTINUE_REFUSED]
    is_spent = not workflow.activities and (workflow.drained or not Reply(workflow).has_events())
    if may_continue and (is_spent or overflowing):
        _continue_as_new(workflow, reply)
        return reply.decisions
    if not may_continue and workflow.verdict and not workflow.activities:
        _close(workflow, reply)
        return reply.decisions

    scheduling.schedule_notifications(workflow, reply)
    if not workflow.stopping:
        scheduling.schedule_tasks(workflow, reply)
    for activity in _to_withdraw(workflow, reply):
        if not activity.cancel_requested and activity.ended_at is None and reply.has_bytes():
            reply.add("RequestCancelActivityTask", activityId=activity.id)
    if workflow.backoffs and not workflow.stopping:
        reply.wake_at(workflow.backoffs[0][0])
    if workflow.window_ends is not None and not workflow.verdict:
        reply.wake_at(workflow.window_ends)
    reply.wake_at(min(workflow.dying.values(), default=math.inf))
    return reply.finish()


def _to_withdraw(workflow: Workflow, reply: Reply) -> Iterable[Activity]:
    """A worker interrupts a started activity only if the whole workflow is being cancelled."""
    activities = workflow.activities
    if workflow.stopping:
        work = (each for each in activities.values() if each.kind is not Kind.NOTIFY)
        return (each for each in work if workflow.cancel_requested or each.started_at is None)
    none_started = workflow.queued_by_list.total() == len(activities)
    if reply.history_is_full and none_started and not reply.scheduled:
        if workflow.now >= workflow.progress_at + _PATIENCE_SECONDS:
            return activities.values()
        reply.wake_at(workflow.progress_at + _PATIENCE_SECONDS)
    return (activities[key] for key in workflow.to_withdraw)


def _copy_checkpoint(workflow: Workflow, reply: Reply, checkpoint: payload.Parcel | None) -> None:
    # Markers do not wake the decider.
    reply.wake_at(workflow.now)
    if checkpoint is None:
        reply.add("RecordMarker", markerName=names.REPLAN_MARKER)
    elif len(checkpoint.pieces) > workflow.launch.limits.history_events // 2:
        reason = "The workflow's tasks and parameters are too large to carry into a new run"
        reply.add("FailWorkflowExecution", reason=reason)
        reply.forget_waits()
    else:
        for number, piece in enumerate(checkpoint.pieces):
            if not workflow.parcels.has(checkpoint.name, number) and reply.has_bytes():
                reply.add("RecordMarker", markerName=names.CHECKPOINT_MARKER, details=piece)


def _continue_as_new(workflow: Workflow, reply: Reply) -> None:
    start = workflow.start
    continued = Continued(
        workflow.first_run_id,
        workflow.last_event_id,
        workflow.started_at,
        workflow.deadline,
        workflow.cancel_requested,
    )
    # SWF would take whatever is left out from the type's defaults, not from this run.
    kept = ("taskList", "taskStartToCloseTimeout", "childPolicy", "tagList", "taskPriority")
    reply.add(
        "ContinueAsNewWorkflowExecution",
        input=dataclasses.replace(workflow.launch, continued=continued).encode(),
        executionStartToCloseTimeout=str(max(1, int(workflow.deadline - workflow.now))),
        workflowTypeVersion=start["workflowType"]["version"],
        **{name: start[name] for name in kept if name in start},
    )


def _close(workflow: Workflow, reply: Reply) -> None:
    graph = workflow.graph
    summary: Json = {"counts": workflow.counts()}
    if workflow.verdict is Ending.CANCELLED:
        reply.add("CancelWorkflowExecution", details=payload.encode(summary))
    elif workflow.verdict is Ending.COMPLETED:
        if skipped := graph.in_state(State.FAILED, State.BLOCKED, State.MARKED):
            summary["skipped"] = [payload.cut(node.id, 100) for node in skipped[: 4 * _LISTED]]
        reply.add("CompleteWorkflowExecution", result=payload.encode(summary))
    else:
        failed = graph.in_state(State.FAILED)[:_LISTED]
        lines = [f"{node.id}: {node.failure.summary}" for node in failed if node.failure]
        reply.add(
            "FailWorkflowExecution",
            reason=payload.cut(notices.failure_reason(workflow), REASON_CHARS),
            details=payload.cut("\n".join(filter(None, [workflow.fatal, *lines])), PAYLOAD_CHARS),
        )
