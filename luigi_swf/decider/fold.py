"""Fold history events into a workflow's state. No clock, file or config is read here.

Events that arrive while a decider is at work stand in the history before the events of its
decisions, which did not know of them. They are held back and applied after those, so that
every decision meets the very state in which it was made.
"""

import heapq
from collections.abc import Callable, Iterable

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.pieces import Parcels
from luigi_swf._protocol.results import Failure
from luigi_swf._swf.events import Event
from luigi_swf.decider import (
    activities,
    attempts,
    carrying,
    checkpoint,
    delays,
    fairness,
    moving,
    notices,
    refusals,
    sharing,
    signals,
    staleness,
)
from luigi_swf.decider.state import Activity, Ending, Workflow
from luigi_swf.decider.task_states import GOOD, State

ENDINGS = {
    "WorkflowExecutionCompleted": Ending.COMPLETED,
    "WorkflowExecutionFailed": Ending.FAILED,
    "WorkflowExecutionCanceled": Ending.CANCELLED,
    "WorkflowExecutionTimedOut": Ending.TIMED_OUT,
    "WorkflowExecutionTerminated": Ending.TERMINATED,
    "WorkflowExecutionContinuedAsNew": Ending.CONTINUED,
}


def replay(run_id: str, events: Iterable[Event], journal: list[Activity] | None = None) -> Workflow:
    stream = iter(events)
    workflow = Workflow(run_id, next(stream), journal)
    fold(workflow, stream)
    return workflow


def fold(workflow: Workflow, events: Iterable[Event]) -> None:
    """Apply events in order. Those that the state has seen are skipped."""
    for event in events:
        if event.id <= workflow.last_event_id or workflow.ending:
            continue
        if event.id != workflow.last_event_id + 1:
            raise ValueError(f"event {event.id} does not follow {workflow.last_event_id}")
        workflow.last_event_id = event.id
        workflow.now = max(workflow.now, event.time)
        if event.type in ENDINGS:
            catch_up(workflow)
            workflow.ending, workflow.end = ENDINGS[event.type], event
        elif event.type == "DecisionTaskStarted":
            catch_up(workflow)
            _before_decision(workflow)
            workflow.deciding = True
        elif event.type in ("DecisionTaskCompleted", "DecisionTaskTimedOut"):
            workflow.deciding = False
            if event.type == "DecisionTaskCompleted" and not workflow.restoring:
                sharing.mark_sent(workflow)
        elif event.type not in _HANDLERS:
            continue
        elif workflow.deciding:
            workflow.held_back.append(event)
        else:
            if not _is_decided(event):
                catch_up(workflow)
            _HANDLERS[event.type](workflow, event)


def _is_decided(event: Event) -> bool:
    """Tell whether an event is the direct result of a decision."""
    if event.type == "ActivityTaskCanceled":
        return not event.attributes.get("startedEventId")
    return "decisionTaskCompletedEventId" in event.attributes


def catch_up(workflow: Workflow) -> None:
    """Apply the held-back events. A reader may call this once no decision is under way."""
    events, workflow.held_back = workflow.held_back, []
    for event in events:
        _HANDLERS[event.type](workflow, event)


def _before_decision(workflow: Workflow) -> None:
    """End the graces and backoffs that are due, and give a verdict if no work is left."""
    if workflow.restoring:
        return
    carrying.give_up_overdue(workflow)
    for key, due in list(workflow.timed_out.items()):
        # Without timers the workflow is failing, so nothing will start beside the attempt.
        if due <= workflow.now or workflow.pacing.timers_forbidden:
            activities.apply_timeout(workflow, key)
    has_no_surveys = workflow.stopping or workflow.releases.moving_because
    for swf_id in list(workflow.lost_groups) if has_no_surveys else ():
        activities.end_survey(workflow, swf_id, None)
    moving.move_if_due(workflow)
    graph = workflow.graph
    while workflow.backoffs:
        due, index = workflow.backoffs[0]
        node = graph.nodes[index]
        if node.due == due and due > workflow.now:
            break
        heapq.heappop(workflow.backoffs)
        if node.due == due:
            node.due = None
            graph.review(node)
    if workflow.context.awaited and workflow.now >= workflow.launch_deadline:
        workflow.fatal = "Part of the workflow's large input never arrived: launch it again"
    sharing.before_verdict(workflow)
    fairness.free_stalled_holds(workflow)
    waiting = graph.counts[State.READY] or graph.unplanned or graph.counts[State.BACKOFF]
    if workflow.launch.is_preview:
        waiting = graph.unplanned
    if workflow.open_jobs or workflow.lost_groups or (waiting and not workflow.stopping):
        workflow.verdict = workflow.window_ends = None
    elif workflow.verdict is None or _was_rescued(workflow):
        workflow.verdict = _verdict(workflow)
        if workflow.verdict:
            notices.of_workflow(workflow, workflow.verdict)
        if dropped := list(staleness.dropped(workflow)):
            more = f" and {len(dropped) - 1:,} more" * bool(dropped[1:])
            workflow.note(f"Not redone, since nothing asks for them any more: {dropped[0]}{more}")
    sharing.after_verdict(workflow)
    delays.check(workflow)


