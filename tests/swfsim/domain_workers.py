"""Model workers for several executions. A file grows while its task runs; a marker comes last."""

from collections import Counter
from dataclasses import replace
from functools import partial

from botocore.exceptions import ClientError

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.groups import GROUP_SECONDS
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.plan import Evidence, Finding
from luigi_swf._protocol.results import Failure, Report
from swfsim import reruns
from swfsim.group import Group, survey
from swfsim.lease import Lease
from swfsim.service import DOMAIN
from swfsim.workers import KILL_LAG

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
        job = Job.decode(polled["input"])
        self._group, self._lease = Group(domain, job), Lease(domain, polled, job)
        self.job, self.kept = self._group.current, {}
        self._release = domain.fleet.pick()
        self._domain, self._pipeline, self.began = domain, domain.pipeline, domain.now

    def live(self):
        job, domain = self.job, self._domain
        yield 0.05
        if domain.faults.strikes("lost-worker"):
            return
        if outcome := domain.fleet.objection(job, self._release):
            domain.outside.may_move(job)
            yield 1
        elif job.kind is JobKind.LOOK:
            outcome = domain.outside.look(job)
        elif job.kind is JobKind.PLAN:
            outcome = self._plan(asked=job.tasks)
            yield domain.rng.choice([0, 0, 0.5, 9])  # Others may finish tasks meanwhile.
        elif job.kind is JobKind.SURVEY:
            domain.referee.totals["surveys"] += 1
            outcome = survey(self._pipeline, job)
        else:
            while self._group.go_on(outcome := (yield from self._run()), self._lease):
                domain.referee.totals["grouped tasks"] += 1
                self.job, self._lease.details = self._group.current, self._group.beat
                self.began = domain.now
        if outcome:
            yield from self._report(outcome)

    def _plan(self, **start):
        pipeline = self._pipeline
        partial, pipeline.partial = pipeline.partial, set()  # complete() cannot tell.
        pipeline.stale = reruns.listed(self.job.context)
        # After a move, what unfinished attempts have left is doubted.
        unfinished = self.job.context.get("unfinished", {})
        begun = {n: each for n, each in unfinished.items() if "evidence" in each}
        pipeline.partial = set(begun)
        if reruns.is_other_team(self.job):
            entries = reruns.as_external(pipeline, self.job.tasks[0], self._domain.has_waits)
        else:
            entries = pipeline.plan(self.job.task_list, **start)
        pipeline.partial = partial
        for entry in entries:
            if left := begun.get(entry.id):
                entry.evidence = left["evidence"]
            if entry.finding is Finding.COMPLETE:
                self._domain.referee.found_complete(self.job, entry.id)
        release = self._domain.fleet.for_report(self.job, self._release)
        return Report(entries, yielded=start.get("yielded"), release=release)

    def _run(self):
        job, pipeline, referee = self.job, self._pipeline, self._domain.referee
        task = pipeline.tasks[job.tasks[0]]
        exists = task.id in pipeline.outputs
        if job.unplanned:
            return self._plan(asked=[task.id])
        if reruns.is_other_team(job) and not task.options.wrapper:
            if not exists:
                return Report(incomplete=True) if job.only_check else Failure("missing")
            referee.totals["looks at another team's output"] += 1
            referee.found_complete(job, task.id)
            yield self._domain.rng.choice([0, 2])
            return Report(skipped=True)
        exists = exists and not job.is_stale
        if job.only_check or (job.evidence == Evidence.VANISHED and task.has_marker and exists):
            if exists:
                referee.skips(job, task.id)
            return Report(skipped=exists, incomplete=not exists)
        if refusal := self._domain.outside.refusal(job):
            return refusal
        if job.outside.get("handle"):
            return (yield from self._step(task))
        if job.requires != names.digest(task.deps):  # It was found complete, so nothing is planned.
            exists = task.id in pipeline.outputs
            pipeline.outputs.discard(task.id)
            report = self._plan(asked=[task.id])
            pipeline.outputs.update([task.id] * exists)
            return report
        for group in task.yields:
            if names.digest(group) not in job.yields:
                return self._plan(yielded=group, by=task.id)
        referee.relies_on(job, [*task.deps, *(each for group in task.yields for each in group)])
        if not job.outside.get("is_repeat"):
            referee.reruns.starts(self, task)
        self._domain.fleet.starts(job, self._release)
        if task.options.wrapper:
            return Report()
        return (yield from self._step(task))

    def _step(self, task):
        referee, body = self._domain.referee, self._body(task)
        referee.process_started(self, task)
        outcome = yield from self._domain.outside.step(self, body) if self.job.outside else body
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
        end, lease = domain.now + task.seconds, self._lease
        if self._group.progress and task.seconds > GROUP_SECONDS:
            yield GROUP_SECONDS
            self._group.is_split = True
            self._signal(names.SPLIT_SIGNAL, self._group.told)
        while end - domain.now > _BEAT_SECONDS:
            yield _BEAT_SECONDS
            try:
                is_requested = lease.beat()
            except ClientError:
                if (yield from lease.follow(until=end)):
                    continue
                if domain.now >= end:
                    break
                if domain.faults.strikes("cut-off-worker"):
                    yield max(0, lease.expires - 0.05 + KILL_LAG - domain.now)
                    return None
                return "killed"
            if lease.is_cancelled or (is_requested and domain.outside.is_stopped(self.job)):
                return "cancelled"
        yield max(0, end - domain.now)
        if result != "lose":
            # One that fails writes its output and then refuses to publish it.
            self._write(task, is_whole=result != "fail")
        if result in ("ok", "vanish"):
            domain.referee.reruns.succeeded(self, task.id)
        return {"ok": Report(), "fail": Failure("boom")}.get(result)

    def _write(self, task, is_whole):
        self._pipeline.outputs.add(task.id)
        (self._pipeline.partial.discard if is_whole else self._pipeline.partial.add)(task.id)
        self._domain.referee.written(self.job, task.id)

    def _report(self, outcome):
        job = self.job
        if outcome == "killed":
            self._tell_late(finished=False)
        elif not (yield from self._lease.across_runs(partial(self._answer, outcome))):
            is_report = isinstance(outcome, Report)
            if (
                job.kind is JobKind.RUN
                and not job.only_check
                and not (is_report and (outcome.entries or not outcome.is_a_success))
            ):
                self._tell_late(finished=is_report)

    def _answer(self, outcome):
        swf, job, token = self._domain.swf, self.job, self._lease.token
        told = replace(Report() if outcome == "cancelled" else outcome, group=self._group.progress)
        if outcome == "cancelled":
            yield from self._lease.get_cancel_requested(if_needed=True)
            swf.respond_activity_task_canceled(**token, details=told.encode())
        elif isinstance(outcome, Failure):
            swf.respond_activity_task_failed(**token, **told.encode())
        elif not outcome.is_a_success or (outcome.entries and job.kind is JobKind.RUN):
            yield from self._lease.get_cancel_requested()
            swf.respond_activity_task_canceled(**token, details=told.encode())
        else:
            swf.respond_activity_task_completed(**token, result=told.encode())
            if job.kind is JobKind.RUN and not outcome.skipped:
                self._domain.referee.succeeded(job.tasks[0])

    def _tell_late(self, finished):
        late = {"late": self.job.first_run_id, "tasks": self.job.tasks, "finished": finished}
        if not self._signal(names.LATE_SIGNAL, late | self._group.told):
            own = {"workflowId": self._lease.polled["workflowExecution"]["workflowId"]}
            self._signal(names.LATE_SIGNAL, late | self._group.told, own)
            late["finished"] = finished and not self._group.has_more
            late |= {"end": "cut-short"} if self.job.outside else {}
            self._signal(names.BROKER_SIGNAL, late, {"workflowId": names.BROKER})

    def _signal(self, name, message, to=None):
        polled = self._lease.polled
        text = payload.encode({"activity": polled["activityId"], **message})
        request = {"domain": DOMAIN, **(to or polled["workflowExecution"])}
        try:
            self._domain.swf.signal_workflow_execution(**request, signalName=name, input=text)
        except ClientError:
            return False
        return True
