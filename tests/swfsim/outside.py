"""Late data, a service that runs outside jobs, and the rules that waits must keep.

The model workers take each step with the product's own code, on a model task.
"""

import io
import json
import math
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass, field, replace
from functools import partial

from luigi_swf._pipeline.run import look, outside_job
from luigi_swf._pipeline.run.after_loss import Undecidable
from luigi_swf._protocol import names
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.launch import Launch
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._protocol.waiting import Answer, OutsideStep
from luigi_swf.errors import FormatError, JobFailed
from luigi_swf.tasks import SwfExternalJob
from swfsim import faults, reruns
from swfsim.pipeline import task
from swfsim.referee import Violation

_CANCEL_TRIES = 4


def some_faults(rng):
    return {kind: rate for kind, rate in faults.OF_WAITS.items() if rng.random() < 0.5}


def maybe_make_a_job(each, rng):
    """Its job may "fail", "hang" until it is cancelled, or hang and "crash" that attempt."""
    options = each.options
    if options.wrapper or options.batch or options.may_group or rng.random() < 0.6:
        return
    timeout = rng.choice([None, 50, 150])
    waiting = {"wait_timeout": timeout, "wait_interval": rng.choice([10, 40])}
    each.options = replace(
        options, is_outside_job=True, start_to_close=None, heartbeat=None, **waiting
    )
    each.yields, each.changed_deps, each.keeps = [], None, None
    each.script = [result for result in each.script[:1] if result != "hang"]
    each.job_seconds, mishaps = rng.choice([1, 30, 100]), ["hang", "crash"] * bool(timeout)
    if options.retries is None:  # It must not time out for ever.
        each.job_seconds = min(each.job_seconds, 30)
    each.job_script = rng.choices(["fail", *mishaps], k=rng.choice([0, 0, 0, 1, 2]))


def add_waits(tasks, rng):
    parents = [each for each in tasks if not (each.options.batch or each.options.may_group)]
    for each in tasks:
        maybe_make_a_job(each, rng)
    for number in range(rng.randint(0, 4) if parents else 0):
        parent = rng.choice(parents)
        given = {"wait_timeout": rng.choice([30, 300]), "wait_interval": rng.choice([20, 60])}
        given |= {"task_list": rng.choice(tasks).options.task_list, "notify": ("failure", "retry")}
        tasks.append(late(f"x{number}", rng.choice([None, 1, 25, 25, 200]), **given))
        rng.choice([parent.deps, *parent.yields]).append(tasks[-1].id)


def late(task_id, arrives_at, **settings):
    """Make an external task. Its data never comes if `arrives_at` is None."""
    settings |= {"is_external": True, "does_nothing": True, "family": "Data"}
    return task(task_id, arrives_at=arrives_at, **settings)


@dataclass(eq=False)
class OutsideJob:
    job: Job  # of the latest activity that has dealt with it
    began: float
    ends_at: float
    fate: str
    kept: dict = field(default_factory=dict)
    is_known: bool = False  # a history has its handle
    end_is_known: bool = False  # or its end
    end_was_seen: bool = False  # by a worker
    failed_cancels: int = 0
    left_at: float | None = None  # when its workflow stopped following it
    is_given_up: bool = False  # its task has failed for good, so it is a person's affair


class _Task(SwfExternalJob):
    def __init__(self, outside, job):
        self.submit = partial(outside.submit, job)
        self.poll = outside.poll
        self._outside = outside

    def cancel(self, handle):
        self._outside.cancel(handle)


