"""Fold a schedule's history. It knows no time zone: the times come from the decisions' events."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from luigi_swf._protocol import authors, names, payload
from luigi_swf._protocol.authors import Author
from luigi_swf._protocol.formats import from_json
from luigi_swf._protocol.payload import Json, NewerFormat
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._protocol.schedule import QUEUE, SKIP, Definition, Firing, Schedule
from luigi_swf._swf.events import ENDS, Event
from luigi_swf._text import cut, cut_middle
from luigi_swf.errors import FormatError

_OUTCOMES_KEPT = 10
_TRIGGERS_KEPT = 50
_CHANGES_KEPT = 10
# Of waiting triggers. The whole state must fit a run's input.
_REASONS_KEPT = 5
_ALERTS_KEPT = 5
_ALERT_TRIES = 20
_REPEAT_ALERT_SECONDS = 50 * 60
_LONGEST_PAUSE = 600
_LONGEST_QUEUE_PAUSE = 60
_PUNCTUAL_SECONDS = 60
_ERROR_CHARS = 400
_TRACEBACK_CHARS = 1_500


class ScheduleRun:
    def __init__(self, run_id: str, events: Iterable[Event]) -> None:
        stream = iter(events)
        started = next(stream)
        self.run_id = run_id
        self.start: Any = started.attributes
        self.schedule = Schedule.decode(self.start.get("input"))
        self.now = self.started_at = started.time
        self.schedule.cursor = self.schedule.cursor or started.time
        for change in self.schedule.changes:
            change["time"] = change["time"] or started.time  # `add` leaves the time to SWF.
        self.last_event_id = started.id
        self.open: dict[int, Json] = {}  # the control of each activity, by its scheduling event
        self.is_starting = False  # SWF has yet to say whether a launch has worked
        self.timers: dict[str, float] = {}
        self.refusals = 0  # in a row
        self.refused_until = 0.0
        self.is_closed = False
        self.next_run_id: str | None = None
        for event in stream:
            self.last_event_id, self.now = event.id, max(self.now, event.time)
            self._apply(event.type, event.attributes)
            if self.schedule.firing and self.schedule.firing.begun_at == 0:
                self.schedule.firing.begun_at = self.now

    def is_open(self, purpose: str) -> bool:
        return any(purpose in control for control in self.open.values())

    def _apply(self, kind: str, facts: Any) -> None:
        firing = self.schedule.firing
        match kind:
            case "WorkflowExecutionSignaled":
                self._signalled(facts["signalName"], facts.get("input"))
            case "MarkerRecorded":
                self.refusals = 0
                self._marked(payload.decode(facts["details"]))
            case "ActivityTaskScheduled":
                self.refusals = 0
                self._scheduled(payload.decode(facts["control"]))
            case (
                "ActivityTaskCompleted"
                | "ActivityTaskFailed"
                | "ActivityTaskCanceled"
                | "ActivityTaskTimedOut"
            ):
                control = self.open.pop(facts["scheduledEventId"])
                (self._alert_ended if "alert" in control else self._build_ended)(kind, facts)
            case "StartChildWorkflowExecutionInitiated":
                self.is_starting = True
            case "StartChildWorkflowExecutionFailed":
                self.is_starting = False
                self._start_refused(facts["cause"], facts["workflowId"])
            case "ChildWorkflowExecutionStarted":
                self.is_starting = False
                self._started(facts["workflowExecution"])
            case "TimerStarted":
                self.timers[facts["timerId"]] = self.now + int(facts["startToFireTimeout"])
            case "TimerFired":
                self.now = max(self.now, self.timers.pop(facts["timerId"]))
            case "WorkflowExecutionContinuedAsNew":
                self.next_run_id = facts["newExecutionRunId"]
            case _ if kind in ENDS:
                self.is_closed = True
            case _ if kind.startswith("ChildWorkflowExecution"):
                if firing and not firing.error:  # It may have been waiting for that one to close.
                    firing.tries, firing.retry_at = 0, 0
            case _ if kind.endswith("Failed") and facts["cause"] != "UNHANDLED_DECISION":
                self.refused_until = self.now + min(2**self.refusals, _LONGEST_PAUSE)
                self.refusals = min(self.refusals + 1, 20)

    def _signalled(self, name: str, text: str | None) -> None:
        schedule = self.schedule
        try:
            message = payload.decode(text) if name == names.SCHEDULE else {}
        except NewerFormat:
            raise  # A decider of that release must take over.
        except FormatError:
            return  # Anyone may send a signal, so nothing in one may stop the fold.
        by, old = authors.read(message.get("by")), schedule.definition
        if "definition" in message:
            with suppress(FormatError, TypeError):
                self._redefine(from_json(Definition, message["definition"]))
        if schedule.definition != old:
            self._note("update", "Updated", by)
        if "paused" in message and bool(message["paused"]) != schedule.is_paused:
            (self._resume if schedule.is_paused else self._pause)()
            kind = "pause" if schedule.is_paused else "resume"
            self._note(kind, f"{kind.capitalize()}d", by)
        if "trigger" in message and schedule.firing:
            schedule.firing.retry_at = 0  # A repeat, as from the dashboard, still asks for a try.
        if "trigger" in message and message["trigger"] not in schedule.seen_triggers:
            schedule.seen_triggers = [*schedule.seen_triggers, message["trigger"]][-_TRIGGERS_KEPT:]
            self._note("trigger", "Triggered", by)
            if len(schedule.triggers) >= _REASONS_KEPT:
                by.pop("reason", None)
            if len(schedule.triggers) < _TRIGGERS_KEPT:
                schedule.triggers.append(self.now)
                schedule.triggered_by.append(by)
            else:
                self._record(self.now, "skipped", reason=f"{_TRIGGERS_KEPT} triggers were waiting")

    def _note(self, kind: str, text: str, by: Author) -> None:
        change = authors.change(self.now, kind, text, by)
        self.schedule.changes = [*self.schedule.changes, change][-_CHANGES_KEPT:]

    def _pause(self) -> None:
        self._end_period()
        self.schedule.is_paused = True
        if (firing := self.schedule.firing) and self.schedule.holds_back(firing):
            firing.launch = ""  # By the end of the pause, the code and the day may be others.

    def _resume(self) -> None:
        schedule = self.schedule
        if schedule.firing and schedule.holds_back(schedule.firing):
            self._take_up_again(schedule.firing)
        schedule.is_paused, schedule.since, schedule.resumed_at = False, self.now, self.now

    def _take_up_again(self, firing: Firing) -> None:
        """The time in which it was not tried does not count against it."""
        firing.tries, firing.retry_at, firing.failing_since = 0, 0, None
        firing.unserved_since = self.now if self.is_open("time") else None
        firing.is_clear = False  # A trigger may have started a run.

    def _end_period(self) -> None:
        """The times up to now stay due, whatever comes next."""
        schedule, old = self.schedule, self.schedule.definition
        if not schedule.is_paused:
            period = {"cron": old.cron, "zone": old.zone, "since": schedule.since}
            schedule.periods.append({**period, "until": self.now})
        schedule.since = self.now

    def _redefine(self, new: Definition) -> None:
        schedule, old = self.schedule, self.schedule.definition
        if (new.cron, new.zone) != (old.cron, old.zone):
            self._end_period()
        schedule.definition = new
        if schedule.firing and not self.is_starting:
            schedule.firing.retry_at = 0  # The deploy may have mended it.

    def _marked(self, note: Json) -> None:
        """It says that times were "missed", or the firing "expired", "stuck" or "given_up"."""
        schedule, firing = self.schedule, self.schedule.firing
        if "missed" in note:
            schedule.cursor = max(schedule.cursor, note["through"])
            several = {"through": note["through"]} if note["through"] > note["missed"] else {}
            self._record(note["missed"], "missed", reason=note["text"], **several)
            self._alert(note["text"])
        elif "expired" in note:
            self._finish("missed", reason=note["text"])
            self._alert(note["text"])
        elif firing:
            if self._is_news("given up" if "given_up" in note else "stuck", firing.error):
                self._alert(note["text"], firing.traceback)
            firing.is_told = True
            if "given_up" in note:
                self._finish("failed", reason=firing.error or note["text"])

    def _is_news(self, kind: str, error: str) -> bool:
        """A schedule that fails every minute must not mail every minute."""
        before, time = self.schedule.last_alerts.get(kind, (None, 0))
        if before == error and self.now < time + _REPEAT_ALERT_SECONDS:
            return False
        self.schedule.last_alerts[kind] = [error, self.now]
        return True

    def _alert(self, text: str, traceback: str = "") -> None:
        if len(self.schedule.alerts) < _ALERTS_KEPT:
            self.schedule.alerts.append({"text": text, "traceback": traceback})

    def _scheduled(self, control: Json) -> None:
        schedule = self.schedule
        self.open[self.last_event_id] = control
        if "time" not in control:
            return
        if control["is_manual"] and schedule.firing and not schedule.firing.is_manual:
            schedule.set_aside, schedule.firing = schedule.firing, None
        if schedule.firing is None:
            schedule.firing = Firing(control["time"], control["is_manual"])
            if control["is_manual"]:
                if len(schedule.triggered_by) == len(schedule.triggers):
                    schedule.firing.by = schedule.triggered_by.pop(0)
                del schedule.triggers[0]
            else:
                schedule.cursor = max(schedule.cursor, control["time"])
        firing = schedule.firing
        firing.wall, firing.is_repeat = control.get("wall", ""), control.get("is_repeat", False)
        firing.unserved_since = firing.unserved_since or self.now

    def _alert_ended(self, kind: str, facts: Any) -> None:
        schedule = self.schedule
        if kind == "ActivityTaskCompleted" and Report.decode(facts.get("result")).lacks_address:
            schedule.alert_declines += 1
            return
        schedule.alert_misses += 1
        was_taken = kind != "ActivityTaskTimedOut" or facts.get("startedEventId")
        if kind == "ActivityTaskCompleted" or (was_taken and schedule.alert_misses > _ALERT_TRIES):
            del schedule.alerts[0]
            schedule.alert_misses = schedule.alert_declines = 0

    def _build_ended(self, kind: str, facts: Any) -> None:
        if (firing := self.schedule.firing) is None:
            return
        if kind != "ActivityTaskTimedOut" or facts.get("startedEventId"):
            firing.unserved_since = None
        if kind == "ActivityTaskFailed":
            failure = Failure.decode(facts.get("reason"), facts.get("details"))
            self._failed(f"{failure.summary} (on {failure.host})", failure.traceback)
        elif kind == "ActivityTaskTimedOut":
            if facts["timeoutType"] == "START_TO_CLOSE":
                self._failed("loading the task took too long")
        elif (report := Report.decode(facts.get("result") or facts.get("details"))).unable:
            self._failed(f"{report.handed_back} (on {report.host})", report.unable["traceback"])
        elif report.fired:
            firing.error, firing.traceback, firing.failing_since = "", "", None
            self._built(firing, report.fired)

    def _built(self, firing: Firing, fired: Json) -> None:
        schedule = self.schedule
        is_overlap = fired.get("is_busy") or fired.get("closed_at", 0) > firing.time
        is_backlog = firing.time < schedule.busy_since
        if is_overlap and schedule.definition.overlap == SKIP and not is_backlog:
            self._finish("skipped", reason=f"{schedule.latest[0]} was still running")
        elif fired.get("is_busy"):
            self._hold(firing)
        elif "missed" in fired:
            text = f"The run for {firing.wall} was missed: {fired['missed']}"
            if self._is_news("missed", firing.wall.partition(" ")[0]):  # once for each day
                self._alert(text)
            self._finish("missed", reason=text)
        elif "launch" in fired:
            firing.launch = "" if schedule.holds_back(firing) else fired["launch"]
        else:
            firing.is_clear, firing.tries = True, 0

    def _hold(self, firing: Firing) -> None:
        """Wait for another execution. That is no outage, so the times behind it do not expire."""
        self.schedule.held_since = self.schedule.held_since or self.now
        firing.launch, firing.tries, firing.was_held = "", min(firing.tries + 1, 20), True
        firing.retry_at = self.now + min(2**firing.tries, _LONGEST_QUEUE_PAUSE)

    def _failed(self, error: str, traceback: str = "") -> None:
        firing = self.schedule.firing
        assert firing
        firing.error = cut(error, _ERROR_CHARS)
        firing.traceback = cut_middle(traceback, _TRACEBACK_CHARS)
        firing.failing_since = firing.failing_since or self.now
        firing.launch, firing.tries = "", min(firing.tries + 1, 20)
        firing.retry_at = self.now + min(2 ** (firing.tries - 1), _LONGEST_PAUSE)

    def _start_refused(self, cause: str, workflow_id: str) -> None:
        firing, overlap = self.schedule.firing, self.schedule.definition.overlap
        assert firing
        if cause != "WORKFLOW_ALREADY_RUNNING":
            hint = " (check the decider's IAM policy)" * (cause == "OPERATION_NOT_PERMITTED")
            since = firing.begun_at
            self._failed(f"SWF refused to start it: {cause}{hint}")
            firing.failing_since = since
        elif overlap == SKIP:
            self._finish("skipped", reason=f"{workflow_id} was still running")
        elif overlap == QUEUE or firing.has_clashed:
            self._hold(firing)
        else:
            firing.has_clashed = True

    def _started(self, execution: Json) -> None:
        schedule, firing = self.schedule, self.schedule.firing
        assert firing
        if firing.time >= schedule.busy_since:
            schedule.busy_since = self.now
        schedule.latest, schedule.last_alerts = [execution["workflowId"], execution["runId"]], {}
        if self.now < firing.time + _PUNCTUAL_SECONDS and not firing.is_manual:
            schedule.held_since = None  # The queue is empty.
        more = {"workflow_id": execution["workflowId"], "run_id": execution["runId"]}
        if firing.is_repeat and schedule.definition.names_the_hour:
            more["reason"] = f"the clocks went back, so both runs for {firing.wall} are one task"
        self._finish("started", **more)

    def _finish(self, result: str, **more: str) -> None:
        schedule = self.schedule
        assert schedule.firing
        self._record(schedule.firing.time, result, **more)
        schedule.firing, schedule.set_aside = schedule.set_aside, None
        if schedule.firing:
            self._take_up_again(schedule.firing)

    def _record(self, time: float, result: str, **more: object) -> None:
        outcome = {"time": time, "result": result, **more}
        self.schedule.outcomes = [*self.schedule.outcomes, outcome][-_OUTCOMES_KEPT:]
