"""Fold history events into a workflow's state. No clock, file or config is read here.

Events that arrive while a decider is at work stand in the history before the events of its
decisions, which did not know of them. They are held back and applied after those, so that
every decision meets the very state in which it was made.
"""

from collections.abc import Callable, Iterable

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.pieces import Parcels
from luigi_swf._protocol.results import Failure
from luigi_swf._state.execution import (
    checkpoint,
    late_and_stalled,
    moving,
    notices,
    refusals,
    signals,
    stalls,
)
from luigi_swf._state.execution.activities import activity_events, carrying
from luigi_swf._state.execution.graph.task_states import GOOD, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.parts.run import ENDINGS, Ending
from luigi_swf._state.execution.sharing import conversation, staleness
from luigi_swf._state.execution.tasks import attempts, outside_jobs
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf.events import Event

_TO_RUN = (State.READY, State.BACKOFF, State.AWAITING_DATA)


def replay(run_id: str, events: Iterable[Event], journal: list[Activity] | None = None) -> Workflow:
    stream = iter(events)
    workflow = Workflow(run_id, next(stream), journal)
    fold(workflow, stream)
    return workflow


def fold(workflow: Workflow, events: Iterable[Event]) -> None:
    """Apply events in order. Those that the state has seen are skipped."""
    for event in events:
        if event.id <= workflow.run.last_event_id or workflow.run.ending:
            continue
        workflow.run.count(event)
        workflow.now = max(workflow.now, event.time)
        if event.type in ENDINGS:
            catch_up(workflow)
            workflow.run.close(event)
        elif event.type == "DecisionTaskStarted":
            catch_up(workflow)
            _before_decision(workflow)
            workflow.run.deciding = True
        elif event.type in ("DecisionTaskCompleted", "DecisionTaskTimedOut"):
            workflow.run.deciding = False
            if event.type == "DecisionTaskCompleted" and not workflow.chain.restoring:
                conversation.mark_sent(workflow)
        elif event.type not in _HANDLERS:
            continue
        elif workflow.run.deciding:
            workflow.run.held_back.append(event)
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
    for event in workflow.run.take_held_back():
        _HANDLERS[event.type](workflow, event)


def _before_decision(workflow: Workflow) -> None:
    """End the graces and backoffs that are due, and give a verdict if no work is left."""
    if workflow.chain.restoring:
        return
    course, activities = workflow.course, workflow.activities
    carrying.give_up_overdue(workflow)
    for key, due in list(activities.timed_out.items()):
        # Without timers the workflow is failing, so nothing will start beside the attempt.
        if due <= workflow.now or workflow.refusals.timers_forbidden:
            activity_events.apply_timeout(workflow, key)
    has_no_surveys = workflow.stopping or workflow.release.moving_because
    for swf_id in list(activities.lost_groups) if has_no_surveys else ():
        activity_events.end_survey(workflow, swf_id, None)
    has_finished = workflow.graph.root.state in GOOD and not activities.are_at_work
    is_ending = has_finished or course.verdict or course.is_aborted
    if workflow.now >= workflow.deadline and not is_ending:
        course.time_out()
        notices.of_deadline(workflow)
    outside_jobs.stop_if_due(workflow)
    moving.move_if_due(workflow)
    graph = workflow.graph
    graph.end_timers(workflow.now)
    if workflow.context.awaited and workflow.now >= workflow.launch_deadline:
        course.fail("Part of the workflow's large input never arrived: launch it again")
    conversation.before_verdict(workflow)
    stalls.free_stalled_holds(workflow)
    waiting = graph.unplanned or any(graph.counts[state] for state in _TO_RUN)
    if workflow.launch.is_preview:
        waiting = bool(graph.unplanned)
    if activities.are_at_work or course.is_overdue or (waiting and not workflow.stopping):
        course.go_on()
    elif course.verdict is None or _was_rescued(workflow):
        is_good = graph.root.state in GOOD or workflow.launch.is_preview
        if verdict := course.conclude(is_good, workflow.now, workflow.settings.retry_window):
            notices.of_workflow(workflow, verdict)
        if dropped := list(staleness.dropped(workflow)):
            more = f" and {len(dropped) - 1:,} more" * bool(dropped[1:])
            workflow.notes.add(
                f"Not redone, since nothing asks for them any more: {dropped[0]}{more}"
            )
    conversation.after_verdict(workflow)
    late_and_stalled.check(workflow)


