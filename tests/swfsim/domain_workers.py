"""Model workers for several executions. A file grows while its task runs; a marker comes last."""

from collections import Counter

from botocore.exceptions import ClientError

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.plan import Finding
from luigi_swf._protocol.results import Failure, Report
from swfsim.service import DOMAIN
from swfsim.workers import KILL_LAG, get_cancel_requested

_BEAT_SECONDS = 5


class DomainWorkers:
    def __init__(self, domain, slots):
        self.absent = set()  # task lists
        self._domain, self._slots, self._busy = domain, slots, Counter()

    def poll(self):
        domain = self._domain
        for name in ("default", "gpu"):
            while (
                name not in self.absent
                and self._busy[name] < self._slots
                and domain.engine.has_task("PollForActivityTask", DOMAIN, name)
            ):
                polled = domain.swf.poll_for_activity_task(domain=DOMAIN, taskList={"name": name})
                if polled["taskToken"]:
                    self._busy[name] += 1
                    self._step(name, _Attempt(domain, polled).live())

    def _step(self, name, life):
        if (wait := next(life, None)) is None:
            self._busy[name] -= 1
        else:
            self._domain.after(wait, lambda: self._step(name, life))


class _Attempt:
    def __init__(self, domain, polled):
        self.job, self.kept = Job.decode(polled["input"]), {}
        self._domain, self._pipeline, self._polled = domain, domain.pipeline, polled
        self._token = {"taskToken": polled["taskToken"]}

    def live(self):
        job, domain = self.job, self._domain
        yield 0.05
        if domain.faults.strikes("lost-worker"):
            return
        if job.kind is JobKind.PLAN:
            outcome = self._plan(asked=job.tasks)
            yield domain.rng.choice([0, 0, 0.5, 9])  # Others may finish tasks meanwhile.
        else:
            outcome = yield from self._run()
        if outcome:
            yield from self._report(outcome)

    def _plan(self, **start):
        pipeline = self._pipeline
        partial, pipeline.partial = pipeline.partial, set()  # complete() cannot tell.
        entries = pipeline.plan(self.job.task_list, **start)
        pipeline.partial = partial
        for entry in entries:
            if entry.finding is Finding.COMPLETE:
                self._domain.referee.found_complete(self.job, entry.id)
        return Report(entries, yielded=start.get("yielded"))

    def _run(self):
        job, pipeline, referee = self.job, self._pipeline, self._domain.referee
        task = pipeline.tasks[job.tasks[0]]
        exists = task.id in pipeline.outputs
        if job.unplanned:
            return self._plan(asked=[task.id])
        if job.only_check or (job.skip_if_complete and task.has_marker and exists):
            if exists:
                referee.skips(job, task.id)
            return Report(skipped=exists, incomplete=not exists)
        if job.requires != names.digest(task.deps):  # It was found complete, so nothing is planned.
            pipeline.outputs.discard(task.id)
            report = self._plan(asked=[task.id])
            pipeline.outputs.update([task.id] * exists)
            return report
        for group in task.yields:
            if names.digest(group) not in job.yields:
                return self._plan(yielded=group, by=task.id)
        referee.relies_on(job, [*task.deps, *(each for group in task.yields for each in group)])
        if task.options.wrapper:
            return Report()
        referee.process_started(self, task)
        outcome = yield from self._body(task)
        referee.process_ended(self)
        return outcome

    def _body(self, task):
        domain, pipeline = self._domain, self._pipeline
        result = pipeline.next_result(task.id)
        if not task.has_marker:
            self._write(task, is_whole=False)
        if task.keeps:
            self.kept = task.keeps
            self._signal(names.RELEASE_SIGNAL, {"keep": task.keeps})
        end, acknowledged = domain.now + task.seconds, domain.now - 0.05
        while end - domain.now > _BEAT_SECONDS:
            yield _BEAT_SECONDS
            try:
                beat = domain.swf.record_activity_task_heartbeat(**self._token)
            except ClientError:
                if domain.faults.strikes("cut-off-worker"):
                    yield acknowledged + self.job.heartbeat + KILL_LAG - domain.now
                    return None
                return "killed"
            acknowledged = domain.now
            if beat["cancelRequested"] and self.job.first_run_id in domain.referee.cancelled:
                return "cancelled"
        yield end - domain.now
        if result != "lose":
            # One that fails writes its output and then refuses to publish it.
            self._write(task, is_whole=result != "fail")
        return {"ok": Report(), "fail": Failure("boom")}.get(result)

    def _write(self, task, is_whole):
        self._pipeline.outputs.add(task.id)
        (self._pipeline.partial.discard if is_whole else self._pipeline.partial.add)(task.id)
        self._domain.referee.written(self.job, task.id)

    def _report(self, outcome):
        swf, job = self._domain.swf, self.job
        try:
            if outcome == "killed":
                self._tell_late(finished=False)
            elif outcome == "cancelled":
                swf.respond_activity_task_canceled(**self._token, details=Report().encode(2))
            elif isinstance(outcome, Failure):
                swf.respond_activity_task_failed(**self._token, **outcome.encode(2))
            elif outcome.incomplete or (outcome.entries and job.kind is JobKind.RUN):
                yield from get_cancel_requested(self._domain, self._polled, 2)
                swf.respond_activity_task_canceled(**self._token, details=outcome.encode(2))
            else:
                swf.respond_activity_task_completed(**self._token, result=outcome.encode(2))
                if job.kind is JobKind.RUN and not outcome.skipped:
                    self._domain.referee.succeeded(job.tasks[0])
        except ClientError:
            is_report = isinstance(outcome, Report)
            if (
                job.kind is JobKind.RUN
                and not job.only_check
                and not (is_report and outcome.entries)
            ):
                self._tell_late(finished=is_report)

    def _tell_late(self, finished):
        late = {"late": self.job.first_run_id, "tasks": self.job.tasks, "finished": finished}
        if not self._signal(names.LATE_SIGNAL, late):
            self._signal(names.BROKER_SIGNAL, late, {"workflowId": names.BROKER})

    def _signal(self, name, message, to=None):
        text = payload.encode({"activity": self._polled["activityId"], **message}, 2)
        request = {"domain": DOMAIN, **(to or self._polled["workflowExecution"])}
        try:
            self._domain.swf.signal_workflow_execution(**request, signalName=name, input=text)
        except ClientError:
            return False
        return True
