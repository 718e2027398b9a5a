"""Fold the events of an activity: keep count of the open ones, and act on how each one ends."""

from luigi_swf._protocol import payload
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.limits import FREE_LOSSES, cleanup_seconds
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.results import CUT_OFF, OVERRAN, Failure, Report
from luigi_swf._protocol.sharing import AttemptEnd
from luigi_swf._swf.events import Event
from luigi_swf._text import cut
from luigi_swf.decider import attempts, delays, evidence, fairness, notices, plans, unfit
from luigi_swf.decider.state import Activity, Workflow
from luigi_swf.decider.task_states import GOOD, State

# A worker kills an attempt by its own clock, which lags SWF's by the time that a reply takes.
GRACE_SECONDS = 3
# For a worker's word that it has killed a task which passed a timeout of its own.
_WORD_SECONDS = 10


def scheduled(workflow: Workflow, event: Event) -> None:
    attributes, graph = event.attributes, workflow.graph
    control = payload.decode(attributes.get("control"))
    activity = Activity(
        id=attributes["activityId"],
        run_id=workflow.run_id,
        kind=JobKind(control["kind"]),
        task_list=attributes["taskList"]["name"],
        nodes=[graph.nodes[index] for index in control.get("tasks", ())],
        scheduled_at=event.time,
        channel=control.get("channel", ""),
        notice_count=control.get("notices", 0),
    )
    if attributes["heartbeatTimeout"] != "NONE":
        activity.heartbeat = int(attributes["heartbeatTimeout"])
    fairness.note_scheduled(workflow, activity)
    delays.note_scheduled(workflow, activity)
    workflow.activities[event.id] = activity
    workflow.activity_keys[activity.id] = event.id
    workflow.open_by_list[activity.task_list] += 1
    workflow.queued_by_list[activity.task_list] += 1
    workflow.pacing.scheduled(attributes["activityType"]["name"], event.time)
    workflow.progress_at, workflow.queue_withdrawn = event.time, False
    if activity.kind is JobKind.NOTIFY:
        workflow.outbox.channels[activity.channel].busy = True
        return
    workflow.open_jobs += 1
    if activity.kind is JobKind.PLAN:
        for node in activity.nodes:
            graph.move(node, State.PLANNING)
        return
    workflow.attempting += 1
    activity.holds, activity.only_asks = dict(activity.nodes[0].holds), activity.nodes[0].only_asks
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
    workflow.workers_seen[activity.task_list, activity.worker] = event.time
    fairness.note_started(workflow, activity)
    delays.note_started(workflow, activity)
    if activity.kind is not JobKind.RUN:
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
    workflow.unfit.pop(activity.task_list, None)
    if report is None:
        _lose(workflow, activity)
    elif report.lacks_address:
        notices.declined(workflow, activity)
    elif activity.kind is JobKind.NOTIFY:
        notices.sent(workflow, activity, report.problems)
    elif activity.kind is JobKind.PLAN:
        plans.note_wiring(workflow, report)
        plans.take(workflow, report, activity)
        plans.leave_to_attempts(workflow, activity)
    else:
        _succeed(workflow, activity, report.skipped)


def reported_late(workflow: Workflow, late: Json) -> None:
    """A worker says how an attempt ended that SWF has given up, or is about to."""
    key, finished = workflow.activity_keys.get(late["activity"]), late["finished"]
    nodes = [workflow.graph.by_id[task_id] for task_id in late["tasks"]]
    if key in workflow.timed_out and finished:
        del workflow.timed_out[key]
        activity = _forget(workflow, key)
        activity.failure = None
        _succeed(workflow, activity, was_skipped=False)
        return
    if key is not None and not finished:
        workflow.activities[key].killed_for = str(late.get("why", ""))
        if key in workflow.timed_out:
            workflow.timed_out[key] = workflow.now
    for node in nodes if key is None and late.get("why") == CUT_OFF else ():
        attempts.forgive_loss(node, late["activity"])
    for node in () if late.get("only_asks") else nodes:
        is_unanswered = key is not None or node.outcome == AttemptEnd.VANISHED
        is_latest = key is not None or node.state is not State.RUNNING
        if is_unanswered and is_latest and node.state not in GOOD and not (finished and key):
            evidence.note(workflow, node, AttemptEnd.SUCCEEDED if finished else AttemptEnd.FAILED)
            # A retry that is queued already was told something else.
            for other, activity in workflow.activities.items():
                if node in activity.nodes and activity.started_at is None:
                    workflow.to_withdraw[other] = None


