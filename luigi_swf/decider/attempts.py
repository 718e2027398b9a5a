"""What the events of an activity mean for its tasks."""

import dataclasses
import heapq

from luigi_swf.decider import notices
from luigi_swf.decider.events import Event
from luigi_swf.decider.graph import describe_cycle
from luigi_swf.decider.node import Node, State
from luigi_swf.decider.state import Activity, Workflow
from luigi_swf.protocol import payload
from luigi_swf.protocol.limits import FREE_LOSSES, REPLANS
from luigi_swf.protocol.messages import Failure, Kind, Report
from luigi_swf.protocol.names import digest

# A worker kills an attempt by its own clock, which lags SWF's by the time that a reply takes.
GRACE_SECONDS = 3
_KEPT_TRACEBACK_CHARS = 1_500
_DEFAULTS_CHARS = 8_000


def scheduled(workflow: Workflow, event: Event) -> None:
    attributes, graph = event.attributes, workflow.graph
    control = payload.decode(attributes.get("control"))
    activity = Activity(
        id=attributes["activityId"],
        run_id=workflow.run_id,
        kind=Kind(control["kind"]),
        task_list=attributes["taskList"]["name"],
        nodes=[graph.nodes[index] for index in control.get("tasks", ())],
        scheduled_at=event.time,
        channel=control.get("channel", ""),
        notice_count=control.get("notices", 0),
    )
    workflow.activities[event.id] = activity
    workflow.activity_keys[activity.id] = event.id
    workflow.open_by_list[activity.task_list] += 1
    workflow.queued_by_list[activity.task_list] += 1
    workflow.pacing.scheduled(attributes["activityType"]["name"], event.time)
    workflow.progress_at, workflow.drained = event.time, False
    if activity.kind is Kind.NOTIFY:
        workflow.outbox.channels[activity.channel].busy = True
        return
    workflow.working += 1
    if activity.kind is Kind.PLAN:
        for node in activity.nodes:
            graph.move(node, State.PLANNING)
        return
    activity.holds = dict(activity.nodes[0].options.holds)
    for name, amount in activity.holds.items():
        workflow.held[name] = workflow.held.get(name, 0) + amount
    for node in activity.nodes:
        node.activities += 1
        graph.move(node, State.QUEUED)


def started(workflow: Workflow, event: Event) -> None:
    activity = workflow.activities[event.attributes["scheduledEventId"]]
    activity.started_at = workflow.progress_at = event.time
    activity.worker = event.attributes.get("identity", "")
    workflow.queued_by_list[activity.task_list] -= 1
    if activity.kind is not Kind.RUN:
        return
    for node in activity.nodes:
        node.attempts += not node.resuming
        node.resuming = False
        workflow.graph.move(node, State.RUNNING)
    activity.attempt = activity.nodes[0].attempts
    if workflow.journal is not None:
        workflow.journal.append(activity)


def completed(workflow: Workflow, event: Event) -> None:
    activity = _close(workflow, event)
    report = _report(workflow, activity, event.attributes.get("result"))
    if report is None:
        _lose(workflow, activity)
    elif activity.kind is Kind.NOTIFY:
        notices.sent(workflow, activity, report.problems)
    elif activity.kind is Kind.PLAN:
        _take_plan(workflow, report)
        _plan_one_by_one(workflow, activity)
    else:
        activity.result = "skipped" if report.skipped else "succeeded"
        for node in activity.nodes:
            node.failure, node.mark_pending = None, False
            # A dependency is open again if it was retried after its failure had been tolerated.
            node.waived = node.bad_deps + node.open_deps > 0 or (
                node.options.wrapper and any(dep.waived for dep in node.deps)
            )
            workflow.graph.move(node, State.DONE)
            if not report.skipped:
                notices.of_task(workflow, "success", node, activity)


def failed(workflow: Workflow, event: Event) -> None:
    activity = _close(workflow, event)
    failure = Failure.decode(event.attributes.get("reason"), event.attributes.get("details"))
    activity.host, activity.log = failure.host, failure.log
    if activity.kind is Kind.NOTIFY:
        notices.undelivered(workflow, activity, failure.reason)
    elif activity.kind is Kind.PLAN:
        _plan_one_by_one(workflow, activity)
    else:
        activity.result, activity.failure = "failed", failure
        for node in activity.nodes:
            fail(workflow, node, failure, activity)


