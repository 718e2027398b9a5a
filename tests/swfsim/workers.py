"""Model workers. They send what real ones do, but run the model pipeline on the skipped clock."""

import math
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import partial

from botocore.exceptions import ClientError

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.groups import GROUP_SECONDS
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.pieces import Parcel
from luigi_swf._protocol.plan import Evidence, Finding
from luigi_swf._protocol.results import CUT_OFF, OVERRAN, Failure, Report
from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf.worker.notices import filled_in
from swfsim.group import Group, survey
from swfsim.lease import Lease
from swfsim.service import DOMAIN

# A worker kills an attempt by its own clock, which lags SWF's.
KILL_LAG = 2


class Workers:
    def __init__(self, world, slots, absent_until):
        self.absent_until = dict(absent_until)
        self.is_sick = False  # none of them can import the pipeline
        self.busy_elsewhere = []  # the slots of others that they then name, as before format 3
        self.reported = set()  # what a host remembers having walked below, in this run
        self._world, self._slots = world, slots
        self._busy = Counter()
        lists = {each.options.task_list for each in world.pipeline.tasks.values()}
        self._lists = [world.launch.only_list] if world.launch.only_list else sorted(lists)
        self._lists.append(names.alert_list(world.launch.only_list))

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
                is_remote = not world.launch.only_list
                if polled["taskToken"] and not (
                    is_remote and world.faults.strikes("vanished-poll")
                ):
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
        job = Job.decode(polled["input"])
        self._group, self._lease = Group(world, job), Lease(world, polled, job)
        self.job, self.kept = self._group.current, {}
        self._world, self._pipeline, self._id = world, world.pipeline, polled["activityId"]
        self._limit = world.now + (job.start_to_close or math.inf)
        self._silence = job.heartbeat * job.patience

    def live(self):
        referee, is_run, goes_on = self._world.referee, self.job.kind is JobKind.RUN, True
        while goes_on:
            self.job, self._lease.details = self._group.current, self._group.beat
            if is_run:
                referee.process_started(self)
            outcome = yield from self._work()
            if is_run:
                referee.process_ended(self)
            goes_on = self._group.go_on(outcome, self._lease)
        if outcome in (OVERRAN, CUT_OFF):
            yield from self._report_kill(outcome)
            return
        if is_run and outcome == Report() and self._strikes("late-report"):
            yield from self._report_late()
        elif not (
            outcome
            and not self._strikes("unreported-result")
            and (yield from self._lease.across_runs(partial(self._report, outcome)))
        ):
            self._take_back_marker(outcome)

    def _take_back_marker(self, outcome):
        """Nobody could know of a failure that follows the marker, if its report is lost as well."""
        pipeline = self._pipeline
        for each in self.job.tasks if isinstance(outcome, Failure) else ():
            if pipeline.tasks[each].has_marker and each in pipeline.partial:
                pipeline.outputs.discard(each)

    def _report_kill(self, why):
        world, job = self._world, self.job
        if not job.is_timed_by_swf:
            failure = Failure.overran("swf_start_to_close_timeout", job.start_to_close)
            yield from self._lease.across_runs(partial(self._report, failure))
        else:
            yield world.rng.choice([0, 0, 60]) if why == CUT_OFF else 0
            self._tell_late(finished=False, why=why)

    def _report_late(self):
        """The worker is cut off until just after SWF has given the attempt up."""
        with suppress(ClientError):
            self._lease.beat()
            yield min(self._silence, self._limit - self._world.now) + 1
            self._tell_late(finished=True)

    def _tell_late(self, **told):
        late = {"activity": self._id, "tasks": self.job.tasks, "late": self.job.first_run_id}
        self._tell(names.LATE_SIGNAL, late | told | self._group.told)

    def _work(self):
        job, world = self.job, self._world
        if self._strikes("lost-worker"):
            return (yield from self._fall_silent())
        if self._world.workers.is_sick:
            yield 0.5
            unable = {"worker": "sick", "traceback": ""}
            if world.workers.busy_elsewhere:
                unable["others"] = world.workers.busy_elsewhere
            return Report(handed_back="no pandas", host="box", unable=unable)
        if job.kind is not JobKind.NOTIFY and world.faults.strikes("hand-back"):
            yield 0.1
            return Report(handed_back="it cannot")
        if job.kind is JobKind.RUN:
            return (yield from self._run())
        yield 0.1
        if job.kind is JobKind.LOOK:
            return world.outside.look(job)
        if job.kind is JobKind.SURVEY:
            return survey(self._pipeline, job)
        if job.kind is JobKind.PLAN:
            return Failure("crashed") if world.faults.strikes("failed-plan") else self._plan()
        if world.faults.strikes("failed-mail"):
            return Failure("the mail server is down")
        if job.notices_at:
            run_id = self._lease.run_id
            with world.in_charge():
                job = filled_in(world.swf, job, WorkerInfo(DOMAIN, world.workflow_id, run_id))
        world.referee.delivered(job.notices)
        return Report()

    def _strikes(self, loss):
        return self.job.is_timed_by_swf and self._world.faults.strikes(loss)

    def _fall_silent(self):
        """Cut off from SWF, the process lives on until its worker's own deadline."""
        is_leased = self._lease.expires < math.inf
        silence = self._lease.expires - self._world.now if is_leased else self._silence
        yield max(0, silence) + KILL_LAG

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
        if job.only_check or (job.evidence == Evidence.VANISHED and task.has_marker and exists):
            if exists:
                referee.accepts(job.tasks)
            return Report(skipped=exists, incomplete=not exists)
        if task.options.is_external:
            return self._world.outside.ask_for_data(job)
        if refusal := self._world.outside.refusal(job):
            return refusal
        if job.outside.get("handle"):
            return (yield from self._world.outside.step(self, self._body(task)))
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
        if job.outside:
            return (yield from self._world.outside.step(self, finish=None))
        return (yield from self._body(task))

    def _are_met(self, deps):
        return all(self._pipeline.is_met(dep, self.job.task_list) for dep in deps)

    def _body(self, task):
        result = self._pipeline.next_result(task.id)
        if not task.options.wrapper and not task.has_marker:
            self._write_partly()
        if result == "lose" and self.job.is_timed_by_swf:
            return (yield from self._fall_silent())
        if (result == "cut-off" and self.job.is_timed_by_swf) or (
            self._strikes("outage") and result == "ok"
        ):
            yield from self._fall_silent()
            return CUT_OFF
        if result == "mute":
            yield self.job.heartbeat
            return OVERRAN
        seconds = math.inf if result == "hang" else task.seconds
        if task.keeps:
            self.kept = task.keeps
            self._tell(names.RELEASE_SIGNAL, {"activity": self._id, "keep": task.keeps})
        world, lease = self._world, self._lease
        end = min(world.now + seconds, self._limit + KILL_LAG * self.job.is_timed_by_swf)
        if self._group.progress and seconds > GROUP_SECONDS:
            yield GROUP_SECONDS
            self._group.is_split = True
            if not self._strikes("lost-message"):
                self._tell(names.SPLIT_SIGNAL, {"activity": self._id, **self._group.told})
        while end > (
            due := min(world.now + self.job.heartbeat / 2, lease.expires - self.job.heartbeat / 2)
        ):
            yield max(0, due - world.now)
            try:
                is_requested = lease.beat()
            except ClientError:
                if not (yield from lease.follow(until=min(end, self._limit))):
                    if world.now >= self._limit:
                        return OVERRAN
                    if world.now < end:
                        return None
                    break
                is_requested = False
            if lease.is_cancelled or (is_requested and world.outside.is_stopped(self.job)):
                return "cancelled"
        yield max(0, end - world.now)
        if end >= self._limit:
            return OVERRAN
        if result != "ok":
            if not task.options.wrapper:
                self._write_partly()  # Even a marker may be followed by an exception.
            if result == "fail-at-length":
                return Failure("boom", self._world.rng.randbytes(1_000).hex())
            return Failure("boom", f"Traceback of {task.id}", "ValueError", result == "final")
        self._pipeline.outputs.update(self.job.tasks)
        self._pipeline.partial.difference_update(self.job.tasks)
        self._pipeline.outputs.update(filter(None, [task.also_makes]))
        self._world.referee.finished(self.job.tasks)
        return Report()

    def _write_partly(self):
        self._pipeline.outputs.update(self.job.tasks)
        self._pipeline.partial.update(self.job.tasks)

    def _report(self, outcome):
        swf, world, token = self._world.swf, self._world, self._lease.token
        progress = self._group.progress
        if outcome == "cancelled":
            yield from self._lease.get_cancel_requested(if_needed=True)
            world.referee.sending = report = Report(group=progress)
            swf.respond_activity_task_canceled(**token, details=report.encode())
            return
        world.referee.sending = outcome = replace(outcome, group=progress)
        if isinstance(outcome, Failure):
            swf.respond_activity_task_failed(**token, **outcome.encode())
            return
        text = outcome.encode()
        if not payload.fits(text):
            parcel = Parcel(text)
            for piece in parcel.pieces:
                if self._strikes("lost-piece"):
                    return  # The worker dies halfway.
                world.signal(names.PIECE_SIGNAL, piece, self._lease.run_id)
            text = Report(parcel=parcel.name, group=progress).encode()
        if not outcome.is_a_success or (outcome.entries and self.job.kind is JobKind.RUN):
            yield from self._lease.get_cancel_requested()
            world.referee.sending = outcome
            swf.respond_activity_task_canceled(**token, details=text)
        else:
            swf.respond_activity_task_completed(**token, result=text)

    def _tell(self, name, message):
        self._world.signal(name, payload.encode(message))
