"""Add, read and steer schedules."""

import secrets
from collections.abc import Callable
from functools import partial

from luigi_swf._client.backend import Backend, NotFound
from luigi_swf._client.control.starting import register
from luigi_swf._client.reading import story
from luigi_swf._protocol import authors, names, payload
from luigi_swf._protocol.authors import Author
from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.limits import DECISION_SECONDS, YEAR_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.schedule import ID_PREFIX, TYPE, Definition, Schedule
from luigi_swf._state.execution.parts.run import ENDINGS
from luigi_swf._state.schedule import times
from luigi_swf._state.schedule.fold import ScheduleRun
from luigi_swf._swf import aws, broker_mail, history
from luigi_swf._swf.events import ENDS, Event
from luigi_swf.errors import LuigiSwfError

_UNSERVED_SECONDS = 20


def add(
    backend: Backend,
    definition: Definition,
    by: Author,
    check: Callable[[Definition], None] = lambda _: None,
) -> Schedule | None:
    """Return the schedule of that name as it was, if there is one. `check` may raise to keep it."""
    request = {
        "domain": backend.domain,
        "workflowId": ID_PREFIX + definition.name,
        "workflowType": TYPE,
        "taskList": {"name": names.DECISION_TASK_LIST},
        "input": Schedule(definition, changes=[authors.change(0, "add", "Added", by)]).encode(),
        "executionStartToCloseTimeout": str(YEAR_SECONDS),
        "taskStartToCloseTimeout": str(DECISION_SECONDS),
        "childPolicy": "ABANDON",
        "tagList": [names.SCHEDULE],
    }

    def start_or_update() -> Schedule | None:
        with aws.ignoring("WorkflowExecutionAlreadyStartedFault"):
            backend.swf.start_workflow_execution(**request)
            return None
        before = _find(backend, definition.name).schedule
        check(before.definition)
        if not _signal(backend, definition.name, {"definition": to_json(definition), "by": by}):
            raise history.HistoryLags("the schedule was removed just as it was updated")
        return before

    try:
        return start_or_update()
    except (history.HistoryLags, *aws.AWS_ERRORS) as error:
        if not history.may_be_lag(error):
            raise
    register(backend.swf, backend.domain, TYPE["name"], TYPE["version"])
    return history.patiently(start_or_update)


def set_paused(backend: Backend, name: str, is_paused: bool, by: Author) -> None:
    if not _signal(backend, name, {"paused": is_paused, "by": by}):
        raise _unknown(backend, name)


def trigger(backend: Backend, name: str, by: Author, nonce: str | None = None) -> None:
    """Have a schedule fire now. Triggers with the same nonce count once."""
    if not _signal(backend, name, {"trigger": nonce or secrets.token_hex(6), "by": by}):
        raise _unknown(backend, name)


def remove(backend: Backend, name: str, by: Author) -> None:
    """End a schedule. The workflows that it has started go on."""
    with aws.ignoring("UnknownResourceFault"):
        backend.swf.terminate_workflow_execution(
            domain=backend.domain,
            workflowId=ID_PREFIX + name,
            reason="the schedule was removed",
            details=authors.line(by),
        )
        return
    raise _unknown(backend, name)


def removal(backend: Backend, name: str) -> Json | None:
    """Return who has removed the last schedule of that name, while SWF keeps its history."""
    workflow_id = ID_PREFIX + name
    request = {"startTimeFilter": {"oldestDate": 0}, "executionFilter": {"workflowId": workflow_id}}
    paginator = backend.swf.get_paginator("list_closed_workflow_executions")
    pages = paginator.paginate(domain=backend.domain, **request)
    if not (run_id := next(pages.search("executionInfos[].execution.runId"), None)):
        return None
    where = (backend.swf, backend.domain, workflow_id, run_id)
    last = Event.from_swf(next(history.read(*where, **history.LAST)))
    if last.type != "WorkflowExecutionTerminated":
        return None
    by = authors.split(last.attributes.get("details", ""))[0]
    return story.shown(authors.change(last.time, "remove", "Removed", by))


def read_all(backend: Backend) -> list[ScheduleRun]:
    runs = (history.patiently(partial(_read, backend, *ids)) for ids in _listed(backend).items())
    return sorted(filter(None, runs), key=lambda run: run.schedule.definition.name)


def read(backend: Backend, name: str) -> ScheduleRun:
    try:
        return history.patiently(partial(_find, backend, name), backend.lag_seconds)
    except history.HistoryLags:
        raise _unknown(backend, name) from None


def waiting_for_workers(backend: Backend) -> list[tuple[str, str, float]]:
    """Return the name and task list of each schedule that waits for a worker, and since when."""
    schedules = (run.schedule for run in read_all(backend) if run.is_open("time"))
    return [
        (ID_PREFIX + each.definition.name, each.definition.task_list, since)
        for each in schedules
        if each.firing and (since := each.firing.unserved_since)
    ]


