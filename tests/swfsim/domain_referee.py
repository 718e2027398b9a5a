"""Judge a domain from what its workers did and SWF recorded. Nothing comes from the broker."""

from collections import Counter, defaultdict
from contextlib import suppress

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.launch import Launch
from luigi_swf._protocol.plan import MUTEX, RESOURCE
from luigi_swf.errors import FormatError
from swfsim.referee import Violation
from swfsim.reruns import RerunReferee

_MOST_EVENTS = 200_000
_OWN_FAILURES = ("Task(s) failed: t", "Task(s) failed: q", "Task(s) failed: root")


class DomainReferee:
    def __init__(self, domain):
        self.totals = Counter()
        self.starts = []  # the time, task and first run id of each run()
        self.has_forgotten = False  # the broker has lost its state, and with it all results
        self.reruns = RerunReferee(domain, self.totals)
        self._domain = domain
        self._processes, self._succeeded = [], set()
        self._highest = dict(domain.resources)
        self._first_runs = {}
        self._trusted = set()  # executions and their partial outputs, which others took
        self._writers = {}  # of each output
        self._last_start = {}  # of a process, by execution
        self._found = defaultdict(list)  # by execution and task: whose output it saw, and when

    def limit_set(self, key, limit):
        self._highest[key] = max(self._highest[key], limit or 0)

    def process_started(self, attempt, task):
        job = attempt.job
        if job.is_stale or self._domain.outside.is_taken_up(job):
            self._succeeded.discard(task.id)
        if task.id in self._succeeded and not self.has_forgotten:
            raise Violation("run after success", task.id)
        if any(each.job.tasks == job.tasks for each in self._processes):
            raise Violation("two attempts at once", task.id)
        if (job.first_run_id, task.id) in self._trusted:
            raise Violation(
                "partial output", f"{task.id} was taken, and its writer goes on with it"
            )
        self._processes.append(attempt)
        self.starts.append((self._domain.elapsed, task.id, job.first_run_id))
        self._last_start[job.first_run_id] = self._domain.now
        if task.id in self._writers:  # Nobody can know whether it got as far as writing.
            self.written(job, task.id)
        used = Counter()
        for each in self._domain.outside.with_jobs(self._processes):
            for name, amount in self._domain.pipeline.tasks[each.job.tasks[0]].options.holds:
                key = name.removeprefix(RESOURCE)
                if not name.startswith(MUTEX) or each.job.first_run_id == job.first_run_id:
                    used[key] += min(amount, each.kept.get(key, amount))
        if over := [key for key, amount in used.items() if amount > self._highest.get(key, 1)]:
            raise Violation("resource limit", over)
        self.totals["runs"] += 1

    def process_ended(self, attempt):
        self._processes.remove(attempt)

    def written(self, job, task):
        self._writers[task] = job.first_run_id

    def succeeded(self, task):
        self._succeeded.add(task)

    def found_complete(self, job, task):
        if task in self._writers and all(each.job.tasks[0] != task for each in self._processes):
            self._found[job.first_run_id, task].append((self._writers[task], self._domain.now))

    def skips(self, job, task):
        self.totals["skips for another's run" if job.only_check else "skips for a marker"] += 1
        self._accept(job, task)

    def relies_on(self, job, tasks):
        for task in tasks:
            if task not in self._domain.pipeline.outputs:
                raise Violation("dependency order", f"{job.tasks} ran before {task}")
            self._accept(job, task)

    def _accept(self, job, task):
        """Like Luigi, planning trusts an output that a closed execution has left behind."""
        if task not in self._domain.pipeline.partial or self.has_forgotten:
            return
        found = self._found[job.first_run_id, task]
        if all(self._last_start[writer] > time for writer, time in found):
            raise Violation("partial output", f"{job.tasks} took {task}")
        self._trusted.update((writer, task) for writer, _ in found[-1:])
        self.totals["leftovers trusted"] += 1

    def see(self, ids, event):
        kind, is_broker = (
            event.type.removeprefix("WorkflowExecution"),
            ids.workflow_id == names.BROKER,
        )
        self.totals["events"] += 1
        if self.totals["events"] > _MOST_EVENTS:
            raise Violation("stall", "the domain goes round in circles")
        if event.id == 1:
            earlier = event.attributes.get("continuedExecutionRunId")
            self._first_runs[ids.run_id] = self._first_runs.get(earlier, ids.run_id)
            if not (earlier or is_broker):
                context = to_json(Launch.decode(event.attributes["input"]).context)
                self.reruns.launched(ids.run_id, context)
        elif kind == "Signaled" and is_broker:
            with suppress(FormatError):  # Tests send junk too.
                self.reruns.told_broker(payload.decode(event.attributes.get("input")))
        elif kind == "Signaled":
            self.reruns.signalled(self._first_runs[ids.run_id], event.attributes)
        elif kind in (
            "Completed",
            "Failed",
            "Canceled",
            "TimedOut",
            "Terminated",
            "ContinuedAsNew",
        ):
            self.totals[f"{'brokers' if is_broker else 'workflows'} {kind}"] += 1
            if kind != "ContinuedAsNew":
                self.reruns.closed(self._first_runs[ids.run_id], kind)
            if event.attributes.get("cause") == "EVENT_LIMIT_EXCEEDED":
                if not is_broker:
                    raise Violation("history limit", ids.workflow_id)
                self.totals["brokers at the event limit"] += 1
            if kind == "Failed" and not event.attributes["reason"].startswith(_OWN_FAILURES):
                raise Violation("final state", event.attributes["reason"])
        elif kind == "ContinueAsNewWorkflowExecutionFailed" and is_broker:
            self.totals["refused rollovers of the broker"] += 1
