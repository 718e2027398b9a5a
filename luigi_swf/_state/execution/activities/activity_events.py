"""Fold the events of an activity, and act on how it ends."""

from collections import deque

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.limits import CLEANUP_SECONDS, FREE_LOSSES, GRACE_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.results import CUT_OFF, OVERRAN, Failure, Report
from luigi_swf._protocol.sharing import AttemptEnd
from luigi_swf._state.execution import notices, releases, stalls
from luigi_swf._state.execution.activities import carrying, groups, looks
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import GOOD, Move, State
from luigi_swf._state.execution.parts import hand_backs
from luigi_swf._state.execution.parts.activity import Activity, Group
from luigi_swf._state.execution.tasks import attempts, evidence, outside_jobs, plans, rebuilding
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf.events import Event
from luigi_swf._text import cut

# For a worker's word that it has killed a task which passed a timeout of its own.
_WORD_SECONDS = 10


def scheduled(workflow: Workflow, event: Event) -> None:
    attributes, graph = event.attributes, workflow.graph
    control, format = payload.decode_with_format(attributes.get("control"))
    workflow.refusals.scheduled(attributes["activityType"]["name"], event.time)
    if control.get("is_carried"):
        workflow.activities.carry_on(attributes["activityId"], event.id)
        return
    nodes: list[Node] = [graph.nodes[index] for index in control.get("tasks", ())]
    activity = Activity(
        id=attributes["activityId"],
        swf_id=attributes["activityId"],
        run_id=workflow.run.id,
        kind=JobKind(control["kind"]),
        task_list=attributes["taskList"]["name"],
        nodes=nodes,
        scheduled_at=event.time,
        channel=control.get("channel", ""),
        notice_count=control.get("notices", 0),
        is_trial=control.get("is_trial", False),
        surveys=control.get("surveys", ""),
        awaited=[graph.nodes[index] for index in control.get("awaited", ())],
        cancels=control.get("cancels", False),
        format=format,
    )
    if attributes["heartbeatTimeout"] != "NONE":
        activity.heartbeat = int(attributes["heartbeatTimeout"])
    if control.get("is_group"):
        activity.nodes, activity.group = nodes[:1], Group(deque(nodes[1:]))
        activity.group.beats_each = control.get("beats_each", False)
        activity.id = names.activity_id(nodes[0].id, nodes[0].tries.activities + 1)
    if activity.kind is JobKind.RUN:
        activity.holds, activity.only_asks = dict(nodes[0].holds), nodes[0].only_asks
        if nodes[0] in workflow.activities.outside_jobs:
            activity.holds = {}  # The job has them.
        elif nodes[0].options.is_outside_job and not activity.only_asks:
            outside_jobs.note_scheduled(workflow, nodes[0])
        for node in activity.nodes:
            node.tries.activities += 1
    for node in activity.awaited:
        graph.awake.pop(node, None)
    if activity.is_trial:
        workflow.family_times.watch(nodes[0].options.family)
    if lost := _surveyed(workflow, activity):
        lost.is_surveyed = True
    queued = workflow.activities.queued_by_list[activity.task_list]
    workflow.task_lists.note_scheduled(activity, queued, workflow.now)
    if activity.kind is not JobKind.NOTIFY:
        workflow.queue_times.note_scheduled(activity.task_list, workflow.now)
        workflow.release.note_scheduled(answer_by=workflow.now + workflow.settings.lost_timeout)
    workflow.activities.schedule(event.id, activity)
    for node in nodes:
        graph.move(node, Move.PLAN_SCHEDULED if activity.kind is JobKind.PLAN else Move.SCHEDULED)


def started(workflow: Workflow, event: Event) -> None:
    activity = workflow.activities.open[event.attributes["scheduledEventId"]]
    activity.taken_at = event.time
    if activity.is_carried:
        activity.is_carried = False
        return
    activities, name = workflow.activities, activity.task_list
    activities.start(activity, event.attributes.get("identity", ""), event.time)
    workflow.task_lists.note_worker(activity, event.time)
    workflow.task_lists.note_started(activity, activities.running_on(name), workflow.now)
    workflow.queue_times.note_started(name, activities.queued_by_list[name], workflow.now)
    if activity.kind is JobKind.RUN:
        attempts.begin(workflow, activity)