def _was_rescued(workflow: Workflow) -> bool:
    root_is_good = workflow.graph.root.state in GOOD
    return workflow.verdict is Ending.FAILED and root_is_good and not workflow.fatal


def _verdict(workflow: Workflow) -> Ending | None:
    if workflow.cancel_requested:
        return Ending.CANCELLED
    if workflow.fatal:
        return Ending.FAILED
    if workflow.graph.root.state in GOOD or workflow.launch.is_preview:
        return Ending.COMPLETED
    if workflow.winding_down:
        return Ending.CANCELLED
    if workflow.window_ends is None:
        workflow.window_ends = workflow.now + workflow.settings.retry_window
    return Ending.FAILED if workflow.now >= workflow.window_ends else None


def _signalled(workflow: Workflow, event: Event) -> None:
    if workflow.restoring:
        workflow.early_signals.append(event)
    else:
        signals.apply(workflow, event)


def _cancel_requested(workflow: Workflow, event: Event) -> None:
    workflow.cancel_requested = True


def _marker_recorded(workflow: Workflow, event: Event) -> None:
    name, details = event.attributes["markerName"], event.attributes.get("details", "")
    workflow.pacing.strikes.pop(refusals.MARKER, None)
    if name == names.IGNORED_MARKER:
        del workflow.ignored[: payload.decode(details)["count"]]
    elif name == names.UNRUNNABLE_MARKER:
        for index, reason in payload.decode(details)["tasks"]:
            node = workflow.graph.nodes[index]
            node.broken |= node.state is State.UNPLANNED
            attempts.fail(workflow, node, Failure(reason, final=True), None)
    elif name == names.UNSENT_MARKER:
        (notice,) = workflow.outbox.take(details, 1)
        workflow.note(f"Notification: the one for {notice.task} does not fit SWF's input limit")
    elif name == names.REFUSED_MARKER:
        workflow.fatal = workflow.fatal or details
    elif name == names.REPLAN_MARKER:
        if workflow.continued and workflow.continued.has_attempts:
            workflow.fatal = (
                "Tasks were running in the earlier run, which SWF no longer keeps, so their "
                "outputs may be half written: let the domain keep runs for at least a day"
            )
        else:
            workflow.note("The earlier run could not be read, so the rest was planned afresh")
        _restored(workflow)
    elif name == names.CHECKPOINT_MARKER:
        whole = workflow.parcels.whole(workflow.parcels.add(details))
        if whole is not None:
            checkpoint.restore(workflow, whole)
            _restored(workflow)


def _restored(workflow: Workflow) -> None:
    workflow.restoring, workflow.parcels = False, Parcels()
    for event in workflow.early_signals:
        signals.apply(workflow, event)
    workflow.early_signals = []


def _note_cancel_request(workflow: Workflow, event: Event) -> None:
    key = workflow.activity_keys.get(event.attributes["activityId"])
    if key is not None:
        workflow.activities[key].cancel_requested = True
        workflow.queue_withdrawn |= key not in workflow.to_withdraw and not workflow.starts_nothing
        workflow.to_withdraw.pop(key, None)


def _activity_cancel_refused(workflow: Workflow, event: Event) -> None:
    """The activity has just closed, or we may not cancel. Either way, asking again is useless."""
    _note_cancel_request(workflow, event)
    if event.attributes["cause"] != "ACTIVITY_ID_UNKNOWN":
        workflow.note(refusals.explain(event, "to cancel an activity"))


def _timer_started(workflow: Workflow, event: Event) -> None:
    workflow.timer = (event.attributes["timerId"], float(event.attributes["control"]))
    workflow.pacing.timer_refusals = 0


def _timer_ended(workflow: Workflow, event: Event) -> None:
    if workflow.timer and workflow.timer[0] == event.attributes.get("timerId"):
        if event.type == "TimerFired":
            workflow.now = max(workflow.now, workflow.timer[1])
        workflow.timer = None


_HANDLERS: dict[str, Callable[[Workflow, Event], None]] = {
    "ActivityTaskScheduled": activities.scheduled,
    "ActivityTaskStarted": activities.started,
    "ActivityTaskCompleted": activities.completed,
    "ActivityTaskFailed": activities.failed,
    "ActivityTaskCanceled": activities.cancelled,
    "ActivityTaskTimedOut": activities.timed_out,
    "ActivityTaskCancelRequested": _note_cancel_request,
    "RequestCancelActivityTaskFailed": _activity_cancel_refused,
    "ScheduleActivityTaskFailed": refusals.of_schedule,
    "WorkflowExecutionSignaled": _signalled,
    "WorkflowExecutionCancelRequested": _cancel_requested,
    "MarkerRecorded": _marker_recorded,
    "TimerStarted": _timer_started,
    "TimerFired": _timer_ended,
    "TimerCanceled": _timer_ended,
    "StartTimerFailed": refusals.of_timer,
    "RecordMarkerFailed": refusals.of_marker,
    "CompleteWorkflowExecutionFailed": refusals.of_close,
    "FailWorkflowExecutionFailed": refusals.of_close,
    "CancelWorkflowExecutionFailed": refusals.of_close,
    "ContinueAsNewWorkflowExecutionFailed": refusals.of_rollover,
}
