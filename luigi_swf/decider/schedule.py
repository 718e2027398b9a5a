"""Decide for a schedule. A launch is a decision, so that SWF records it together with its time."""

import math
from dataclasses import replace
from itertools import islice, takewhile

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.job import FireJob
from luigi_swf._protocol.launch import Launch
from luigi_swf._protocol.limits import DECLINES, YEAR_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.schedule import ALLOW, TYPE, Firing
from luigi_swf._state.schedule import times
from luigi_swf._state.schedule.fold import ScheduleRun
from luigi_swf._state.schedule.times import Due
from luigi_swf._swf.events import decision
from luigi_swf._text import duration
from luigi_swf.decider.execution.fairness import TOP_PRIORITY

# A run is kept short, because every decision reads all of it.
_EVENTS = 250
_RUN_SECONDS = 30 * 24 * 3600
_QUEUE_SECONDS = 120
_BUILD_SECONDS = 600
# Whatever the catch-up, a time is not missed for the seconds that the daemons take.
_LEAST_CATCH_UP = 60
_COUNTED = 50_000


def decide(run: ScheduleRun) -> list[Json]:
    if run.now < run.refused_until:
        return _timer(run, run.refused_until)
    is_old = run.last_event_id > _EVENTS or run.now >= run.started_at + _RUN_SECONDS
    firing = run.schedule.firing
    if is_old and not (firing and firing.launch):
        return [] if run.open else [_continue_as_new(run)]
    decisions, wake_at = _fire(run)
    if run.schedule.alerts and not run.is_open("alert"):
        decisions.append(_alert(run))
    return decisions + _timer(run, min(wake_at, run.started_at + _RUN_SECONDS))


def _fire(run: ScheduleRun) -> tuple[list[Json], float]:
    """Return the next step, and when to look again."""
    schedule, firing = run.schedule, run.schedule.firing
    if run.is_starting or run.is_open("time"):
        return [], math.inf
    if firing:
        return _go_on(run, firing)
    due = None if schedule.is_paused else next(times.pending(schedule), None)
    if schedule.triggers and (not due or schedule.triggers[0] < due.time):
        return [_trigger(run)], math.inf
    if not due or due.time > run.now:
        return [], due.time if due else math.inf
    if due.time < _cutoff(run):
        return [_missed(run)], run.now
    return [_build(run, due, is_manual=False)], math.inf


def _go_on(run: ScheduleRun, firing: Firing) -> tuple[list[Json], float]:
    schedule, definition = run.schedule, run.schedule.definition
    if firing.launch:
        return [_start(run, firing)], math.inf
    must_give_way = schedule.triggers and (firing.error or schedule.holds_back(firing))
    if must_give_way and not firing.is_manual:
        return [_trigger(run)], math.inf
    if schedule.holds_back(firing):
        return [], math.inf
    was_paused = not firing.is_manual and firing.begun_at < schedule.resumed_at
    if was_paused and _outwaited(run, firing.time):
        return [_marker(expired=True, text=_too_late(run, [firing.time]))], run.now
    subject = f"The run for {times.shown(definition, firing.time)}"
    # Another worker may do better, so it takes a while to be sure.
    sure_at = (firing.failing_since or math.inf) + definition.lost_timeout / 4
    has_failed = firing.tries > 2 and run.now >= sure_at
    is_unserved = run.now >= (firing.unserved_since or math.inf) + definition.stalled_after
    why = firing.error or f"no worker of the task list {definition.task_list} has taken it"
    # One of a backlog gets as long as it would have had on time.
    following = next(times.pending(schedule, max(firing.time, firing.begun_at)), None)
    is_overtaken = must_give_way or (has_failed and following and following.time <= run.now)
    has_waited = run.now >= firing.begun_at + _LEAST_CATCH_UP
    if is_overtaken or (firing.time < _cutoff(run) and has_waited):
        return [_marker(given_up=True, text=f"{subject} could not be launched: {why}")], run.now
    if (has_failed or is_unserved) and not firing.is_told:
        text = f"{subject} cannot be launched, and is being tried again: {why}"
        return [_marker(stuck=True, text=text)], run.now
    if run.now < firing.retry_at:
        return [], firing.retry_at
    due = Due(firing.time, firing.wall or times.at(definition, firing.time).wall, firing.is_repeat)
    return [_build(run, due, firing.is_manual)], math.inf


def _cutoff(run: ScheduleRun) -> float:
    """Times before this one are too old to run."""
    return min(run.now, run.schedule.held_since or math.inf) - _catch_up(run)


def _catch_up(run: ScheduleRun) -> float:
    return max(run.schedule.definition.catch_up, _LEAST_CATCH_UP)


def _outwaited(run: ScheduleRun, time: float) -> bool:
    """Tell whether a time was already too old when the latest pause ended."""
    return time < min(_cutoff(run), run.schedule.resumed_at - _catch_up(run))


def _missed(run: ScheduleRun) -> Json:
    cutoff, due = _cutoff(run), (each.time for each in times.pending(run.schedule))
    missed = list(islice(takewhile(lambda time: time < cutoff, due), _COUNTED))
    return _marker(missed=missed[0], through=missed[-1], text=_too_late(run, missed))