def completed(workflow: Workflow, event: Event) -> None:
    activity, report = _close_with_report(workflow, event, event.attributes.get("result"))
    workflow.unable.pop(activity.task_list, None)
    if report is None:
        _lose(workflow, activity)
    elif report.handed_back:
        _hand_back(workflow, activity, report)
    elif report.lacks_address:
        notices.declined(workflow, activity)
    elif activity.kind is JobKind.NOTIFY:
        notices.sent(workflow, activity, report.problems)
    elif activity.kind is JobKind.PLAN:
        if activity.format >= 2:
            plans.note_wiring(workflow, report)
        plans.take(workflow, report, activity)
        plans.leave_to_attempts(workflow, activity)
    elif activity.kind is JobKind.LOOK:
        looks.answered(workflow, activity, report.looks)
    elif activity.kind is JobKind.SURVEY:
        end_survey(workflow, activity.surveys, report.finished)
    else:
        attempts.succeed_all(workflow, activity, report.skipped)


def split(workflow: Workflow, message: Json) -> None:
    """A task of a group is slow, so its worker reports those before it and gives back the rest."""
    if activity := workflow.activities.named(message["activity"]):
        groups.stop_at(workflow, activity, message["group"], message["host"])


def end_survey(workflow: Workflow, swf_id: str, finished: int | None) -> None:
    if swf_id in workflow.activities.lost_groups:  # Its worker may have spoken after all.
        activity, following = groups.take_survey(workflow, swf_id, finished)
        remark = f". Later tasks of its group may have begun too, from {following} on"
        _lose(workflow, activity, remark * bool(following))


def reported_late(workflow: Workflow, late: Json) -> None:
    """A worker says how an attempt ended that SWF has given up, or is about to."""
    activities = workflow.activities
    key, finished = activities.keys.get(late["activity"]), late["finished"]
    nodes = [workflow.graph.by_id[task_id] for task_id in late["tasks"]]
    if "group" in late and late["activity"] in activities.lost_groups:
        lost = activities.lost_groups.pop(late["activity"])
        _lose(workflow, groups.stop_at(workflow, lost, late["group"], lost.host))
    elif "group" in late:
        split(workflow, late)
        # Its last heartbeat may have named the next task, which it then did not begin.
        finished = finished and (key is None or activities.open[key].nodes == nodes)
    if key in activities.timed_out and finished:
        activities.open[key].is_end_known = False
        attempts.succeed_all(workflow, activities.remove(key))
        return
    if key is not None and not finished:
        activities.open[key].killed_for = str(late.get("why", ""))
        if key in activities.timed_out:
            activities.timed_out[key] = workflow.now
        elif activities.open[key].is_carried and key not in activities.to_carry:
            activities.withdraw(activities.open[key])
    for node in nodes if key is None and late.get("why") == CUT_OFF else ():
        node.tries.forgive_loss(late["activity"])
    outdated = set()  # A retry of these that is queued already was told something else.
    for node in () if late.get("only_asks") else nodes:
        is_unanswered = key is not None or node.output.outcome == AttemptEnd.VANISHED
        is_latest = key is not None or node.state is not State.RUNNING
        if is_unanswered and is_latest and node.state not in GOOD and not (finished and key):
            evidence.note(
                workflow, node, AttemptEnd.SUCCEEDED if finished else AttemptEnd.CUT_SHORT
            )
            outdated.add(node)
    activities.withdraw_queued(lambda each: not outdated.isdisjoint(each.members))


