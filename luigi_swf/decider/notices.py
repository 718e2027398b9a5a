"""When a notification is due, and what becomes of one that does not get through."""

from luigi_swf._protocol.job import Notice
from luigi_swf._protocol.results import Failure
from luigi_swf._text import cut, cut_middle
from luigi_swf.decider.node import Node
from luigi_swf.decider.state import Activity, Ending, Workflow
from luigi_swf.decider.task_states import State

_TRACEBACK_CHARS = 8_000
_TRIES = 4
_WORKFLOW_EVENTS = {
    Ending.COMPLETED: "success",
    Ending.FAILED: "failure",
    Ending.CANCELLED: "cancel",
}


def of_task(
    workflow: Workflow,
    event: str,
    node: Node,
    activity: Activity | None,
    failure: Failure | None = None,
) -> None:
    if event not in node.options.notify and f"task-{event}" not in workflow.settings.notify:
        return
    notice = _about(node, event)
    notice.for_task = event in node.options.notify
    if failure:
        notice.exception, notice.missing_data = failure.summary, failure.missing_data
        notice.traceback = cut_middle(failure.traceback, _TRACEBACK_CHARS)
    if activity and activity.started_at is not None and activity.ended_at is not None:
        notice.host, notice.log = activity.host or activity.worker, activity.log
        notice.duration = round(activity.ended_at - activity.started_at, 3)
    workflow.outbox.add(workflow.graph.list_of(node), notice)


def of_workflow(workflow: Workflow, verdict: Ending) -> None:
    event, root = _WORKFLOW_EVENTS[verdict], workflow.graph.root
    if event not in workflow.settings.notify:
        return
    notice = _about(root, event)
    notice.of_workflow = True
    notice.duration = round(workflow.now - workflow.started_at, 3)
    if verdict is Ending.FAILED:
        notice.exception = cut(failure_reason(workflow), 1_000)
        first = next((n.failure for n in workflow.graph.in_state(State.FAILED) if n.failure), None)
        notice.traceback = (first.traceback or first.reason) if first else ""
    workflow.outbox.add(workflow.graph.list_of(root), notice)


def _about(node: Node, event: str) -> Notice:
    notice = Notice(event, node.id, node.options.family, node.params)
    notice.attempt, notice.max_attempts = node.attempts, node.max_attempts
    return notice


def failure_reason(workflow: Workflow) -> str:
    return workflow.fatal or f"Task(s) failed: {', '.join(workflow.failed_ids())}"


def sent(workflow: Workflow, activity: Activity, problems: list[str]) -> None:
    for problem in problems:
        workflow.note(f"Notification: {problem}")
    workflow.outbox.finish(activity.channel, activity.notice_count, workflow.now)


def undelivered(workflow: Workflow, activity: Activity, reason: str) -> None:
    channel = workflow.outbox.channels[activity.channel]
    channel.misses += 1
    channel.strikes += 1
    if channel.strikes >= _TRIES:
        sent(workflow, activity, [f"{activity.notice_count} given up: {reason}"])


def not_taken(workflow: Workflow, activity: Activity) -> None:
    """No worker took a notification. We give up on it only if all other work is over."""
    channel = workflow.outbox.channels[activity.channel]
    channel.misses += 1
    if workflow.verdict and not activity.cancel_requested:
        channel.strikes += _TRIES // 2
        if channel.strikes >= _TRIES:
            count, reason = len(channel.notices), f"no worker polls {activity.task_list}"
            workflow.note(f"Notification: {count} given up: {reason}")
            workflow.outbox.finish(activity.channel, count, workflow.now)
