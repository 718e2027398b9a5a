"""Carry out a decider's decisions, or reject them one by one with events."""

from collections.abc import Callable
from functools import partial

from luigi_swf.local import between_runs
from luigi_swf.local.faults import invalid, unsupported
from luigi_swf.local.ledger import Ledger
from luigi_swf.local.registry import ACTIVITY, WORKFLOW, Rejection
from luigi_swf.local.run import Run
from luigi_swf.local.wire import Json, member_name, pick

# A decision's type and attributes.
Decision = tuple[str, Json]
_Effect = Callable[[Ledger, Run, int, Json], None]

_CLOSING = {f"{how}WorkflowExecution" for how in ("Complete", "Fail", "Cancel", "ContinueAsNew")}


class _Batch:
    def __init__(self, ledger: Ledger, run: Run, completed_id: int) -> None:
        self.ledger = ledger
        self.run = run
        self.completed_id = completed_id
        self.missed_events = run.waiting_decision is not None
        self.wakes_decider = False
        self.effects: list[Callable[[], None]] = []  # on other runs, once the batch is through

    def record(self, event_type: str, attributes: Json) -> int:
        linked = {**attributes, "decisionTaskCompletedEventId": self.completed_id}
        return self.ledger.record(self.run, event_type, linked)

    def initiate(self, decision_type: str, attributes: Json, effect: _Effect) -> None:
        given = {**attributes, "decisionTaskCompletedEventId": self.completed_id}
        if initiated_id := self.ledger.record(self.run, f"{decision_type}Initiated", given):
            self.effects.append(partial(effect, self.ledger, self.run, initiated_id, given))

    def charge(self, decision_type: str, cause: str) -> None:
        if not self.ledger.throttle.allows(decision_type, self.ledger.now):
            raise Rejection(cause)

    def with_defaults(self, kind: str, settings: Json) -> Json:
        return self.ledger.with_defaults(
            self.ledger.registry.domain(self.run.domain), kind, settings
        )


def read_batch(decisions: list[Json]) -> list[Decision]:
    """Refuse a malformed batch whole, before any of it takes effect."""
    batch = []
    for index, decision in enumerate(decisions):
        decision_type = decision["decisionType"]
        if decision_type not in _ACTIONS:
            raise unsupported(f"the decision {decision_type}")
        member = member_name(decision_type, "DecisionAttributes")
        for name in decision:
            if name not in ("decisionType", member):
                raise invalid(f"decisions[{index}].{name} does not belong to {decision_type}")
        if decision_type in _CLOSING:
            if index != len(decisions) - 1:
                raise invalid(f"decisions[{index}] closes the run, so it must be the last")
        elif member not in decision:
            raise invalid(f"decisions[{index}].{member} is required")
        batch.append((decision_type, decision.get(member, {})))
    return batch


def carry_out(ledger: Ledger, run: Run, completed_id: int, decisions: list[Decision]) -> None:
    batch = _Batch(ledger, run, completed_id)
    for decision_type, attributes in decisions:
        if run.close_status:
            break
        try:
            _ACTIONS[decision_type](batch, attributes)
        except Rejection as rejection:
            subject = pick(attributes, "activityType", "activityId", "timerId")
            if "workflowId" in attributes:
                subject = pick(attributes, WORKFLOW, "workflowId", "runId", "control")
                subject["initiatedEventId"] = 0
            batch.record(f"{decision_type}Failed", {**subject, "cause": rejection.cause})
            batch.wakes_decider = True
    for effect in batch.effects:
        effect()
    if batch.wakes_decider:
        ledger.wake(run)


def _schedule_activity(batch: _Batch, attributes: Json) -> None:
    settings = batch.with_defaults(ACTIVITY, attributes)
    if attributes["activityId"] in batch.run.activities_by_id:
        raise Rejection("ACTIVITY_ID_ALREADY_IN_USE")
    if len(batch.run.activities) >= batch.ledger.quotas.open_activities:
        raise Rejection("OPEN_ACTIVITIES_LIMIT_EXCEEDED")
    batch.charge("ScheduleActivityTask", "ACTIVITY_CREATION_RATE_EXCEEDED")
    batch.record("ActivityTaskScheduled", settings)


