"""The calls that workers make."""

from luigi_swf.local.faults import invalid, unknown
from luigi_swf.local.ledger import Ledger, task_token
from luigi_swf.local.run import ActivityTask
from luigi_swf.local.wire import Json, pick


def poll(ledger: Ledger, request: Json) -> Json:
    ledger.registry.domain(request["domain"])
    list_key = (request["domain"], request["taskList"]["name"])
    while activity := ledger.board.activities.first(list_key, ledger.quirks.strikes()):
        run = activity.run
        attributes = {**pick(request, "identity"), "scheduledEventId": activity.scheduled_id}
        if ledger.record(run, "ActivityTaskStarted", attributes):
            return {
                "taskToken": task_token("activity", run.run_id, activity.scheduled_id),
                "startedEventId": activity.started_id,
                "workflowExecution": run.execution(),
                **pick(activity.attributes, "activityId", "activityType", "input"),
            }
    return {"taskToken": "", "startedEventId": 0}


def heartbeat(ledger: Ledger, request: Json) -> Json:
    activity = _running(ledger, request)
    ledger.throttle.charge_run("RecordActivityTaskHeartbeat", activity.run.run_id, ledger.now)
    ledger.record_heartbeat(activity, request.get("details"))
    return {"cancelRequested": bool(activity.cancel_requested_id)}


def complete(ledger: Ledger, request: Json) -> None:
    activity = _running(ledger, request)
    attributes = {**pick(request, "result"), **activity.event_ids()}
    ledger.record_and_wake(activity.run, "ActivityTaskCompleted", attributes)


def fail(ledger: Ledger, request: Json) -> None:
    activity = _running(ledger, request)
    attributes = {**pick(request, "reason", "details"), **activity.event_ids()}
    ledger.record_and_wake(activity.run, "ActivityTaskFailed", attributes)


def cancel(ledger: Ledger, request: Json) -> None:
    activity = _running(ledger, request)
    if ledger.quirks.is_strict and not activity.cancel_requested_id:
        raise invalid("nobody has requested that this activity be cancelled")
    attributes = {
        **pick(request, "details"),
        **activity.event_ids(),
        "latestCancelRequestedEventId": activity.cancel_requested_id,
    }
    ledger.record_and_wake(activity.run, "ActivityTaskCanceled", attributes)


def count_pending(ledger: Ledger, request: Json) -> Json:
    ledger.registry.domain(request["domain"])
    count = ledger.board.activities.count((request["domain"], request["taskList"]["name"]))
    return {"count": count, "truncated": False}


def _running(ledger: Ledger, request: Json) -> ActivityTask:
    run, scheduled_id = ledger.read_task_token("activity", request["taskToken"])
    activity = run.activities.get(scheduled_id)
    if not activity or not activity.started_id:
        raise unknown(f"activity, scheduledEventId = {scheduled_id}")
    return activity