def _was_rescued(workflow: Workflow) -> bool:
    root_is_good = workflow.graph.root.state in GOOD
    return workflow.course.verdict is Ending.FAILED and root_is_good and not workflow.course.fatal


def _signalled(workflow: Workflow, event: Event) -> None:
    if workflow.chain.restoring:
        workflow.chain.early_signals.append(event)
    else:
        signals.apply(workflow, event)


def _cancel_requested(workflow: Workflow, event: Event) -> None:
    workflow.course.cancel()


def _marker_recorded(workflow: Workflow, event: Event) -> None:
    name, details = event.attributes["markerName"], event.attributes.get("details", "")
    workflow.refusals.strikes.pop(refusals.MARKER, None)
    if name == names.IGNORED_MARKER:
        workflow.notes.forget_ignored(payload.decode(details)["count"])
    elif name == names.UNRUNNABLE_MARKER:
        for index, reason in payload.decode(details)["tasks"]:
            node = workflow.graph.nodes[int(index)]
            node.planning.broken |= node.state is State.UNPLANNED
            attempts.fail(workflow, node, Failure(reason, final=True), None)
    elif name == names.UNSENT_MARKER:
        (notice,) = workflow.outbox.take(details, 1)
        workflow.notes.add(
            f"Notification: the one for {notice.task} does not fit SWF's input limit"
        )
    elif name == names.OTHER_WORKERS_MARKER:
        look = payload.decode(details)
        by_list = workflow.release.lacking if look["has_other_code"] else workflow.unable
        if tried := by_list.get(look["task_list"]):
            tried.note_look(look["has_found_others"])
    elif name == names.REFUSED_MARKER:
        workflow.course.fail(details)
    elif name == names.REPLAN_MARKER:
        if workflow.chain.continued and workflow.chain.continued.has_attempts:
            workflow.course.fail(
                "Tasks were running in the earlier run, which SWF no longer keeps, so their "
                "outputs may be half written: let the domain keep runs for at least a day"
            )
        else:
            workflow.notes.add("The earlier run could not be read, so the rest was planned afresh")
        _restored(workflow)
    elif name == names.CHECKPOINT_MARKER:
        whole = workflow.parcels.whole(workflow.parcels.add(details))
        if whole is not None:
            checkpoint.restore(workflow, whole)
            _restored(workflow)


def _restored(workflow: Workflow) -> None:
    workflow.parcels = Parcels()
    for event in workflow.chain.stop_restoring():
        signals.apply(workflow, event)


def _note_cancel_request(workflow: Workflow, event: Event) -> None:
    workflow.activities.note_cancel_request(event.attributes["activityId"], workflow.starts_nothing)


def _activity_cancel_refused(workflow: Workflow, event: Event) -> None:
    """The activity has just closed, or we may not cancel. Either way, asking again is useless."""
    _note_cancel_request(workflow, event)
    if event.attributes["cause"] != "ACTIVITY_ID_UNKNOWN":
        workflow.notes.add(refusals.explain(event, "to cancel an activity"))


def _timer_started(workflow: Workflow, event: Event) -> None:
    workflow.run.start_timer(event)
    workflow.refusals.timer_refusals = 0


def _timer_ended(workflow: Workflow, event: Event) -> None:
    workflow.now = max(workflow.now, workflow.run.end_timer(event))


_HANDLERS: dict[str, Callable[[Workflow, Event], None]] = {
    "ActivityTaskScheduled": activity_events.scheduled,
    "ActivityTaskStarted": activity_events.started,
    "ActivityTaskCompleted": activity_events.completed,
    "ActivityTaskFailed": activity_events.failed,
    "ActivityTaskCanceled": activity_events.cancelled,
    "ActivityTaskTimedOut": activity_events.timed_out,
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