def failed(workflow: Workflow, event: Event) -> None:
    failure = Failure.decode(event.attributes.get("reason"), event.attributes.get("details"))
    activity = _close(workflow, event, failure.group, failure.host)
    failure.group = {}
    activity.host, activity.log = failure.host, failure.log
    workflow.release.note_served(activity)
    workflow.unable.pop(activity.task_list, None)
    if activity.kind is JobKind.NOTIFY:
        notices.undelivered(workflow, activity, failure.reason)
    elif activity.kind is JobKind.PLAN:
        workflow.notes.add(f"Planning failed on {activity.where}: {failure.summary}")
        plans.leave_to_attempts(workflow, activity)
    elif activity.kind is JobKind.SURVEY:
        _lose(workflow, activity)
    elif activity.kind is JobKind.LOOK:
        looks.failed(workflow, activity, failure)
    elif failure.gone and rebuilding.start(workflow, activity, failure.gone):
        outside_jobs.end(workflow, activity.nodes[0])
        activity.result = "suspended"
        if not failure.never_began:
            evidence.after_attempt(workflow, activity, AttemptEnd.SUSPENDED)
        for node in activity.nodes:
            node.tries.resuming = True
        _put_back(workflow, activity)
    else:
        activity.result, activity.failure = "timed-out" if failure.timed_out else "failed", failure
        if not failure.never_began:
            # Then its outside job may still be running.
            end = AttemptEnd.CUT_SHORT if failure.asks_a_person else AttemptEnd.FAILED
            evidence.after_attempt(workflow, activity, end)
        for node in activity.nodes:
            attempts.fail(workflow, node, failure, activity)


def cancelled(workflow: Workflow, event: Event) -> None:
    """The activity was withdrawn, interrupted or handed back, or it waits for new tasks."""
    if workflow.activities.open[key := event.attributes["scheduledEventId"]].is_carried:
        carrying.give_up(workflow, key)
        return
    activity, report = _close_with_report(workflow, event, event.attributes.get("details"))
    if report is None:
        _lose(workflow, activity)
    elif report.incomplete:
        activity.result = "checked"
        for node in activity.nodes:
            node.tries.resuming = True
            node.output.refute(workflow.now)
        _put_back(workflow, activity)
    elif report.handed_back:
        _hand_back(workflow, activity, report)
    elif report.handle is not None:
        activity.result = "submitted"
        evidence.after_attempt(workflow, activity, AttemptEnd.SUSPENDED)
        outside_jobs.note_submitted(workflow, activity.nodes[0], report.handle)
    elif activity.kind is JobKind.RUN and (report.entries or report.fatal):
        activity.result = "suspended"
        evidence.after_attempt(workflow, activity, AttemptEnd.SUSPENDED)
        outside_jobs.end(workflow, activity.nodes[0])
        plans.suspend(workflow, activity, report)
    elif activity.started_at is None or workflow.course.is_aborted:
        activity.result = "cancelled"
        if activity.kind is JobKind.RUN and activity.started_at is not None:
            evidence.after_attempt(workflow, activity, AttemptEnd.CUT_SHORT)
            outside_jobs.note_cut_short(workflow, activity)
        _put_back(workflow, activity)
    else:
        _lose(workflow, activity)


def timed_out(workflow: Workflow, event: Event) -> None:
    key = event.attributes["scheduledEventId"]
    activity = workflow.activities.open[key]
    if activity.is_carried:
        carrying.give_up(workflow, key)
        return
    if activity.started_at is None:
        _close(workflow, event)
        if activity.kind is JobKind.PLAN:
            stalls.plan_not_taken(workflow, activity)
        _put_back(workflow, activity)
        return
    if details := event.attributes.get("details"):
        beat = payload.decode(details)
        told = beat.get("group", {})
        activity = groups.advance(workflow, activity, told, beat.get("host", ""))
        activity.host = beat.get("host", "")
        if activity.group:
            activity.group.is_in_doubt = False
        # A signal may have told of a later task than this heartbeat.
        if not activity.group or activity.group.position == told.get("finished", 0):
            activity.log = beat.get("log")
    activity.ended_at = event.time
    if activity.kind is JobKind.RUN:
        options = activity.nodes[0].options
        if event.attributes["timeoutType"] != "HEARTBEAT":
            activity.failure = Failure.overran("swf_start_to_close_timeout", options.start_to_close)
        elif options.heartbeat:
            activity.failure = Failure.overran("swf_heartbeat_timeout", options.heartbeat)
    elif activity.kind is JobKind.LOOK and event.attributes["timeoutType"] != "HEARTBEAT":
        activity.failure = Failure("Timed out: the look has hung")
    workflow.activities.timed_out[key] = _gone_by(activity, event)


