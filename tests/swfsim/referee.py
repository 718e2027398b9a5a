"""Judge a workflow from what SWF recorded and what the workers did, not from the decider's state.

The rules are written out again here on purpose: nothing is imported from the decider.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.plan import MUTEX, RESOURCE, Finding

_FREE_LOSSES = 3
_GRACE_SECONDS = 3
_WORD_SECONDS = 15
_ENDINGS = {"Completed": "success", "Failed": "failure", "Canceled": "cancel"}


class Violation(AssertionError):
    def __init__(self, rule, detail):
        super().__init__(f"{rule}: {detail}")
        self.rule = rule


@dataclass
class Record:
    """What is known of one task."""

    found_complete: bool = False
    required: list[str] | None = None
    yielded: list[str] = field(default_factory=list)
    starts: int = 0
    succeeded: bool = False
    marked: bool = False
    failures: int = 0
    losses: int = 0
    granted: int = 0
    is_final: bool = False
    ever_out: bool = False
    not_before: float = 0
    last_loss: str | None = None  # its activity id

    @property
    def deps(self):
        return {*(self.required or ()), *self.yielded}


@dataclass
class Dying:
    """An attempt that SWF has timed out, until a decider must have taken that in."""

    job: Job
    is_own_limit: bool
    due: float


class Referee:
    def __init__(self, pipeline, launch, may_overflow=False, may_be_fatal=False):
        self.pipeline, self.launch = pipeline, launch
        self.records = defaultdict(Record, {pipeline.root.id: Record()})
        self.totals = Counter()
        self.mail = []
        self.sending = None  # the outcome that a worker is reporting
        self.cancelled = False
        self.outside = None
        self._may_overflow, self._may_be_fatal = may_overflow, may_be_fatal
        self._open, self._started, self._processes = {}, set(), []
        self._ids, self._started_at = {}, {}
        self._dying, self._kills = {}, {}  # by activity id
        self._groups = {}  # by activity id: the whole job, and the current task's position
        self._lost_groups, self._carried = {}, {}  # by activity id: its job; when it is given up
        self._finished, self._lost_surveys = set(), Counter()
        self._unheard = set()  # groups whose last heartbeat went to an earlier run
        self._now = self._worked_until = 0
        self._cancel_met_work = self._left_attempts = self._is_restoring = False
        self._signals = 0
        self._notices_due, self._notices_allowed = Counter(), Counter()
        self._notices_recorded, self._mail_troubles = Counter(), Counter()

    # What workers do

    def process_started(self, attempt):
        self._processes.append(attempt)
        running, used = Counter(), Counter()
        for each in self._processes:
            running.update(each.job.tasks)
        for each in self.outside.with_jobs(self._processes):
            for name, amount in self._options(each.job.tasks[0]).holds:
                used[name] += min(amount, each.kept.get(name.removeprefix(RESOURCE), amount))
        if twice := [task for task, count in running.items() if count > 1]:
            raise Violation("two attempts at once", twice)
        for name, amount in used.items():
            if name.startswith(MUTEX) and amount > 1:
                raise Violation("two holders of a mutex", name)
            if amount > self.launch.settings.resources.get(name.removeprefix(RESOURCE), 1):
                raise Violation("resource limit", name)

    def process_ended(self, attempt):
        self._processes.remove(attempt)

    def finished(self, tasks):
        self._finished.update(tasks)

    def relies_on(self, job, task, group):
        """An attempt goes ahead because the decider vouches for these dependencies."""
        ordered = sorted(group)
        excused = {ordered[place] for place in job.failed.get(names.digest(group), ())}
        is_grouped = self._options(task).may_group
        for dep in group:
            if is_grouped and dep in self._finished:
                continue  # It may have just run in the same group, which has yet to report.
            if not (self._has_been_bad(dep) if dep in excused else self._is_good(dep)):
                raise Violation("dependency order", f"{task} ran before {dep}")
        if len(excused) > self._tolerance(task):
            raise Violation("tolerance", f"{task} ran without {excused}")
        self.totals["tolerated failures"] += len(excused)

    def accepts(self, tasks):
        """A worker skips these, as complete() is true."""
        if partial := self.pipeline.partial.intersection(tasks):
            raise Violation("partial output", partial)
        self.totals["skips"] += 1

    def delivered(self, notices):
        self.mail += notices

    # What SWF records

    def see(self, kind, time, facts):
        self._now = time
        if handler := getattr(self, f"_on_{kind}", None):
            handler(facts)
        elif kind.startswith("WorkflowExecution") and kind[17:] in _ENDINGS:
            self._judge_ending(_ENDINGS[kind[17:]])
        elif facts.get("cause") == "OPEN_ACTIVITIES_LIMIT_EXCEEDED" and not self._may_be_fatal:
            raise Violation("open-activity limit", facts)

    def _on_WorkflowExecutionTerminated(self, facts):
        raise Violation("history limit", facts["cause"])

    def _on_WorkflowExecutionTimedOut(self, facts):
        if not self.launch.timeout:
            raise Violation("stall", "nothing happened until the workflow timed out")
        is_told = ("failure", None) in map(_key, self.mail) or self._mail_troubles["failure"] >= 4
        if "failure" in self.launch.settings.notify and not (is_told or self.cancelled):
            raise Violation("missing notification", "of the deadline")

    def _on_WorkflowExecutionCancelRequested(self, facts):
        if not self.cancelled:
            self._cancel_met_work = any(
                job.kind is not JobKind.NOTIFY for job in self._open.values()
            )
        self.cancelled = True

    def _on_WorkflowExecutionContinuedAsNew(self, facts):
        if self.outside.is_timing_out:
            return  # Whatever is open ends with the workflow.
        going_on = [key for key in self._started if self._run_tasks(self._open[key])]
        if (left := self._open.keys() - going_on) and not self._may_overflow:
            raise Violation("abandoned attempt", [self._open[key].tasks for key in left])
        self.totals["emergency rollovers"] += bool(left)
        if self._dying and not self._may_overflow:
            raise Violation("abandoned attempt", f"the timeout of {self._dying} was dropped")
        for activity in list(self._dying):
            self._settle(activity, self._dying.pop(activity))
        self._left_attempts = any(map(self._run_tasks, self._open.values())) or bool(
            self._lost_groups
        )
        self._is_restoring = True
        # Until they are scheduled again, they go by their ids.
        self._open = {self._ids[key]: self._open[key] for key in going_on}
        self._ids |= {name: name for name in self._open}
        self._unheard.update(self._open)
        self._started, self._carried = set(self._open), dict.fromkeys(self._open, math.inf)

    def _on_MarkerRecorded(self, facts):
        if facts["markerName"] == names.CHECKPOINT_MARKER:
            _, number, count, _ = facts["details"].split(" ", 3)
            self._is_restoring = int(number) + 1 < int(count)
            for name in self._carried:
                job = self._open[name]
                lease = max(job.heartbeat * job.patience, job.lost_timeout)
                self._carried[name] = self._now + lease if job.is_timed_by_swf else math.inf
        elif facts["markerName"] == names.REPLAN_MARKER:
            self._may_be_fatal |= self._left_attempts
            self.records = defaultdict(Record, {self.pipeline.root.id: Record()})
            self.pipeline.outputs -= self.pipeline.partial  # Planning afresh forgets who failed.
            self._notices_due.clear()
            self._kills.clear()
            self._notices_allowed.update((event, None) for event in (*_ENDINGS.values(), "late"))
        elif facts["markerName"] == names.UNRUNNABLE_MARKER and not self._may_be_fatal:
            raise Violation("final state", "a task was declared unrunnable")

    def _on_DecisionTaskStarted(self, facts):
        for name, until in () if self._is_restoring else list(self._carried.items()):
            if name in self._open and (self._now >= until or name in self._kills):
                self._give_up_carried(name)
        for activity, dying in list(self._dying.items()):
            if self._now >= dying.due:
                self._settle(activity, self._dying.pop(activity))

    def _settle(self, activity, dying):
        """A task has run too long only if its worker says so."""
        job, why = dying.job, self._kills.get(activity)
        if activity in self._groups:
            self._lost_groups[activity] = job
            if job.beats_each:
                self._take_survey(activity, None)
            return
        is_loss = not dying.is_own_limit or why != "overran"
        due = None if self.cancelled else self._notices_due
        for task in job.tasks:
            record = self.records[task]
            if is_loss and (why == "cut-off" or record.losses < _FREE_LOSSES):
                if why != "cut-off":
                    record.losses, record.last_loss = record.losses + 1, activity
                self.totals["lost attempts"] += 1
                # A signal may have sent it back to wait for a dependency, which is no retry yet.
                self._expect("retry", task, None if self._signals else due)
            else:
                self._fail(task, self.outside.is_lost_for_good(job), due)

    def _give_up_carried(self, key):
        name = self._ids[key]
        is_dead, until = name in self._kills, self._carried.pop(name)
        job, due = self._close({"scheduledEventId": key}), until + _GRACE_SECONDS
        self._dying[name] = Dying(
            job, self._kills.get(name) == "overran", self._now if is_dead else due
        )

    def _advance(self, activity, finished, is_last):
        """The tasks of a group that come before the current one have succeeded."""
        if activity not in self._groups:
            return
        whole, position = self._groups[activity]
        for number in range(position, finished):
            task = whole.tasks[number]
            if task not in self._finished:
                raise Violation("partial output", f"{task} of a group never finished")
            self.records[task].succeeded = True
            self.records[whole.tasks[number + 1]].starts += 1
            self._expect("success", task, self._notices_due)
            self.totals["grouped tasks"] += 1
        self._groups[activity] = whole, (position := max(position, finished))
        job = whole.member(position)
        self._open |= {key: job for key in self._open if self._ids[key] == activity}
        if activity in self._dying:
            self._dying[activity].job = job
        if activity in self._lost_groups:
            self._lost_groups[activity] = job
        if is_last or position + 1 == len(whole.tasks):
            del self._groups[activity]
            if activity in self._lost_groups:
                self._settle(activity, Dying(self._lost_groups.pop(activity), False, 0))

    def _take_survey(self, activity, finished):
        if activity in self._lost_groups:
            whole, position = self._groups[activity]
            self._advance(activity, position + (finished or 0), is_last=True)
            again = [
                t
                for t in whole.tasks[position:]
                if t in self._finished and not self.records[t].succeeded
            ]
            is_readable = not (
                activity in self._unheard if whole.beats_each else self.pipeline.has_lost_outputs
            )
            if (finished is not None or whole.beats_each) and is_readable and len(again) > 1:
                raise Violation("repeated work", again)
            self.totals["groups lost with heartbeats" if whole.beats_each else "surveys"] += 1
            self.totals["surveys that found outputs"] += bool(finished)

    def _on_WorkflowExecutionSignaled(self, facts):
        name = facts["signalName"]
        if name in (names.LATE_SIGNAL, names.SPLIT_SIGNAL):
            late = payload.decode(facts["input"])
            self._advance(late["activity"], late.get("group", {}).get("finished", 0), is_last=True)
        if name == names.LATE_SIGNAL:
            (self._take_late_report if late["finished"] else self._take_kill)(late)
        if name not in (names.RETRY_SIGNAL, names.MARK_DONE_SIGNAL) or self.cancelled:
            return
        running = {task for key in self._started for task in self._run_tasks(self._open[key])}
        for task in facts.get("input", "").split():
            if task not in self.records or self.records[task].succeeded:
                continue
            record = self.records[task]
            self._signals += 1
            if name == names.RETRY_SIGNAL:
                record.granted, record.is_final, record.not_before = record.granted + 1, False, 0
            elif task not in running:
                record.marked = True

    def _take_late_report(self, late):
        """Within the grace, it undoes the timeout."""
        dying = self._dying.get(late["activity"])
        if dying and dying.job.tasks != late["tasks"]:  # The group's next task never began.
            self._take_kill(late | {"why": ""})
        elif self._dying.pop(late["activity"], None):
            for task in late["tasks"]:
                self.records[task].succeeded = True
                self._expect("success", task, self._notices_due)
                self.totals["late reports"] += 1

    def _take_kill(self, late):
        activity = late["activity"]
        self._kills[activity] = late["why"]
        if activity in self._dying:
            self._dying[activity].due = self._now
        for record in (self.records[task] for task in late["tasks"] if task in self.records):
            if late["why"] == "cut-off" and record.last_loss == activity:
                record.losses, record.last_loss = record.losses - 1, None
                self.totals["forgiven losses"] += 1

    def scheduled(self, key, facts):
        self._ids[key] = name = facts["activityId"]
        if facts["taskList"]["name"].startswith("luigi-swf.carry."):
            self._open[key] = self._open.pop(name)
            self._started ^= {name, key}
            return
        self._open[key] = job = Job.decode(facts["input"])
        self._kills.pop(name, None)
        is_group = job.kind is JobKind.RUN and bool(job.group)
        if is_group:
            self._open[key], self._groups[name] = job.member(0), (job, 0)
        self.totals[f"{job.kind.value} activities"] += 1
        self.totals["batches"] += len(self._run_tasks(job)) > 1 and not is_group
        for task in self._run_tasks(job):
            record = self.records[task]
            if record.succeeded:
                raise Violation("attempt after success", task)
            if self._is_out(task):
                raise Violation("retry budget", task)
            if self._now < record.not_before - 1e-6:
                raise Violation("backoff", f"{task} is {record.not_before - self._now} s early")

    def _on_ActivityTaskStarted(self, facts):
        self._started.add(facts["scheduledEventId"])
        self._started_at[facts["scheduledEventId"]] = self._now
        if self._carried.pop(self._ids[facts["scheduledEventId"]], None):
            return
        for task in self._run_tasks(self._open[facts["scheduledEventId"]]):
            self.records[task].starts += 1

    def _on_ActivityTaskCompleted(self, facts):
        job = self._answered(facts)
        if job.kind is JobKind.SURVEY:
            group = self._ids[facts["scheduledEventId"]].removesuffix("~survey")
            self._take_survey(group, self.sending.finished)
        self._take_plan(job, self.sending)
        if job.kind is JobKind.NOTIFY:
            self._notices_recorded.update(map(_key, job.notices))
        for task in self._run_tasks(job):
            self.records[task].succeeded = True
            if not self.sending.skipped:
                self._expect("success", task, self._notices_due)

    def _on_ActivityTaskCanceled(self, facts):
        if self._ids[facts["scheduledEventId"]] in self._carried:
            self._give_up_carried(facts["scheduledEventId"])
            return
        job = self._answered(facts)
        if facts["startedEventId"] and self.sending.entries:
            self._take_plan(job, self.sending)
            self.totals["yields" if self.sending.yielded else "replans"] += 1
        self.totals["withdrawals"] += not facts["startedEventId"]

    def _on_ActivityTaskFailed(self, facts):
        job = self._answered(facts)
        self._note_mail_trouble(job, 1)
        for task in self._run_tasks(job):
            self._fail(task, self.sending.final, None if self.cancelled else self._notices_due)

    def _on_ActivityTaskTimedOut(self, facts):
        name = self._ids[facts["scheduledEventId"]]
        if name in self._carried:
            self._give_up_carried(facts["scheduledEventId"])
            return
        beat = payload.decode(facts["details"]) if "details" in facts else {}
        if beat:
            self._unheard.discard(name)
        self._advance(name, beat.get("group", {}).get("finished", 0), is_last=False)
        job = self._close(facts)
        if job.kind is JobKind.SURVEY:
            self._lost_surveys[name] += 1
            if self._lost_surveys[name] > _FREE_LOSSES:
                self._take_survey(name.removesuffix("~survey"), None)
        self._note_mail_trouble(job, 1 if facts["startedEventId"] else 2)
        if not (facts["startedEventId"] and self._run_tasks(job)):
            return
        key, is_silent = facts["scheduledEventId"], facts["timeoutType"] == "HEARTBEAT"
        dying = Dying(job, job.own_heartbeat or not is_silent, self._now + _GRACE_SECONDS)
        if self._ids[key] in self._kills:
            dying.due = self._now
        elif dying.is_own_limit:
            heard = self._now if "details" in facts else self._started_at[key]
            lease_ends = self._now if is_silent else heard + job.heartbeat * job.patience
            dying.due = max(self._now, lease_ends) + _WORD_SECONDS
        self._dying[self._ids[key]] = dying

    def _answered(self, facts):
        finished = self.sending.group.get("finished", 0) if facts["startedEventId"] else 0
        self._advance(self._ids[facts["scheduledEventId"]], finished, is_last=True)
        return self._close(facts)

    def _close(self, facts):
        self._started.discard(facts["scheduledEventId"])
        job = self._open.pop(facts["scheduledEventId"])
        if job.kind is not JobKind.NOTIFY:
            self._worked_until = self._now
        return job

    def _take_plan(self, job, report):
        for entry in report.entries:
            record = self.records[entry.id]
            record.found_complete |= entry.finding is Finding.COMPLETE
            is_news = record.required is None or [entry.id] == self._run_tasks(job)
            if entry.finding is Finding.PENDING and is_news:
                record.required = entry.deps
        for task in job.tasks if report.yielded else ():
            self.records[task].yielded += report.yielded

    def _fail(self, task, is_final, due):
        record, options = self.records[task], self._options(task)
        record.failures += 1
        record.is_final = is_final or self.outside.must_not_retry(task)
        if self._is_out(task):
            record.ever_out = True
            self.totals["final failures"] += 1
            self._expect("failure", task, due)
            return
        growth = options.retry_backoff ** min(record.failures - 1, 100)
        record.not_before = self._now + min(options.retry_delay * growth, options.retry_max_delay)
        self.totals["backoffs" if options.retry_delay else "immediate retries"] += 1
        self._expect("retry", task, due)

    def _expect(self, event, task, due):
        if event in self._options(task).notify or f"task-{event}" in self.launch.settings.notify:
            self._notices_allowed[event, task] += 1
            if due is not None and (event == "success" or not self.records[task].marked):
                due[event, task] += 1

    def _note_mail_trouble(self, job, weight):
        if job.kind is JobKind.NOTIFY and job.notices:
            self._mail_troubles[job.notices[0]["event"]] += weight

    # What follows from the record

    def is_in_doubt(self, task):
        """In a group, or just after a timeout, a signal may find the task running or not."""
        in_groups = (task in job.tasks for job, _ in self._groups.values())
        if self._options(task).is_outside_job and not self._is_out(task):
            return True  # Its job may be under way or not.
        return any(in_groups) or any(task in each.job.tasks for each in self._dying.values())

    def _options(self, task):
        return self.pipeline.tasks[task].options

    def _run_tasks(self, job):
        return job.tasks if job.kind is JobKind.RUN else []

    def _tolerance(self, task):
        options = self._options(task)
        share = math.floor(options.tolerated_fraction * len(self.records[task].deps) + 1e-9)
        return max(options.tolerated_count, share)

    def _is_out(self, task):
        record, retries = self.records[task], self._options(task).retries
        return record.is_final or (
            retries is not None and record.failures > retries + record.granted
        )

    def _was_complete(self, task):
        record = self.records[task]
        if record.starts or not self._options(task).wrapper:
            return record.found_complete and not record.starts
        return record.required is not None and all(map(self._was_complete, record.required))

    def _is_good(self, task):
        record = self.records[task]
        return record.succeeded or record.marked or self._was_complete(task)

    def _is_bad(self, task):
        if self._is_good(task):
            return False
        deps = self.records[task].deps
        return self._is_out(task) or sum(map(self._is_bad, deps)) > self._tolerance(task)

    def _has_been_bad(self, task):
        record = self.records[task]
        return record.ever_out or any(map(self._has_been_bad, record.deps))

    def _judge_ending(self, ending):
        if self._open and not self._may_be_fatal:
            raise Violation("abandoned attempt", "the workflow closed over open activities")
        if self._may_be_fatal:
            return
        if ending == "cancel":
            if not self.cancelled:
                raise Violation("final state", "cancelled unasked")
        elif self._cancel_met_work:
            raise Violation("final state", f"{ending} in spite of a cancel request")
        else:
            self._judge_graph(ending)
        self._judge_mail(ending)

    def _judge_graph(self, ending):
        root = self.pipeline.root.id
        if self._is_good(root) != (ending == "success"):
            raise Violation("final state", f"{ending}, but the root is {self.records[root]}")
        if ending == "success" and self._signals:
            return  # What is left below a mark, or retried too late, need not run.
        for task in list(self.records):
            if not self._is_good(task) and not self._is_bad(task):
                raise Violation("final state", f"{task} could still run: {self.records[task]}")
        window_ends = self._worked_until + self.launch.settings.retry_window
        if ending == "failure" and self._now < window_ends - 1e-6:
            raise Violation("retry window", f"closed {window_ends - self._now} s early")

    def _judge_mail(self, ending):
        due, allowed = self._notices_due, self._notices_allowed
        if ending in self.launch.settings.notify:
            due[ending, None] = 1
        allowed[ending, None] += 1
        allowed["late", None] += 1
        allowed["stalled", None] += self.totals["plan activities"] + self.totals["run activities"]
        allowed["failure", None] += self._signals
        for (event, task), count in (due - Counter(map(_key, self.mail))).items():
            if self._mail_troubles[event] < 4:
                raise Violation("missing notification", f"{count} of {event} for {task}")
        if extra := self._notices_recorded - allowed:
            raise Violation("repeated notification", extra)
        self.totals["notices"] += len(self.mail)


def _key(notice):
    return notice["event"], None if notice.get("of_workflow") else notice["task"]
