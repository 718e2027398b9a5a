"""Ask for every action that a role needs, so that all the missing ones are named at once."""

import json
import threading
from importlib.resources import files

from luigi_swf._doctor.bare_run import TYPE, BareRun
from luigi_swf._doctor.meter import Meter
from luigi_swf._swf import aws
from luigi_swf._swf.events import decision

_POLL_SECONDS = 1
_CLOSES = ("Complete", "Fail", "Cancel", "ContinueAsNew")


def try_calls(swf: Meter, domain: str, name: str) -> list[str]:
    """Make each call about something that does not exist, and return those that got no answer."""
    unanswered = []
    absent = BareRun(swf, domain, f"{name}.absent")
    absent.run_id = "none"
    token = {"taskToken": "none"}
    calls = {
        "signal_workflow_execution": {**absent.where, "signalName": "none"},
        "request_cancel_workflow_execution": absent.where,
        "terminate_workflow_execution": absent.where,
        "describe_workflow_execution": absent.execution,
        "get_workflow_execution_history": absent.execution,
        "list_open_workflow_executions": absent.listing,
        "list_closed_workflow_executions": absent.listing,
        "record_activity_task_heartbeat": token,
        "respond_activity_task_completed": token,
        "respond_activity_task_failed": token,
        "respond_activity_task_canceled": token,
        "respond_decision_task_completed": token,
    }

    def call(operation: str, request: dict[str, object]) -> None:
        try:
            getattr(swf, operation)(**request)
        except aws.AWS_ERRORS as error:
            if aws.may_pass(error):
                unanswered.append(f"swf:{operation.title().replace('_', '')}")

    # A poll that is allowed takes a minute, so it is left behind.
    polls = [
        threading.Thread(target=call, args=(f"poll_for_{kind}_task", absent.list), daemon=True)
        for kind in ("activity", "decision")
    ]
    for thread in polls:
        thread.start()
    for operation, request in calls.items():
        call(operation, request)
    for thread in polls:
        thread.join(_POLL_SECONDS / 2)
    return sorted(unanswered)


def try_decisions(swf: Meter, domain: str, name: str) -> None:
    """SWF checks each decision as an action of its own, and tells of a denial with an event."""
    run = BareRun(swf, domain, f"{name}.decisions")
    run.start()
    run.poll()
    batch = [
        run.activity("queued"),
        decision("RequestCancelActivityTask", activityId="queued"),
        decision("StartTimer", timerId="long", startToFireTimeout="60"),
        decision("CancelTimer", timerId="long"),
        decision("RecordMarker", markerName="doctor"),
        # The id is taken, so if this is allowed it fails for that reason.
        decision(
            "StartChildWorkflowExecution", workflowId=run.name, workflowType=TYPE, **run.settings
        ),
    ]
    _decide_what_is_allowed(run, batch)
    run.wake()
    run.poll()
    for how in _CLOSES:
        run = BareRun(swf, domain, f"{name}.{how.lower()}")
        run.start()
        run.poll()
        again = {**run.settings, "workflowTypeVersion": TYPE["version"]}
        close = decision(f"{how}WorkflowExecution", **(again if how == "ContinueAsNew" else {}))
        _decide_what_is_allowed(run, [close])
        try:  # Only a run that is still open takes a signal.
            swf.signal_workflow_execution(**run.where, runId=run.run_id, signalName="wake")
        except aws.AWS_ERRORS as error:
            if not aws.is_unknown(error):
                raise
        else:
            run.poll()


def roles_that_need(action: str) -> list[str]:
    policies = files("luigi_swf") / "examples/daemons/iam"
    return sorted(
        policy.name.removesuffix(".json")
        for policy in policies.iterdir()
        if any(action in each["Action"] for each in json.loads(policy.read_text())["Statement"])
    )


def _decide_what_is_allowed(run: BareRun, batch: list[dict[str, object]]) -> None:
    while True:
        try:
            run.decide(*batch)
            return
        except aws.AWS_ERRORS:
            allowed = [each for each in batch if each["decisionType"] not in run.swf.denied]
            if allowed == batch:
                raise
            batch = allowed
