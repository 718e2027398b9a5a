"""When a notification is due, and what becomes of one that does not get through."""

from luigi_swf._protocol import names
from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.job import Notice
from luigi_swf._protocol.limits import YEAR_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.results import Failure
from luigi_swf._state.execution.graph.node import Node, refs_for_job, waiting_text
from luigi_swf._state.execution.graph.task_states import AWAITING, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.parts.outbox import Channel
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._text import cut, cut_middle, duration

_TRACEBACK_CHARS = 8_000
_TRIES = 4
_WAITS_TOLD = 10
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
    notice = _about(workflow, node, event)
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
    notice = _about_workflow(workflow, event)
    if verdict is Ending.FAILED:
        notice.exception = cut(failure_reason(workflow), 1_000)
        failed = [node for node in workflow.graph.in_state(State.FAILED) if node.tries.failure]
        first = min(failed, key=lambda node: node.output.outcome_at, default=None)
        if first and (failure := first.tries.failure):
            notice.traceback = failure.traceback or failure.reason
            notice.culprit, notice.log, notice.host = first.id, failure.log, failure.host
            error = cut(f"{first.id}: {failure.summary}", 500)
            notice.exception = workflow.course.fatal or f"{error}\n{cut(notice.exception, 400)}"
    workflow.outbox.add(workflow.graph.list_of(root), notice)


def of_deadline(workflow: Workflow) -> None:
    """Tell of a passed deadline, on the alert list: overdue tasks may fill the workers' slots."""
    if "failure" in workflow.settings.notify:
        text = f"Timed out. {timeout_reason(workflow)}. {what_is_left(workflow)}"
        for node in workflow.graph.in_state(State.FAILED)[:_WAITS_TOLD]:
            failure = node.tries.failure
            text += cut(f"\n{node.id} failed: {failure and failure.summary}", 500)
        if workflow.activities.outside_jobs:
            text += "\nIts outside jobs are now being cancelled. Its status names any that run on."
        _alert(workflow, "failure", text)


def timeout_reason(workflow: Workflow) -> str:
    limit = duration(workflow.launch.timeout or YEAR_SECONDS)
    return f"It has passed swf_wf_start_to_close_timeout ({limit})"


def what_is_left(workflow: Workflow) -> str:
    """Count the tasks by state, and name the first that are awaited."""
    counts = ", ".join(f"{count:,} {state}" for state, count in workflow.counts().items())
    awaiting = workflow.graph.in_state(*AWAITING)
    lines = [f"{node.id} {waiting_text(node)}." for node in awaiting[:_WAITS_TOLD]]
    more = len(awaiting) - len(lines)
    return "\n".join([f"Its tasks: {counts}.", *lines, *[f"and {more:,} more wait"] * bool(more)])


def of_delay(workflow: Workflow, event: str, text: str) -> None:
    _alert(workflow, event, text)
    workflow.notes.add(text)


def _alert(workflow: Workflow, event: str, text: str) -> None:
    notice = _about_workflow(workflow, event)
    notice.exception = text
    workflow.outbox.add(names.alert_list(workflow.launch.only_list), notice)


def for_job(workflow: Workflow, notices: list[Notice]) -> Json:
    """Return the fields of a notify job that hold its notices."""
    askers = (workflow.graph.by_id[notice.task] for notice in notices if notice.for_task)
    nodes = list(dict.fromkeys([workflow.graph.root, *askers]))
    return {
        "tasks": [node.id for node in nodes],
        "refs": refs_for_job(nodes),
        "notices": [to_json(notice) for notice in notices],
    }


def lists_to_try(workflow: Workflow, channel: Channel) -> list[str]:
    """Any one list may have lost its last worker."""
    lists = [channel.task_list, workflow.home_list]
    if workflow.launch.format == 1:
        return lists
    return list(dict.fromkeys([*lists, names.alert_list(workflow.launch.only_list)]))


def _about(workflow: Workflow, node: Node, event: str) -> Notice:
    notice = Notice(event, node.id, node.options.family, node.params)
    notice.attempt, notice.max_attempts = node.tries.attempts, node.max_attempts
    notice.release = workflow.release.label
    return notice


def _about_workflow(workflow: Workflow, event: str) -> Notice:
    notice = _about(workflow, workflow.graph.root, event)
    notice.of_workflow, notice.duration = True, round(workflow.now - workflow.chain.started_at, 3)
    return notice


def failure_reason(workflow: Workflow) -> str:
    return workflow.course.fatal or f"Task(s) failed: {', '.join(workflow.failed_ids())}"


def sent(workflow: Workflow, activity: Activity, problems: list[str]) -> None:
    for problem in problems:
        workflow.notes.add(f"Notification: {problem}")
    workflow.outbox.finish(activity.channel, activity.notice_count, workflow.now)


def declined(workflow: Workflow, activity: Activity) -> None:
    """SWF gives the next offer to the worker that has waited longest, so to another."""
    workflow.outbox.channels[activity.channel].declines += 1


def undelivered(workflow: Workflow, activity: Activity, reason: str) -> None:
    channel = workflow.outbox.channels[activity.channel]
    channel.misses += 1
    channel.strikes += 1
    if channel.strikes >= _TRIES:
        give_up(workflow, activity, reason)


def give_up(workflow: Workflow, activity: Activity, reason: str) -> None:
    """Those whom the workers' config names can still be told without the pipeline."""
    channel = workflow.outbox.channels[activity.channel]
    if activity.format == 1 or channel.is_bare:
        sent(workflow, activity, [f"{activity.notice_count} given up: {reason}"])
    else:
        workflow.notes.add(f"Notification: the pipeline's own were not sent: {reason}")
        channel.is_bare, channel.strikes = True, _TRIES - 1


def not_taken(workflow: Workflow, activity: Activity) -> None:
    """No worker took a notification. We give up on it only if all other work is over."""
    channel = workflow.outbox.channels[activity.channel]
    channel.misses += 1
    if workflow.course.is_decided and not activity.cancel_requested:
        channel.strikes += _TRIES // 2
        if channel.strikes >= _TRIES // 2 * len(lists_to_try(workflow, channel)):
            count, reason = len(channel.notices), f"no worker polls {activity.task_list}"
            workflow.notes.add(f"Notification: {count} given up: {reason}")
            workflow.outbox.finish(activity.channel, count, workflow.now)