class Outside:
    def __init__(self, world):
        self.jobs = {}  # by token, which is also the handle
        self.is_timing_out = False  # the latest run that began is only there to time out
        self._world, self._tasks, self._totals = world, world.pipeline.tasks, world.referee.totals
        self._first_runs, self._launches, self._activities = {}, {}, {}
        self._cancelled, self._moving = set(), set()
        self._planned_at, self._first_looks = {}, {}  # by execution and task
        for each in self._tasks.values():
            if each.arrives_at is not None:
                world.after(each.arrives_at, partial(world.pipeline.outputs.add, each.id))

    # The service

    def submit(self, job, token):
        if token not in self.jobs:
            earlier = [each for each in self.jobs.values() if each.job.tasks == job.tasks]
            for each in earlier:
                self._judge_second_job(each, job)
            model, now = self._tasks[job.tasks[0]], self._world.now
            fate = [*model.job_script[len(earlier) :], "ok"][0]
            ends_at = math.inf if fate in ("hang", "crash") else now + model.job_seconds
            self.jobs[token] = OutsideJob(job, now, ends_at, fate)
            self._totals["outside jobs"] += 1
        elif self.jobs[token].is_known:
            raise Violation("old token", job.tasks)
        else:
            self._totals["repeated submits"] += 1
        return token

    def poll(self, handle):
        found = self.jobs[handle]
        if self._world.faults.strikes("failed-poll"):
            raise ConnectionError("throttled")
        found.end_was_seen |= not self._is_live(found)
        if found.end_was_seen and found.fate != "ok":
            raise JobFailed(found.fate)
        return found.end_was_seen

    def cancel(self, handle):
        found = self.jobs[handle]
        if self._world.faults.strikes("failed-cancel"):
            found.failed_cancels += 1
            raise ConnectionError("throttled")
        if self._is_live(found):
            found.ends_at, found.fate = self._world.now, "cancelled"
            self._totals["cancelled jobs"] += 1
        found.end_was_seen = True

    # What workers do

    def look(self, job):
        crashes = self._world.faults.strikes("crashed-look")
        if job.handle is not None:
            found = self.jobs[json.loads(job.handle)]
            found.job = job
            found.failed_cancels += crashes and job.cancels
            return Failure("crashed") if crashes else look.take(job, [_Task(self, job)], None)
        outputs = self._world.pipeline.outputs
        answers = [(Answer.READY if n in outputs else Answer.NOT_YET, "") for n in job.tasks]
        return Failure("crashed") if crashes else Report(looks=answers)

    def ask_for_data(self, job):
        (name,) = job.tasks
        if name in self._world.pipeline.outputs:
            self._totals["waits for data that came"] += 1
            return Report()
        timeout = self._tasks[name].options.wait_timeout
        if job.queued_at < self._planned_at[job.first_run_id, name] + timeout - 0.01:
            raise Violation("early end of a wait", name)
        self._totals["waits that timed out"] += 1
        return Failure("Missing external data: a file", missing_data=True)

    def refusal(self, job):
        try:
            if job.outside and "handle" not in job.outside:
                outside_job.refuse_a_second_job(_Task(self, job), job, OutsideStep(**job.outside))
        except Undecidable as error:
            self._totals["second jobs refused"] += 1
            return Failure(str(error), final=True, never_began=True, asks_a_person=True)
        return None

    def step(self, attempt, finish):
        """Take one step of a job. `finish` is a generator that writes the task's output."""
        job, step = attempt.job, OutsideStep(**attempt.job.outside)
        model, found = _Task(self, job), self.jobs.get(step.token)
        if found:
            found.job, attempt.began = job, found.began
            self._totals["steps of jobs taken up"] += self.is_taken_up(job)
        yield 0.2
        if found and found.fate == "crash" and step.is_overdue:
            return Failure("crashed")
        try:
            step.was_finishing = False  # The model has no files to overwrite.
            with redirect_stdout(io.StringIO()):
                outcome = outside_job.take_step(model, replace(job, is_stale=False), step)
        except (JobFailed, TimeoutError) as error:
            outside_job.annotate(outcome := Failure(str(error)), error, step)
        if outcome is not None:
            yield 0.2
            is_lost = job.is_timed_by_swf and self._world.faults.strikes("lost-step")
            return None if is_lost else outcome
        if isinstance(outcome := (yield from finish), Failure):
            outside_job.annotate(outcome, None, step)
        return outcome

    def may_move(self, job):
        """A worker lacks the release. A move lets go of the jobs until it has planned."""
        self._moving.add(job.host)

    def is_stopped(self, job):
        return job.first_run_id in self._cancelled or self._world.now >= (job.deadline or math.inf)

    # What the referees ask

    def is_taken_up(self, job):
        """Tell whether an attempt goes on with a job of an earlier plan."""
        left = job.context.get("unfinished", {}).get(job.tasks[0], {}).get("job", {})
        return "handle" in left and left["token"] == job.outside.get("token")

    def with_jobs(self, processes):
        """Return all that use holds. Others may get those of a job that was once left."""
        busy = {each.job.tasks[0] for each in processes}
        followed = [each for each in self.jobs.values() if self._is_followed(each)]
        return [*processes, *(each for each in followed if each.job.tasks[0] not in busy)]

    def is_lost_for_good(self, job):
        """Call when a lost attempt counts as a failure. Tell whether its job may be running."""
        found = self.jobs.get(job.outside.get("token"))
        if not job.outside or (found and found.end_is_known):
            return False
        if found:
            found.left_at = self._world.now
        return True

    def must_not_retry(self, name):
        """Tell whether a failure of this task is final, whatever its budget."""
        latest = [each for each in self.jobs.values() if each.job.tasks == [name]][-1:]
        is_in_doubt = any(each.is_given_up == self._world.now for each in latest)
        return self._tasks[name].options.is_external or is_in_doubt

    # What SWF records

    def see(self, run_id, event):
        facts, kind = event.attributes, event.type.removeprefix("WorkflowExecution")
        if event.id == 1:
            first = self._first_runs.get(facts.get("continuedExecutionRunId"), run_id)
            self._first_runs[run_id] = first
            with suppress(FormatError):  # Tests start other programs' workflows too.
                timeout = Launch.decode(facts.get("input")).timeout
                self._launches.setdefault(first, (event.time, timeout))
        execution = self._first_runs[run_id]
        if kind == "ContinuedAsNew":
            self.is_timing_out = Launch.decode(facts["input"]).continued.is_overdue
        elif kind == "CancelRequested":
            self._cancelled.add(execution)
        elif kind == "ActivityTaskScheduled":
            self._scheduled(execution, facts)
            self._activities[run_id, event.id] = facts["activityId"]
        elif kind in ("ActivityTaskCompleted", "ActivityTaskCanceled", "ActivityTaskFailed"):
            name = self._activities[run_id, facts["scheduledEventId"]]
            self._answered(self._activities.get((execution, name)), kind, facts)
        elif kind == "Signaled" and facts["signalName"] == names.RETRY_SIGNAL:
            for each in self.jobs.values():
                each.end_was_seen |= each.job.tasks[0] in facts.get("input", "").split()
        elif kind in ("Completed", "Failed", "Canceled", "TimedOut", "Terminated"):
            self._closed(execution, kind)

    def _scheduled(self, execution, facts):
        if facts["taskList"]["name"].startswith("luigi-swf.carry."):
            return
        job = self._activities[execution, facts["activityId"]] = Job.decode(facts["input"])
        for name in job.tasks if job.kind is JobKind.LOOK and job.handle is None else ():
            first = self._first_looks.setdefault((job.host, name), job.queued_at)
            options = self._tasks[name].options
            timeout = options.wait_timeout if options.is_external else reruns.WAIT_SECONDS
            if job.queued_at > first + timeout + 0.01:
                raise Violation("endless wait", name)
            self._totals["looks for data"] += 1

    def _answered(self, job, kind, facts):
        if job is None or job.kind is JobKind.NOTIFY:
            return
        if kind == "ActivityTaskFailed":
            if job.kind is JobKind.RUN:
                self._failed(job, Failure.decode(facts["reason"], facts["details"]))
            return
        report = Report.decode(facts.get("result") or facts.get("details"))
        for name in self._tasks if report.parcel else (entry.id for entry in report.entries):
            self._planned_at.setdefault((job.first_run_id, name), self._world.now)
        if report.handle:
            self.jobs[json.loads(report.handle)].is_known = True
        if report.looks and job.handle and report.looks[0][0] in (Answer.READY, Answer.JOB_FAILED):
            self.jobs[json.loads(job.handle)].end_is_known = True

    def _failed(self, job, failure):
        self._first_looks.pop((job.host, job.tasks[0]), None)
        found = self.jobs.get(job.outside.get("token"))
        if found and not (found.end_is_known or failure.job_has_ended or self.is_stopped(job)):
            found.is_given_up = found.left_at = self._world.now
            self._totals["jobs left to a person"] += 1

    def _closed(self, execution, kind):
        started_at, timeout = self._launches[execution]
        if kind == "TimedOut" and timeout and self._world.now < started_at + timeout:
            raise Violation("early deadline", execution)
        for each in self.jobs.values():
            if each.job.first_run_id == execution:
                is_owed = each.is_known and each.failed_cancels < _CANCEL_TRIES
                if kind != "Terminated" and is_owed and self._is_kept(each):
                    raise Violation("job left running", f"{each.job.tasks}, when {kind}")
                each.left_at = each.left_at or self._world.now

    def _judge_second_job(self, old, job):
        if old.job.wf_run_id == job.wf_run_id:
            if not old.end_was_seen:
                raise Violation("two tokens", job.tasks)
            return
        # A workflow that is planned after another has left a job may not know of it.
        could_know = self._planned_at[job.first_run_id, job.tasks[0]] < (old.left_at or math.inf)
        if self._is_live(old) and could_know and not self._world.referee.has_forgotten:
            raise Violation("two jobs at once", job.tasks)

    def _is_live(self, found):
        return self._world.now < found.ends_at

    def _is_kept(self, found):
        return self._is_live(found) and not (found.left_at or found.job.host in self._moving)

    def _is_followed(self, found):
        is_in_reach = found.is_known and found.failed_cancels < _CANCEL_TRIES
        return self._is_kept(found) and (is_in_reach or not self.is_stopped(found.job))