def _succeed(workflow: Workflow, activity: Activity, was_skipped: bool) -> None:
    activity.result = "skipped" if was_skipped else "succeeded"
    evidence.after_attempt(workflow, activity, AttemptEnd.SUCCEEDED)
    for node in activity.nodes:
        attempts.succeed(workflow, node, activity, was_skipped)


def failed(workflow: Workflow, event: Event) -> None:
    activity = _close(workflow, event)
    failure = Failure.decode(event.attributes.get("reason"), event.attributes.get("details"))
    activity.host, activity.log = failure.host, failure.log
    workflow.unfit.pop(activity.task_list, None)
    if activity.kind is JobKind.NOTIFY:
        notices.undelivered(workflow, activity, failure.reason)
    elif activity.kind is JobKind.PLAN:
        if workflow.format >= 2:
            workflow.note(f"Planning failed on {activity.where}: {failure.summary}")
        plans.leave_to_attempts(workflow, activity)
    else:
        activity.result, activity.failure = "timed-out" if failure.timed_out else "failed", failure
        evidence.after_attempt(workflow, activity, AttemptEnd.FAILED)
        for node in activity.nodes:
            attempts.fail(workflow, node, failure, activity)


def cancelled(workflow: Workflow, event: Event) -> None:
    """The activity was withdrawn, interrupted or handed back, or it waits for new tasks."""
    activity = _close(workflow, event)
    report = _report(workflow, activity, event.attributes.get("details"))
    if report is None:
        _lose(workflow, activity)
    elif report.incomplete:
        activity.result = "checked"
        for node in activity.nodes:
            node.resuming = True
            evidence.refute(workflow, node)
        _put_back(workflow, activity)
    elif report.handed_back:
        _hand_back(workflow, activity, report)
    elif activity.kind is JobKind.RUN and (report.entries or report.fatal):
        activity.result = "suspended"
        evidence.after_attempt(workflow, activity, AttemptEnd.SUSPENDED)
        plans.suspend(workflow, activity, report)
    elif activity.started_at is None or workflow.cancel_requested:
        activity.result = "cancelled"
        if activity.kind is JobKind.RUN and activity.started_at is not None:
            evidence.after_attempt(workflow, activity, AttemptEnd.FAILED)
        _put_back(workflow, activity)
    else:
        _lose(workflow, activity)


def timed_out(workflow: Workflow, event: Event) -> None:
    key = event.attributes["scheduledEventId"]
    activity = workflow.activities[key]
    if activity.started_at is None:
        _close(workflow, event)
        if activity.kind is JobKind.PLAN:
            fairness.plan_not_taken(workflow, activity)
        _put_back(workflow, activity)
        return
    activity.ended_at = event.time
    if details := event.attributes.get("details"):
        beat = payload.decode(details)
        activity.host, activity.log = beat.get("host", ""), beat.get("log")
    if activity.kind is JobKind.RUN:
        options = activity.nodes[0].options
        if event.attributes["timeoutType"] != "HEARTBEAT":
            activity.failure = Failure.overran("swf_start_to_close_timeout", options.start_to_close)
        elif options.heartbeat:
            activity.failure = Failure.overran("swf_heartbeat_timeout", options.heartbeat)
    workflow.timed_out[key] = event.time + GRACE_SECONDS
    if activity.killed_for is not None:
        workflow.timed_out[key] = event.time
    elif activity.failure and workflow.format >= 2:
        # A live worker lets the task clean up, and then says so. Without that word the worker may
        # be lost, or be behind SWF's clock, so only the end of its lease is certain.
        is_silent = event.attributes["timeoutType"] == "HEARTBEAT"
        last_beat = event.time if details else activity.started_at
        lease_ends = event.time if is_silent else max(event.time, last_beat + activity.heartbeat)
        workflow.timed_out[key] = lease_ends + cleanup_seconds(workflow.format) + _WORD_SECONDS


