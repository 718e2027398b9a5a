"""Start, signal, cancel and terminate runs."""

from luigi_swf.local.faults import Fault, over_limit, unknown
from luigi_swf.local.ledger import Ledger
from luigi_swf.local.registry import WORKFLOW, Rejection, describe_reference
from luigi_swf.local.run import Run
from luigi_swf.local.wire import Json, pick


def start(ledger: Ledger, request: Json) -> Json:
    domain, workflow_id = request.pop("domain"), request.pop("workflowId")
    try:
        settings = ledger.with_defaults(ledger.registry.active_domain(domain), WORKFLOW, request)
    except Rejection as rejection:
        raise _start_fault(rejection.cause, request[WORKFLOW]) from None
    if ledger.open_run(domain, workflow_id):
        raise Fault("WorkflowExecutionAlreadyStartedFault", f"{workflow_id} is already open")
    if len(ledger.open_runs(domain)) >= ledger.quotas.open_runs_per_domain:
        raise over_limit(f"the domain already has {ledger.quotas.open_runs_per_domain} open runs")
    run_id = ledger.new_run_id()
    ledger.start(domain, workflow_id, run_id, settings)
    return {"runId": run_id}


def signal(ledger: Ledger, request: Json) -> None:
    run = _open_run(ledger, request)
    ledger.throttle.charge_run("SignalWorkflowExecution", run.run_id, ledger.now)
    attributes = {**pick(request, "signalName", "input"), "externalInitiatedEventId": 0}
    ledger.record_and_wake(run, "WorkflowExecutionSignaled", attributes)


def request_cancel(ledger: Ledger, request: Json) -> None:
    run = _open_run(ledger, request)
    ledger.throttle.charge_run("RequestCancelWorkflowExecution", run.run_id, ledger.now)
    ledger.record_and_wake(run, "WorkflowExecutionCancelRequested", {"externalInitiatedEventId": 0})


def terminate(ledger: Ledger, request: Json) -> None:
    run = _open_run(ledger, request)
    attributes = {
        **pick(run.settings, "childPolicy"),
        **pick(request, "reason", "details", "childPolicy"),
        "cause": "OPERATOR_INITIATED",
    }
    ledger.record(run, "WorkflowExecutionTerminated", attributes)


def _start_fault(cause: str, workflow_type: Json) -> Fault:
    described = describe_reference(WORKFLOW, workflow_type)
    if cause == "WORKFLOW_TYPE_DOES_NOT_EXIST":
        return unknown(f"type: {described}")
    if cause == "WORKFLOW_TYPE_DEPRECATED":
        return Fault("TypeDeprecatedFault", described)
    return Fault("DefaultUndefinedFault", f"{cause} for {described}")


def _open_run(ledger: Ledger, request: Json) -> Run:
    ledger.registry.domain(request["domain"])
    workflow_id, run_id = request["workflowId"], request.get("runId")
    run = ledger.open_run(request["domain"], workflow_id)
    if run_id and (not run or run.run_id != run_id):
        raise unknown(f"execution: WorkflowExecution=[workflowId={workflow_id}, runId={run_id}]")
    if not run:
        raise unknown(f"execution, workflowId = {workflow_id}")
    return run