def described(backend: Backend, run: ScheduleRun, now: float, outcomes: int) -> Json:
    """Return it as plain data, and read the state of as many workflows as `outcomes` says."""
    schedule, definition = run.schedule, run.schedule.definition
    due = next((each.time for each in times.pending(schedule)), None)
    upcoming = None if schedule.is_paused else due
    firing, problem = schedule.firing, None
    if firing and not schedule.holds_back(firing):
        waits = "waits for the execution before it" if firing.was_held else "is being launched"
        if now > (firing.unserved_since or now) + _UNSERVED_SECONDS:
            waits = f"waits for a worker on the task list {definition.task_list}"
        state = f"cannot be launched: {firing.error}" if firing.error else waits
        problem = f"The run for {times.shown(definition, firing.time)} {state}"
    elif min(upcoming or now, *schedule.triggers, now) < now - _UNSERVED_SECONDS:
        problem = "It is overdue: is a decider running?"
    elif schedule.is_paused and (kept := firing.time if firing else due):
        problem = f"The run for {times.shown(definition, kept)} waits for the end of the pause"
    return {
        "name": definition.name,
        "cron": definition.cron,
        "tz": definition.zone,
        "args": definition.args,
        "task_list": definition.task_list,
        "overlap": definition.overlap,
        "catch_up": definition.catch_up,
        "paused": schedule.is_paused,
        "next": upcoming,
        "note": problem,
        "outcomes": [_with_status(backend, each) for each in schedule.outcomes[::-1][:outcomes]],
        "changes": [story.shown(each) for each in schedule.changes[::-1]],
    }


def older_outcomes(run: ScheduleRun, skipped: int) -> list[Json]:
    """Return those that `described` has left out. Their workflows are not read."""
    return [_plain(each) for each in run.schedule.outcomes[::-1][skipped:]]


def family(schedule: Schedule) -> str | None:
    """Return the word of its command line that names the root of its latest workflow."""
    workflow_id = schedule.latest[0] if schedule.latest else ""
    named = (word for word in schedule.definition.args if workflow_id.startswith(f"{word}_"))
    return max(named, key=len, default=None)


def _plain(outcome: Json) -> Json:
    whole = {"workflow_id": None, "run_id": None, "reason": None, "through": None, **outcome}
    return whole | ({"result": "not-launched"} if outcome["result"] == "failed" else {})


def _with_status(backend: Backend, outcome: Json) -> Json:
    whole = _plain(outcome)
    if outcome["result"] != "started":
        return whole
    where = (backend.swf, backend.domain, outcome["workflow_id"])
    with aws.ignoring("UnknownResourceFault"):
        last = history.end_of_chain(*where, outcome["run_id"])[1].type
        whole["result"] = ENDINGS[last].value if last in ENDS else "running"
    return whole


def _signal(backend: Backend, name: str, message: Json) -> bool:
    text = payload.encode(message)
    return broker_mail.signal(
        backend.swf, backend.domain, ID_PREFIX + name, None, names.SCHEDULE, text
    )


def _unknown(backend: Backend, name: str) -> LuigiSwfError:
    known = sorted({each.removeprefix(ID_PREFIX) for each in _listed(backend)} - {name})
    hint = f"; it has {', '.join(known[:10])}" if known else ""
    return NotFound(f"the domain {backend.domain} has no schedule named {name!r}{hint}")


def _find(backend: Backend, name: str) -> ScheduleRun:
    run_id = _listed(backend).get(ID_PREFIX + name)
    if run := run_id and _read(backend, ID_PREFIX + name, run_id):
        return run
    raise history.HistoryLags(f"SWF does not list the schedule {name} yet: try again")


def _listed(backend: Backend) -> dict[str, str]:
    """Return the run id of each schedule, by its workflow id."""
    paginator = backend.swf.get_paginator("list_open_workflow_executions")
    request = {"startTimeFilter": {"oldestDate": 0}, "tagFilter": {"tag": names.SCHEDULE}}
    return {
        info["execution"]["workflowId"]: info["execution"]["runId"]
        for page in paginator.paginate(domain=backend.domain, **request)
        for info in page["executionInfos"]
        if info["workflowType"]["name"] == names.SCHEDULE
    }


def _read(backend: Backend, workflow_id: str, run_id: str | None) -> ScheduleRun | None:
    while run_id:
        events = history.events_after(backend.swf, backend.domain, workflow_id, run_id, 0)
        run = ScheduleRun(run_id, events)
        run_id = run.next_run_id
    return None if run.is_closed else run
