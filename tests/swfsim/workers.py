"""Model workers. They send what real ones do, but run the model pipeline on the skipped clock."""

import math
from collections import Counter
from contextlib import suppress

from botocore.exceptions import ClientError

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.pieces import Parcel
from luigi_swf._protocol.plan import Finding
from luigi_swf._protocol.results import Failure, Report
from swfsim.service import DOMAIN

# A worker kills an attempt by its own clock, which lags SWF's.
KILL_LAG = 2


class Workers:
    def __init__(self, world, slots, absent_until):
        self.absent_until = dict(absent_until)
        self.reported = set()  # what a host remembers having walked below, in this run
        self._world, self._slots = world, slots
        self._busy = Counter()
        lists = {each.options.task_list for each in world.pipeline.tasks.values()}
        self._lists = [world.launch.only_list] if world.launch.only_list else sorted(lists)

    def poll(self):
        """Fill the free slots."""
        world = self._world
        for name in self._lists:
            while (
                self._busy[name] < self._slots
                and self.absent_until.get(name, 0) <= world.elapsed
                and world.engine.has_task("PollForActivityTask", DOMAIN, name)
            ):
                polled = world.swf.poll_for_activity_task(domain=DOMAIN, taskList={"name": name})
                if polled["taskToken"] and not world.faults.strikes("vanished-poll"):
                    self._busy[name] += 1
                    self._step(name, Attempt(world, polled).live())

    def _step(self, name, life):
        wait = next(life, None)
        if wait is None:
            self._busy[name] -= 1
        else:
            self._world.after(wait, lambda: self._step(name, life))