def _gone_by(activity: Activity, timeout: Event) -> float:
    """Say when the process of an activity that has timed out must be gone."""
    if activity.killed_for is not None:
        return timeout.time
    has_beaten = bool(timeout.attributes.get("details"))
    due = timeout.time + GRACE_SECONDS
    if activity.failure and activity.format >= 2:
        # A live worker lets the task clean up, and then says so. Without that word the worker may
        # be lost, or be behind SWF's clock, so only the end of its lease is certain.
        is_silent = timeout.attributes["timeoutType"] == "HEARTBEAT"
        last_beat = timeout.time if has_beaten else activity.taken_at
        lease_ends = timeout.time if is_silent else last_beat + activity.heartbeat
        due = max(timeout.time, lease_ends) + CLEANUP_SECONDS + _WORD_SECONDS
    # Until a heartbeat has got through, a worker that came from an earlier run counts on that.
    return due if has_beaten else max(due, activity.carried_until + GRACE_SECONDS)


def apply_timeout(workflow: Workflow, key: int) -> None:
    """Apply a timeout, now that the attempt's process must be gone."""
    activity = workflow.activities.remove(key)
    if (group := activity.group) and group.waiting:
        if group.beats_each and not group.is_in_doubt:
            _lose(workflow, groups.stop_at(workflow, activity, {}, activity.host))
            return
        groups.set_aside(workflow, activity)
        if group.beats_each:
            end_survey(workflow, activity.swf_id, None)
        return
    if activity.failure is None or (activity.format >= 2 and activity.killed_for != OVERRAN):
        _lose(workflow, activity)
        return
    activity.result = "timed-out"
    activity.failure.host, activity.failure.log = activity.host, activity.log
    evidence.after_attempt(workflow, activity, AttemptEnd.FAILED)
    for node in activity.nodes:
        attempts.fail(workflow, node, activity.failure, activity)


def _close(
    workflow: Workflow, event: Event, progress: Json | None = None, host: str = ""
) -> Activity:
    activity = workflow.activities.remove(event.attributes["scheduledEventId"])
    activity = groups.stop_at(workflow, activity, progress or {}, host)
    activity.ended_at = event.time
    if activity.started_at is not None:
        workflow.task_lists.note_worker(activity, event.time)
    return activity


def _close_with_report(
    workflow: Workflow, event: Event, text: str | None
) -> tuple[Activity, Report | None]:
    """The report is None if some of its pieces never came."""
    report = Report.decode(text)
    activity = _close(workflow, event, report.group, report.host)
    activity.host, activity.log = report.host, report.log
    if report.parcel is not None:
        whole = workflow.parcels.whole(report.parcel)
        workflow.parcels.discard(report.parcel)
        if whole is None:
            return activity, None
        report = Report.decode(whole)
    if why := releases.conflict(workflow, report):
        return activity, Report(handed_back=why, host=report.host)
    if activity.started_at is not None and not report.handed_back:
        workflow.release.note_served(activity)
    if report.passed_yields:
        activity.passed_yields = payload.compact(report.passed_yields)
    return activity, report


def _surveyed(workflow: Workflow, survey: Activity) -> Group | None:
    lost = workflow.activities.lost_groups.get(survey.surveys)
    return lost.group if lost else None