def cancelled(workflow: Workflow, event: Event) -> None:
    """An activity was withdrawn or interrupted, or it suspended itself to wait for new tasks."""
    activity = _close(workflow, event)
    report = _report(workflow, activity, event.attributes.get("details"))
    if report is None:
        _lose(workflow, activity)
    elif activity.kind is Kind.RUN and (report.entries or report.fatal):
        activity.result = "suspended"
        _suspend(workflow, activity, report)
    elif activity.started_at is None or workflow.cancel_requested:
        activity.result = "cancelled"
        _put_back(workflow, activity)
    else:
        _lose(workflow, activity)


def timed_out(workflow: Workflow, event: Event) -> None:
    key = event.attributes["scheduledEventId"]
    activity = workflow.activities[key]
    if activity.started_at is None:
        _put_back(workflow, _close(workflow, event))
        return
    activity.ended_at = event.time
    if details := event.attributes.get("details"):
        beat = payload.decode(details)
        activity.host, activity.log = beat.get("host", ""), beat.get("log")
    if activity.kind is Kind.RUN:
        options = activity.nodes[0].options
        if event.attributes["timeoutType"] != "HEARTBEAT":
            limit = f"swf_start_to_close_timeout ({options.start_to_close} s)"
            activity.failure = Failure(f"Timed out: it ran past {limit}")
        elif options.heartbeat:
            limit = f"swf_heartbeat_timeout ({options.heartbeat} s)"
            activity.failure = Failure(f"Timed out: no heartbeat() within {limit}")
    workflow.dying[key] = event.time + GRACE_SECONDS


def bury(workflow: Workflow, key: int) -> None:
    """Apply a timeout, now that the attempt's process must be gone."""
    del workflow.dying[key]
    activity = _release(workflow, key)
    if activity.failure is None:
        _lose(workflow, activity)
        return
    activity.result = "timed-out"
    for node in activity.nodes:
        fail(workflow, node, activity.failure, activity)


def fail(workflow: Workflow, node: Node, failure: Failure, activity: Activity | None) -> None:
    node.failures += 1
    node.replans = 0
    short = payload.cut_middle(failure.traceback, _KEPT_TRACEBACK_CHARS)
    node.failure = dataclasses.replace(failure, traceback=short)
    has_budget = node.retries is None or node.failures <= node.retries
    if node.mark_pending or workflow.cancel_requested:
        _resume(workflow, node)
    elif failure.final or not has_budget:
        workflow.graph.move(node, State.FAILED)
        notices.of_task(workflow, "failure", node, activity, failure)
    else:
        if node.retry_delay:
            node.due = workflow.now + node.retry_delay
            heapq.heappush(workflow.backoffs, (node.due, node.index))
            workflow.graph.move(node, State.BACKOFF)
        else:
            _resume(workflow, node)
        notices.of_task(workflow, "retry", node, activity, failure)


def mark(workflow: Workflow, node: Node) -> None:
    node.waived, node.mark_pending, node.due = True, False, None
    workflow.graph.move(node, State.MARKED)


def release(workflow: Workflow, activity: Activity, keep: dict[str, float]) -> None:
    """Give back all that an activity holds, except for the amounts to keep."""
    for name, amount in activity.holds.items():
        activity.holds[name] = kept = max(0, min(amount, keep.get(name, 0)))
        workflow.held[name] = round(workflow.held.get(name, 0) - (amount - kept), 9)
        if not workflow.held[name]:
            del workflow.held[name]


def _close(workflow: Workflow, event: Event) -> Activity:
    activity = _release(workflow, event.attributes["scheduledEventId"])
    activity.ended_at = event.time
    return activity


def _release(workflow: Workflow, key: int) -> Activity:
    activity = workflow.activities.pop(key)
    del workflow.activity_keys[activity.id]
    workflow.to_withdraw.pop(key, None)
    workflow.open_by_list[activity.task_list] -= 1
    if activity.started_at is None:
        workflow.queued_by_list[activity.task_list] -= 1
    if activity.kind is Kind.NOTIFY:
        workflow.outbox.channels[activity.channel].busy = False
    else:
        workflow.working -= 1
    release(workflow, activity, {})
    return activity


def _report(workflow: Workflow, activity: Activity, text: str | None) -> Report | None:
    """Read a report, or return None if some of its pieces never came."""
    report = Report.decode(text)
    activity.host, activity.log = report.host, report.log
    if report.parcel is None:
        return report
    whole = workflow.parcels.whole(report.parcel)
    workflow.parcels.discard(report.parcel)
    return None if whole is None else Report.decode(whole)


