"""What one run does to another: child workflows, and signals and cancel requests as decisions.

SWF first records that a decision was initiated. The effect follows after the whole batch.
"""

from luigi_swf.local.ledger import Ledger
from luigi_swf.local.registry import WORKFLOW, Rejection
from luigi_swf.local.run import Run
from luigi_swf.local.wire import Json, pick

_DECISION = "decisionTaskCompletedEventId"


def check_child(ledger: Ledger, parent: Run) -> None:
    if len(parent.children) >= ledger.quotas.open_children:
        raise Rejection("OPEN_CHILDREN_LIMIT_EXCEEDED")
    if len(ledger.open_runs(parent.domain)) >= ledger.quotas.open_runs_per_domain:
        raise Rejection("OPEN_WORKFLOWS_LIMIT_EXCEEDED")


def start_child(ledger: Ledger, parent: Run, initiated_id: int, given: Json) -> None:
    workflow_id, link = given["workflowId"], {"initiatedEventId": initiated_id}
    if ledger.open_run(parent.domain, workflow_id):
        failure = {**pick(given, WORKFLOW, "workflowId", "control", _DECISION), **link}
        failure["cause"] = "WORKFLOW_ALREADY_RUNNING"
        ledger.record_and_wake(parent, "StartChildWorkflowExecutionFailed", failure)
        return
    settings = {k: v for k, v in given.items() if k not in ("workflowId", "control", _DECISION)}
    settings |= {
        "parentWorkflowExecution": parent.execution(),
        "parentInitiatedEventId": initiated_id,
    }
    run_id = ledger.new_run_id()
    ledger.start(parent.domain, workflow_id, run_id, settings)
    child = {
        "workflowExecution": {"workflowId": workflow_id, "runId": run_id},
        **pick(given, WORKFLOW),
    }
    ledger.record_and_wake(parent, "ChildWorkflowExecutionStarted", {**child, **link})


def signal(ledger: Ledger, sender: Run, initiated_id: int, given: Json) -> None:
    _reach(ledger, sender, initiated_id, given, "Signal", "WorkflowExecutionSignaled")


def request_cancel(ledger: Ledger, sender: Run, initiated_id: int, given: Json) -> None:
    _reach(ledger, sender, initiated_id, given, "RequestCancel", "WorkflowExecutionCancelRequested")


def _reach(
    ledger: Ledger, sender: Run, initiated_id: int, given: Json, verb: str, event_type: str
) -> None:
    target = ledger.open_run(sender.domain, given["workflowId"])
    link = {"initiatedEventId": initiated_id}
    if target is None or (given.get("runId") or target.run_id) != target.run_id:
        failure = {**pick(given, "workflowId", "runId", "control", _DECISION), **link}
        failure["cause"] = "UNKNOWN_EXTERNAL_WORKFLOW_EXECUTION"
        ledger.record_and_wake(sender, f"{verb}ExternalWorkflowExecutionFailed", failure)
        return
    origin = {
        "externalWorkflowExecution": sender.execution(),
        "externalInitiatedEventId": initiated_id,
    }
    ledger.record_and_wake(target, event_type, {**pick(given, "signalName", "input"), **origin})
    ledger.record_and_wake(
        sender, f"External{event_type}", {"workflowExecution": target.execution(), **link}
    )