def _too_late(run: ScheduleRun, missed: list[float]) -> str:
    first, last = (times.shown(run.schedule.definition, time) for time in (missed[0], missed[-1]))
    which = (
        f"The run for {first} was"
        if len(missed) == 1
        else f"{len(missed):,} runs, from {first} to {last}, were"
    )
    when = " when the schedule's pause ended" * _outwaited(run, missed[-1])
    return f"{which} missed, being more than {duration(_catch_up(run))} late{when}"


def _marker(**note: object) -> Json:
    details = payload.encode(note)
    return decision("RecordMarker", markerName=names.SCHEDULE, details=details)


def _trigger(run: ScheduleRun) -> Json:
    return _build(run, times.at(run.schedule.definition, run.schedule.triggers[0]), is_manual=True)


def _build(run: ScheduleRun, due: Due, is_manual: bool) -> Json:
    schedule, definition = run.schedule, run.schedule.definition
    control = {**due._asdict(), "is_manual": is_manual}
    is_clear = schedule.firing and schedule.firing.is_clear and schedule.firing.time == due.time
    if definition.overlap != ALLOW and schedule.latest and not is_clear:
        # That very run may fill its task list, so ask on the slot that every worker keeps free.
        return _activity(run, {"after": schedule.latest}, names.ALERT_LIST, control)
    following = None if is_manual else next(times.pending(schedule, due.time), None)
    firing = {
        "args": times.filled_in(definition, due.wall),
        "due": {
            "time": due.time,
            "zone": definition.zone,
            "next": following and following.time,
            "is_named": bool(definition.placeholders),
        },
        "priority": definition.priority,
        "max_running": definition.max_running,
    }
    return _activity(run, firing, definition.task_list, control)


def _alert(run: ScheduleRun) -> Json:
    """The schedule's own list is likeliest to know the root's notifications, if it has workers."""
    schedule, definition = run.schedule, run.schedule.definition
    args = times.filled_in(definition, times.at(definition, run.now).wall)
    firing: Json = {"args": args, "name": definition.name}
    firing["may_decline"] = schedule.alert_declines < DECLINES
    has_no_worker = bool(schedule.firing and not schedule.firing.error)
    lists = [definition.task_list, names.ALERT_LIST]
    task_list = lists[(schedule.alert_misses + has_no_worker) % 2]
    return _activity(run, {**firing, "alert": schedule.alerts[0]}, task_list, {"alert": True})


def _activity(run: ScheduleRun, firing: Json, task_list: str, control: Json) -> Json:
    definition, purpose = run.schedule.definition, "alert" if "alert" in control else "fire"
    job = FireJob(
        # Each gets a new interpreter, and so today's code and today's date.
        host=f"{run.run_id}.{purpose} {run.last_event_id}",
        task_list=task_list,
        heartbeat=definition.lost_timeout,
        start_to_close=_BUILD_SECONDS,
        queued_at=int(run.now),
        firing=firing,
    )
    patience = max(1, math.ceil(min(_QUEUE_SECONDS, definition.stalled_after)))
    return decision(
        "ScheduleActivityTask",
        activityType=TYPE,
        activityId=f"{purpose}~{run.last_event_id}",
        control=payload.encode(control),
        input=job.encode(),
        taskList={"name": task_list},
        taskPriority=str(TOP_PRIORITY),
        scheduleToStartTimeout=str(patience),
        scheduleToCloseTimeout="NONE",
        startToCloseTimeout=str(job.start_to_close),
        heartbeatTimeout=str(job.heartbeat),
    )


def _start(run: ScheduleRun, firing: Firing) -> Json:
    definition, launch = run.schedule.definition, Launch.decode(firing.launch)
    workflow_id = names.swf_name(launch.root.id)
    if firing.has_clashed:
        stamp = times.local(definition, firing.time).strftime("%Y%m%dT%H%M%S")
        unique = names.digest([definition.name, repr(firing.time)], 4)
        workflow_id = names.overlapping_id(launch.root.id, f"{stamp}-{unique}")
    due = times.shown(definition, firing.time)
    launch.origin = {"schedule": definition.name, "due": due, "is_manual": firing.is_manual}
    launch.by = firing.by
    attributes = launch.attributes(definition.version, names.DECISION_TASK_LIST)
    return decision("StartChildWorkflowExecution", workflowId=workflow_id, **attributes)


def _continue_as_new(run: ScheduleRun) -> Json:
    kept = ("taskList", "taskStartToCloseTimeout", "childPolicy", "tagList")
    schedule = run.schedule
    unspent = [each for each in schedule.periods if any(times.within(each, schedule.cursor))]
    return decision(
        "ContinueAsNewWorkflowExecution",
        input=replace(schedule, periods=unspent).encode(),
        executionStartToCloseTimeout=str(YEAR_SECONDS),
        workflowTypeVersion=TYPE["version"],
        **{name: run.start[name] for name in kept},
    )


def _timer(run: ScheduleRun, due: float) -> list[Json]:
    """A timer that is no longer needed is left to fire, which is cheaper than to cancel it."""
    due = max(due, run.now)
    if min(run.timers.values(), default=math.inf) <= due + 1:
        return []
    seconds = str(math.ceil(due - run.now))
    return [decision("StartTimer", timerId=str(run.last_event_id), startToFireTimeout=seconds)]
