"""What a refused decision means.

Each is tried again after a pause. If the cause needs a fix, the sixth refusal fails the workflow,
unless the workflow can do without that decision or was only trying to close.
"""

from luigi_swf._protocol import names
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf.events import Event

CLOSE = ":close"
ROLLOVER = ":rollover"
MARKER = ":marker"
_TRANSIENT_CAUSES = ("RATE_EXCEEDED", "LIMIT_EXCEEDED")


def of_schedule(workflow: Workflow, event: Event) -> None:
    attributes, pacing = event.attributes, workflow.refusals
    if _is_temporary(workflow, event):
        pacing.throttled(attributes["decisionTaskCompletedEventId"], event.time)
        return
    type_name = attributes["activityType"]["name"]
    if attributes["cause"] == "ACTIVITY_TYPE_DOES_NOT_EXIST":
        pacing.missing_types.add(type_name)
    if _gives_up(workflow, event, type_name):
        message = explain(event, f"to schedule the activity type {type_name}")
        if type_name == names.NOTIFY_TYPE:
            _drop_notices(workflow, message)
        else:
            _fail(workflow, message)


def of_timer(workflow: Workflow, event: Event) -> None:
    pacing = workflow.refusals
    pacing.timer_refusals += 1
    if not _is_temporary(workflow, event):
        pacing.forbid_timers()
        _fail(workflow, explain(event, "to start a timer"))


def of_marker(workflow: Workflow, event: Event) -> None:
    name, message = event.attributes.get("markerName"), explain(event, "to record a marker")
    if name == names.IGNORED_MARKER:
        workflow.notes.forget_ignored()
    elif _gives_up(workflow, event, MARKER):
        if name == names.UNSENT_MARKER:
            _drop_notices(workflow, message)
        else:
            _fail(workflow, message)


def of_rollover(workflow: Workflow, event: Event) -> None:
    if event.attributes["cause"] != "UNHANDLED_DECISION" and _gives_up(workflow, event, ROLLOVER):
        workflow.refusals.rollover_forbidden = True
        _fail(workflow, explain(event, "to continue the workflow as a new run"))


def of_close(workflow: Workflow, event: Event) -> None:
    """Keep trying to close, rather than fail: the result may have been mailed already."""
    if event.attributes["cause"] == "UNHANDLED_DECISION":
        return
    decision_id = event.attributes["decisionTaskCompletedEventId"]
    workflow.refusals.strike(CLOSE, decision_id, event.time, is_temporary=False)
    if workflow.refusals.strikes[CLOSE] == 1:
        workflow.notes.add(explain(event, event.type.removesuffix("Failed")))


def explain(event: Event, what: str) -> str:
    cause = event.attributes["cause"]
    hint = " (check the decider's IAM policy)" if cause == "OPERATION_NOT_PERMITTED" else ""
    return f"SWF refused {what}: {cause}{hint}"


def _is_temporary(workflow: Workflow, event: Event) -> bool:
    """Tell whether the cause will pass, and we may start a timer to wait for that."""
    cause: str = event.attributes["cause"]
    return cause.endswith(_TRANSIENT_CAUSES) and not workflow.refusals.timers_forbidden


def _gives_up(workflow: Workflow, event: Event, subject: str) -> bool:
    pacing, is_temporary = workflow.refusals, _is_temporary(workflow, event)
    pacing.strike(
        subject, event.attributes["decisionTaskCompletedEventId"], event.time, is_temporary
    )
    if is_temporary or not pacing.is_out(subject):
        return False
    pacing.paused_until = 0
    return True


def _fail(workflow: Workflow, message: str) -> None:
    workflow.course.fail(message)
    workflow.refusals.is_fatal = True
    workflow.chain.stop_restoring()  # Copying the checkpoint takes both markers and timers.


def _drop_notices(workflow: Workflow, message: str) -> None:
    for name, channel in workflow.outbox.channels.items():
        if channel.notices and not workflow.activities.by_channel[name]:
            workflow.notes.add(f"Notification: {len(channel.notices)} given up: {message}")
            workflow.outbox.finish(name, len(channel.notices), workflow.now)