def apply_timeout(workflow: Workflow, key: int) -> None:
    """Apply a timeout, now that the attempt's process must be gone."""
    del workflow.timed_out[key]
    activity = _forget(workflow, key)
    if activity.failure is None or (workflow.format >= 2 and activity.killed_for != OVERRAN):
        _lose(workflow, activity)
        return
    activity.result = "timed-out"
    activity.failure.host, activity.failure.log = activity.host, activity.log
    evidence.after_attempt(workflow, activity, AttemptEnd.FAILED)
    for node in activity.nodes:
        attempts.fail(workflow, node, activity.failure, activity)


def give_back(workflow: Workflow, activity: Activity, keep: dict[str, float]) -> None:
    """Give back all that an activity holds, except for the amounts to keep."""
    for name, amount in activity.holds.items():
        activity.holds[name] = kept = max(0, min(amount, keep.get(name, 0)))
        workflow.held[name] = round(workflow.held.get(name, 0) - (amount - kept), 9)
        if not workflow.held[name]:
            del workflow.held[name]


def _close(workflow: Workflow, event: Event) -> Activity:
    activity = _forget(workflow, event.attributes["scheduledEventId"])
    activity.ended_at = event.time
    if activity.started_at is not None:
        workflow.workers_seen[activity.task_list, activity.worker] = event.time
    return activity


def _forget(workflow: Workflow, key: int) -> Activity:
    activity = workflow.activities.pop(key)
    del workflow.activity_keys[activity.id]
    workflow.to_withdraw.pop(key, None)
    workflow.open_by_list[activity.task_list] -= 1
    if activity.started_at is None:
        workflow.queued_by_list[activity.task_list] -= 1
    if activity.kind is JobKind.NOTIFY:
        workflow.outbox.channels[activity.channel].busy = False
    else:
        workflow.open_jobs -= 1
        workflow.attempting -= activity.kind is JobKind.RUN
    give_back(workflow, activity, {})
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


def _put_back(workflow: Workflow, activity: Activity) -> None:
    if activity.kind is JobKind.NOTIFY:
        notices.not_taken(workflow, activity)
    for node in activity.nodes:
        if activity.kind is JobKind.RUN:
            attempts.resume(workflow, node)
        elif node.state is State.PLANNING:
            workflow.graph.move(node, State.UNPLANNED)


def _lose(workflow: Workflow, activity: Activity) -> None:
    if activity.kind is JobKind.NOTIFY:
        notices.undelivered(workflow, activity, f"the worker {activity.where} was lost")
    elif activity.kind is JobKind.PLAN:
        for node in activity.nodes:
            node.replans += 1
        if any(node.replans > FREE_LOSSES for node in activity.nodes):
            plans.leave_to_attempts(workflow, activity)
        _put_back(workflow, activity)
    else:
        how = "could not reach SWF in time" if activity.killed_for == CUT_OFF else "was lost"
        failure = Failure(
            f"The worker {activity.where} {how}", host=activity.host, log=activity.log
        )
        activity.result, activity.failure = "lost", failure
        evidence.after_attempt(workflow, activity, AttemptEnd.VANISHED)
        for node in activity.nodes:
            attempts.lose(workflow, node, failure, activity)


def _hand_back(workflow: Workflow, activity: Activity, report: Report) -> None:
    """The worker could not take the job on, or see it through, so it counts as no attempt."""
    activity.result = "handed-back"
    note = cut(f"The worker {activity.where} left its work to another: {report.handed_back}", 400)
    if note not in workflow.notes:
        workflow.note(note)
    if report.cut_short and activity.kind is JobKind.RUN:
        evidence.after_attempt(workflow, activity, AttemptEnd(report.cut_short))
    failure = unfit.verdict(workflow, activity, report) if report.unable else None
    if activity.kind is JobKind.NOTIFY:
        if failure:
            notices.give_up(workflow, activity, failure.reason)
    elif failure and not workflow.stopping:
        activity.result, activity.failure, workflow.fatal = "failed", failure, failure.reason
        for node in activity.nodes:
            if node.state is State.PLANNING:
                workflow.graph.move(node, State.UNPLANNED)
                node.broken = True
            if node.state in (State.UNPLANNED, State.RUNNING):
                attempts.fail(workflow, node, failure, activity)
    else:
        for node in activity.nodes:
            node.resuming = activity.kind is JobKind.RUN
        _put_back(workflow, activity)