def _resume(workflow: Workflow, node: Node) -> None:
    if node.mark_pending:
        mark(workflow, node)
    elif workflow.cancel_requested:
        workflow.graph.move(node, State.CANCELLED)
    else:
        workflow.graph.review(node)


def _put_back(workflow: Workflow, activity: Activity) -> None:
    if activity.kind is Kind.NOTIFY:
        notices.not_taken(workflow, activity)
    for node in activity.nodes:
        if activity.kind is Kind.RUN:
            _resume(workflow, node)
        elif node.state is State.PLANNING:
            workflow.graph.move(node, State.UNPLANNED)


def _lose(workflow: Workflow, activity: Activity) -> None:
    """The worker went away, which is not the task's fault until it keeps happening."""
    if activity.kind is Kind.NOTIFY:
        notices.undelivered(workflow, activity, "the worker was lost")
    elif activity.kind is Kind.PLAN:
        for node in activity.nodes:
            node.replans += 1
        if any(node.replans > FREE_LOSSES for node in activity.nodes):
            _plan_one_by_one(workflow, activity)
        _put_back(workflow, activity)
    else:
        failure = Failure(f"The worker {activity.worker} was lost")
        activity.result, activity.failure = "lost", failure
        for node in activity.nodes:
            if node.losses >= FREE_LOSSES:
                fail(workflow, node, failure, activity)
                continue
            node.losses += 1
            _resume(workflow, node)
            if node.state is State.READY:
                notices.of_task(workflow, "retry", node, activity, failure)


def _plan_one_by_one(workflow: Workflow, activity: Activity) -> None:
    """Leave what a plan missed to the tasks' own attempts, where retries and alarms apply."""
    for node in activity.nodes:
        node.replans = 0
        if node.state is State.PLANNING:
            node.broken = True
            workflow.graph.review(node)


def _take_plan(workflow: Workflow, report: Report, replanned: Node | None = None) -> None:
    settings = dict(report.settings)
    resources = {**workflow.settings.resources, **settings.pop("resources", {})}
    workflow.settings = dataclasses.replace(workflow.settings, **settings, resources=resources)
    if report.defaults.keys() - workflow.defaults.keys():
        room = _DEFAULTS_CHARS - len(repr(workflow.defaults))
        for name, value in report.defaults.items():
            if name not in workflow.defaults and (room := room - len(name) - len(repr(value))) > 0:
                workflow.defaults[name] = value
    _refuse_cycle(workflow, workflow.graph.merge(report.entries, replanned))
    limit = workflow.launch.limits.tasks
    if report.fatal:
        workflow.fatal = workflow.fatal or report.fatal
    elif len(workflow.graph.nodes) > limit:
        workflow.fatal = workflow.fatal or f"The workflow has more than {limit:,} tasks"


def _suspend(workflow: Workflow, activity: Activity, report: Report) -> None:
    graph, leader = workflow.graph, activity.nodes[0]
    if report.yielded is None:
        leader.replans += not leader.broken
        if leader.replans > REPLANS:
            reason = f"requires() gave a new answer {REPLANS} times in a row"
            fail(workflow, leader, Failure(reason, final=True), activity)
        else:
            _take_plan(workflow, report, replanned=leader)
    else:
        leader.replans = 0
        _take_plan(workflow, report)
        _add_yield(workflow, activity, [graph.by_id[task_id] for task_id in report.yielded])
    for node in activity.nodes:
        if node.state in (State.RUNNING, State.WAITING, State.READY, State.BLOCKED):
            node.resuming = True
            _resume(workflow, node)
        node.mark_pending = False


def _add_yield(workflow: Workflow, activity: Activity, group: list[Node]) -> None:
    name = digest(dep.id for dep in group)
    for node in activity.nodes:
        node.yields = node.yields or {}
        if name in node.yields and node is activity.nodes[0]:
            reason = "run() yields too often for its earlier yields to be remembered"
            fail(workflow, node, Failure(reason, final=True), activity)
        node.yields[name] = group
        workflow.graph.link(node)
    workflow.graph.lend_priority(activity.nodes)
    _refuse_cycle(workflow, activity.nodes)


def _refuse_cycle(workflow: Workflow, starts: list[Node]) -> None:
    if workflow.fatal is None and (cycle := workflow.graph.find_cycle(starts)):
        workflow.fatal = describe_cycle(cycle)