class Attempt:
    """One activity in a worker. Its generators yield the seconds that pass."""

    def __init__(self, world, polled):
        self.job = Job.decode(polled["input"])
        self.kept = {}
        self._world, self._pipeline, self._polled = world, world.pipeline, polled
        self._token = {"taskToken": polled["taskToken"]}
        self._limit = world.now + (self.job.start_to_close or math.inf)

    def live(self):
        referee, is_run = self._world.referee, self.job.kind is JobKind.RUN
        if is_run:
            referee.process_started(self)
        outcome = yield from self._work()
        if is_run:
            referee.process_ended(self)
        if is_run and outcome == Report() and self._world.faults.strikes("late-report"):
            yield from self._report_late()
        elif outcome and not self._world.faults.strikes("unreported-result"):
            try:
                self._report(outcome)
            except ClientError as error:
                assert error.response["Error"]["Code"] == "UnknownResourceFault", error
                self._take_back_marker(outcome)
        else:
            self._take_back_marker(outcome)

    def _take_back_marker(self, outcome):
        """Nobody could know of a failure that follows the marker, if its report is lost as well."""
        pipeline = self._pipeline
        for each in self.job.tasks if isinstance(outcome, Failure) else ():
            if pipeline.tasks[each].has_marker and each in pipeline.partial:
                pipeline.outputs.discard(each)

    def _report_late(self):
        """The worker is cut off until just after SWF has given the attempt up."""
        world, job = self._world, self.job
        with suppress(ClientError):
            world.swf.record_activity_task_heartbeat(**self._token)
            yield min(job.heartbeat, self._limit - world.now) + 1
            late = {"activity": self._polled["activityId"], "tasks": job.tasks, "finished": True}
            late["late"] = job.first_run_id
            self._signal(names.LATE_SIGNAL, payload.encode(late, job.format))

    def _work(self):
        job, world = self.job, self._world
        if world.faults.strikes("lost-worker"):
            return (yield from self._fall_silent())
        if job.format >= 2 and job.kind is not JobKind.NOTIFY and world.faults.strikes("hand-back"):
            yield 0.1
            return Report(handed_back="it cannot")
        if job.kind is JobKind.RUN:
            return (yield from self._run())
        yield 0.1
        if job.kind is JobKind.PLAN:
            return Failure("crashed") if world.faults.strikes("failed-plan") else self._plan()
        if world.faults.strikes("failed-mail"):
            return Failure("the mail server is down")
        world.referee.delivered(job.notices)
        return Report()

    def _fall_silent(self):
        """Cut off from SWF, the process lives on until its worker's own deadline."""
        yield min(self.job.heartbeat, self._limit - self._world.now) + KILL_LAG

    def _plan(self, **start):
        start = start or {"asked": self.job.tasks}
        reported = self._world.workers.reported
        entries = self._pipeline.plan(self.job.task_list, reported=reported, **start)
        reported.update(entry.id for entry in entries if entry.deps)
        return Report(entries, yielded=start.get("yielded"))

    def _run(self):
        job, pipeline, referee = self.job, self._pipeline, self._world.referee
        task = pipeline.tasks[job.tasks[0]]
        yield 0.01
        if job.unplanned:
            report = self._plan(asked=[task.id])
            finding = report.entries[0].finding
            if finding is Finding.BROKEN:
                return Failure("requires() raised")
            return Report(skipped=True) if finding is Finding.COMPLETE else report
        exists = task.options.wrapper or pipeline.outputs >= {*job.tasks}
        if job.only_check or (job.skip_if_complete and task.has_marker and exists):
            if exists:
                referee.accepts(job.tasks)
            return Report(skipped=exists, incomplete=not exists)
        pipeline.attempted.update(job.tasks)
        deps = pipeline.requires(task.id)
        if job.requires in (None, names.digest(deps)):
            for each in job.tasks:
                referee.relies_on(job, each, pipeline.requires(each))
        elif job.failed or not self._are_met(deps):
            report = self._plan(asked=[task.id])
            return Report(skipped=True) if report.entries[0].finding is Finding.COMPLETE else report
        for group in task.yields:
            if names.digest(group) in {*job.yields, *job.failed}:
                referee.relies_on(job, task.id, group)
            elif not self._are_met(group):
                return self._plan(yielded=group, by=task.id)
        return (yield from self._body(task))

    def _are_met(self, deps):
        return all(self._pipeline.is_met(dep, self.job.task_list) for dep in deps)

    def _body(self, task):
        result = self._pipeline.next_result(task.id)
        if not task.options.wrapper and not task.has_marker:
            self._write_partly()
        if result == "lose":
            return (yield from self._fall_silent())
        seconds = math.inf if result == "hang" else task.seconds
        if task.keeps:
            self.kept = task.keeps
            message = {"activity": self._polled["activityId"], "keep": task.keeps}
            self._signal(names.RELEASE_SIGNAL, payload.encode(message, self.job.format))
        end = min(self._world.now + seconds, self._limit + KILL_LAG)
        while end - self._world.now > self.job.heartbeat / 2:
            yield self.job.heartbeat / 2
            try:
                beat = self._world.swf.record_activity_task_heartbeat(**self._token)
            except ClientError:
                return None
            if beat["cancelRequested"] and self._world.referee.cancelled:
                return "cancelled"
        yield end - self._world.now
        if end >= self._limit:
            return None
        if result != "ok":
            if not task.options.wrapper:
                self._write_partly()  # Even a marker may be followed by an exception.
            return Failure("boom", f"Traceback of {task.id}", "ValueError", result == "final")
        self._pipeline.outputs.update(self.job.tasks)
        self._pipeline.partial.difference_update(self.job.tasks)
        return Report()

    def _write_partly(self):
        self._pipeline.outputs.update(self.job.tasks)
        self._pipeline.partial.update(self.job.tasks)

    def _report(self, outcome):
        swf, world, format = self._world.swf, self._world, self.job.format
        if outcome == "cancelled":
            world.referee.sending = Report()
            swf.respond_activity_task_canceled(**self._token, details=Report().encode(format))
            return
        if isinstance(outcome, Failure):
            world.referee.sending = outcome
            swf.respond_activity_task_failed(**self._token, **outcome.encode(format))
            return
        text, world.referee.sending = outcome.encode(format), outcome
        if not payload.fits(text):
            parcel = Parcel(text)
            for piece in parcel.pieces:
                if world.faults.strikes("lost-piece"):
                    return  # The worker dies halfway.
                self._signal(names.PIECE_SIGNAL, piece)
            text = Report(parcel=parcel.name).encode(format)
        if (
            outcome.handed_back
            or outcome.incomplete
            or (outcome.entries and self.job.kind is JobKind.RUN)
        ):
            swf.respond_activity_task_canceled(**self._token, details=text)
        else:
            swf.respond_activity_task_completed(**self._token, result=text)

    def _signal(self, name, text):
        self._world.signal(name, text, self._polled["workflowExecution"]["runId"])