def _request_cancel_activity(batch: _Batch, attributes: Json) -> None:
    activity = batch.run.activities_by_id.get(attributes["activityId"])
    if not activity:
        raise Rejection("ACTIVITY_ID_UNKNOWN")
    requested_id = batch.record("ActivityTaskCancelRequested", attributes)
    if not activity.started_id:
        canceled = {**activity.event_ids(), "latestCancelRequestedEventId": requested_id}
        batch.ledger.record(batch.run, "ActivityTaskCanceled", canceled)
        batch.wakes_decider = True


def _record_marker(batch: _Batch, attributes: Json) -> None:
    batch.record("MarkerRecorded", attributes)


def _start_timer(batch: _Batch, attributes: Json) -> None:
    if attributes["timerId"] in batch.run.timers:
        raise Rejection("TIMER_ID_ALREADY_IN_USE")
    if len(batch.run.timers) >= batch.ledger.quotas.open_timers:
        raise Rejection("OPEN_TIMERS_LIMIT_EXCEEDED")
    batch.charge("StartTimer", "TIMER_CREATION_RATE_EXCEEDED")
    batch.record("TimerStarted", attributes)


def _cancel_timer(batch: _Batch, attributes: Json) -> None:
    timer = batch.run.timers.get(attributes["timerId"])
    if not timer:
        raise Rejection("TIMER_ID_UNKNOWN")
    batch.record("TimerCanceled", {**attributes, "startedEventId": timer.started_id})


def _start_child(batch: _Batch, attributes: Json) -> None:
    settings = batch.with_defaults(WORKFLOW, attributes)
    between_runs.check_child(batch.ledger, batch.run)
    batch.charge("StartChildWorkflowExecution", "CHILD_CREATION_RATE_EXCEEDED")
    batch.initiate("StartChildWorkflowExecution", settings, between_runs.start_child)


def _signal_external(batch: _Batch, attributes: Json) -> None:
    name = "SignalExternalWorkflowExecution"
    batch.charge(name, "SIGNAL_EXTERNAL_WORKFLOW_EXECUTION_RATE_EXCEEDED")
    batch.initiate(name, attributes, between_runs.signal)


def _request_cancel_external(batch: _Batch, attributes: Json) -> None:
    name = "RequestCancelExternalWorkflowExecution"
    batch.charge(name, "REQUEST_CANCEL_EXTERNAL_WORKFLOW_EXECUTION_RATE_EXCEEDED")
    batch.initiate(name, attributes, between_runs.request_cancel)


def _close(event_type: str, batch: _Batch, attributes: Json) -> None:
    if batch.missed_events:
        raise Rejection("UNHANDLED_DECISION")
    batch.record(event_type, attributes)


def _continue_as_new(batch: _Batch, attributes: Json) -> None:
    if batch.missed_events:
        raise Rejection("UNHANDLED_DECISION")
    run, given = batch.run, dict(attributes)
    old_type = run.settings[WORKFLOW]
    if batch.ledger.quirks.is_strict and "workflowTypeVersion" not in given:
        raise Rejection("WORKFLOW_TYPE_DOES_NOT_EXIST")
    given[WORKFLOW] = {**old_type, "version": given.pop("workflowTypeVersion", old_type["version"])}
    settings = batch.with_defaults(WORKFLOW, given)
    batch.charge(
        "ContinueAsNewWorkflowExecution", "CONTINUE_AS_NEW_WORKFLOW_EXECUTION_RATE_EXCEEDED"
    )
    run_id = batch.ledger.new_run_id()
    batch.record("WorkflowExecutionContinuedAsNew", {**settings, "newExecutionRunId": run_id})
    settings |= pick(run.settings, "parentWorkflowExecution", "parentInitiatedEventId")
    batch.ledger.start(
        run.domain, run.workflow_id, run_id, {**settings, "continuedExecutionRunId": run.run_id}
    )


_ACTIONS: dict[str, Callable[[_Batch, Json], None]] = {
    "ScheduleActivityTask": _schedule_activity,
    "RequestCancelActivityTask": _request_cancel_activity,
    "RecordMarker": _record_marker,
    "StartTimer": _start_timer,
    "CancelTimer": _cancel_timer,
    "StartChildWorkflowExecution": _start_child,
    "SignalExternalWorkflowExecution": _signal_external,
    "RequestCancelExternalWorkflowExecution": _request_cancel_external,
    "CompleteWorkflowExecution": partial(_close, "WorkflowExecutionCompleted"),
    "FailWorkflowExecution": partial(_close, "WorkflowExecutionFailed"),
    "CancelWorkflowExecution": partial(_close, "WorkflowExecutionCanceled"),
    "ContinueAsNewWorkflowExecution": _continue_as_new,
}
