"""Fire timers and timeouts."""

from luigi_swf.local.ledger import Ledger
from luigi_swf.local.run import ActivityTask, DecisionTask, Run, Timer
from luigi_swf.local.wire import pick


def fire_due(ledger: Ledger) -> None:
    """Fire in deadline order. Each event takes its subject off the board."""
    while (head := ledger.board.deadlines.first()) and head[0][0] <= ledger.now:
        match head[1]:
            case Timer() as timer:
                attributes = {"timerId": timer.timer_id, "startedEventId": timer.started_id}
                ledger.record_and_wake(timer.run, "TimerFired", attributes)
            case ActivityTask() as activity:
                _time_out_activity(ledger, activity)
            case DecisionTask() as task:
                _time_out_decision(ledger, task)
            case Run() as run:
                attributes = {"timeoutType": "START_TO_CLOSE", **pick(run.settings, "childPolicy")}
                ledger.record(run, "WorkflowExecutionTimedOut", attributes)


def _time_out_activity(ledger: Ledger, activity: ActivityTask) -> None:
    attributes = {"timeoutType": activity.next_timeout()[1], **activity.event_ids()}
    if activity.heartbeat_details is not None:
        attributes["details"] = activity.heartbeat_details
    ledger.record_and_wake(activity.run, "ActivityTaskTimedOut", attributes)


def _time_out_decision(ledger: Ledger, task: DecisionTask) -> None:
    timeout_type = "START_TO_CLOSE" if task.started_id else "SCHEDULE_TO_START"
    attributes = {"timeoutType": timeout_type, **task.event_ids()}
    ledger.record_and_wake(task.run, "DecisionTaskTimedOut", attributes)
