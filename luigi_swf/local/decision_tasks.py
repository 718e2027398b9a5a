"""The calls that deciders make."""

from luigi_swf.local import decisions
from luigi_swf.local.faults import invalid, unknown
from luigi_swf.local.ledger import Ledger, task_token
from luigi_swf.local.paging import Pager
from luigi_swf.local.run import Run
from luigi_swf.local.visibility import read_page
from luigi_swf.local.wire import Json, pick


def poll(ledger: Ledger, request: Json) -> Json:
    domain = request["domain"]
    ledger.registry.domain(domain)
    pager = Pager("PollForDecisionTask", request, ledger.now)
    if pager.place:
        return _page(ledger, pager, domain, *pager.place)
    list_key = (domain, request["taskList"]["name"])
    while task := ledger.board.decisions.first(list_key, ledger.quirks.strikes()):
        run = task.run
        attributes = {**pick(request, "identity"), "scheduledEventId": task.scheduled_id}
        if ledger.record(run, "DecisionTaskStarted", attributes):
            skip_seen = request.get("startAtPreviousStartedEvent") and run.previous_started_id
            header = {
                "taskToken": task_token("decision", run.run_id, task.scheduled_id),
                "startedEventId": task.started_id,
                "previousStartedEventId": run.previous_started_id,
                "workflowExecution": run.execution(),
            }
            return _page(ledger, pager, domain, header, skip_seen or 1, task.started_id)
    return {"taskToken": "", "startedEventId": 0, "previousStartedEventId": 0}


def _page(
    ledger: Ledger, pager: Pager, domain: str, header: Json, first_id: int, last_id: int
) -> Json:
    run = ledger.find(domain, header["workflowExecution"])
    events, remaining = read_page(ledger, pager, run, first_id, last_id)
    described = run.settings if isinstance(run, Run) else run.detail["executionInfo"]
    reply = {**header, "workflowType": described["workflowType"], "events": events}
    if remaining:
        reply["nextPageToken"] = pager.token([header, *remaining])
    return reply


def complete(ledger: Ledger, request: Json) -> None:
    batch = decisions.read_batch(request.get("decisions", []))
    if "taskListScheduleToStartTimeout" in request and "taskList" not in request:
        raise invalid("taskListScheduleToStartTimeout needs a taskList")
    run, scheduled_id = ledger.read_task_token("decision", request["taskToken"])
    task = run.started_decision
    if not task or task.scheduled_id != scheduled_id:
        raise unknown(f"decision task, scheduledEventId = {scheduled_id}")
    attributes = {
        **pick(request, "executionContext", "taskList", "taskListScheduleToStartTimeout"),
        **task.event_ids(),
    }
    completed_id = ledger.record(run, "DecisionTaskCompleted", attributes)
    decisions.carry_out(ledger, run, completed_id, batch)


def count_pending(ledger: Ledger, request: Json) -> Json:
    ledger.registry.domain(request["domain"])
    count = ledger.board.decisions.count((request["domain"], request["taskList"]["name"]))
    return {"count": count, "truncated": False}