def _put_back(workflow: Workflow, activity: Activity) -> None:
    if activity.kind is JobKind.NOTIFY:
        notices.not_taken(workflow, activity)
    if lost := _surveyed(workflow, activity):
        lost.is_surveyed = False
    looks.put_back(workflow, activity)
    for node in activity.nodes:
        if activity.kind is JobKind.RUN:
            attempts.resume(workflow, node)
        elif node.state is State.PLANNING:
            workflow.graph.move(node, Move.PLAN_GIVEN_BACK)


def _lose(workflow: Workflow, activity: Activity, remark: str = "") -> None:
    if activity.kind is JobKind.NOTIFY:
        notices.undelivered(workflow, activity, f"the worker {activity.where} was lost")
    elif activity.kind is JobKind.LOOK and activity.failure:
        looks.failed(workflow, activity, activity.failure)
    elif activity.kind is JobKind.LOOK:
        looks.put_back(workflow, activity)
    elif activity.kind is JobKind.SURVEY:
        if lost := _surveyed(workflow, activity):
            lost.is_surveyed, lost.surveys = False, lost.surveys + 1
            if lost.surveys > FREE_LOSSES:
                end_survey(workflow, activity.surveys, None)
    elif activity.kind is JobKind.PLAN:
        for node in activity.nodes:
            node.planning.replans += 1
        if any(node.planning.replans > FREE_LOSSES for node in activity.nodes):
            plans.leave_to_attempts(workflow, activity)
        _put_back(workflow, activity)
    else:
        how = "could not reach SWF in time" if activity.killed_for == CUT_OFF else "was lost"
        failure = Failure(
            f"The worker {activity.where} {how}{remark}", host=activity.host, log=activity.log
        )
        activity.result, activity.failure = "lost", failure
        evidence.after_attempt(workflow, activity, AttemptEnd.VANISHED)
        outside_jobs.note_cut_short(workflow, activity)
        for node in activity.nodes:
            attempts.lose(workflow, node, failure, activity)


def _hand_back(workflow: Workflow, activity: Activity, report: Report) -> None:
    """The worker could not take the job on, or see it through, so it counts as no attempt."""
    activity.result = "handed-back"
    note = cut(f"The worker {activity.where} left its work to another: {report.handed_back}", 400)
    workflow.notes.add_once(note)
    if report.cut_short and activity.kind is JobKind.RUN:
        activity.was_cut_short = True
        evidence.after_attempt(workflow, activity, AttemptEnd(report.cut_short))
        outside_jobs.note_cut_short(workflow, activity)
    failure = None
    if report.unable.get("has_other_code"):
        releases.handed_back(workflow, activity, report)
    elif report.unable:
        failure = _failure_if_none_can(workflow, activity.task_list, report)
    if activity.kind is JobKind.NOTIFY:
        if failure:
            notices.give_up(workflow, activity, failure.reason)
    elif failure and workflow.activities.serves_an_outside_job(activity):
        workflow.course.fail(failure.reason)
        _put_back(workflow, activity)
    elif failure and not workflow.stopping:
        activity.result, activity.failure = "failed", failure
        workflow.course.fail(failure.reason)
        for node in activity.nodes:
            if node.state is State.PLANNING:
                workflow.graph.move(node, Move.PLAN_GIVEN_BACK)
                node.planning.broken = True
            if node.state in (State.UNPLANNED, State.RUNNING):
                attempts.fail(workflow, node, failure, activity)
    else:
        for node in activity.nodes:
            node.tries.resuming = activity.kind is JobKind.RUN
        _put_back(workflow, activity)


def _failure_if_none_can(workflow: Workflow, task_list: str, report: Report) -> Failure | None:
    """Count a worker that cannot run the pipeline. Return a failure once none of its list can."""
    tried = hand_backs.count(workflow.unable, task_list, report, workflow.now)
    if not tried.is_certain(workflow.settings.lost_timeout):
        return None
    why = f"No worker of the task list {task_list} can run it ({tried.workers})"
    reason = cut(f"{why}: {report.handed_back}", 2_000)
    return Failure(reason, report.unable["traceback"], final=True, host=report.host)
