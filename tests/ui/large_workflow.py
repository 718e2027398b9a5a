"""Put a large workflow into the local server's store, without running any process.

    python tests/ui/large_workflow.py .luigi-swf 20000 && luigi-swf ui --local

The real decider's fold and decisions run against the real engine. Only the workers are made up.
"""

import heapq
import random
import sys
import time
from pathlib import Path

from luigi_swf._protocol import names
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.launch import Launch, Settings
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.pieces import Parcel
from luigi_swf._protocol.plan import Entry, Finding, Options
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._state.execution import checkpoint
from luigi_swf._state.execution.fold import fold, replay
from luigi_swf._swf.events import Event
from luigi_swf.decider.execution.decisions import decide
from luigi_swf.local.engine import Engine
from luigi_swf.local.store import Store

WORKERS = 16
WORKFLOW_ID = "Backfill_2026"


def plan(size):
    def entry(family, deps=(), **params):
        name = "_".join([family, *params.values()])
        ids = [dep.id for dep in deps]
        return Entry(name, Options(family), Finding.PENDING, {}, params=params, deps=ids)

    shards = [str(number) for number in range((size - 4) // 2)]
    schema = entry("Schema")
    fetches = [entry("Fetch", shard=shard) for shard in shards]
    parses = [entry("Parse", [f, schema], shard=f.params["shard"]) for f in fetches]
    index, totals = entry("Index", parses), entry("Totals", fetches)
    return [
        entry("Backfill", [index, totals], year="2026"),
        index,
        totals,
        schema,
        *fetches,
        *parses,
    ]


class Simulation:
    def __init__(self, store, domain, size, is_broken, limits):
        self.now = time.time() - size / 4
        self.engine = Engine(store, clock=lambda: self.now)
        self.domain = domain
        self.entries = plan(size)
        self.is_broken = is_broken
        self.limits = limits
        self.workflow = self.parcel = None
        self.idle = [f"etl-{n // 4 + 1}-{n % 4}" for n in range(WORKERS)]
        self.busy = []
        self.random = random.Random(0)

    def call(self, operation, **request):
        return self.engine.call(operation, {"domain": self.domain, **request})

    def run(self, retry_window=0):
        """With a retry window, a failing workflow is left open."""
        self.start(Settings(retry_window=retry_window))
        while True:
            has_decided = self.decide()
            self.hand_out()
            if self.busy:
                self.finish_some()
            elif not has_decided:
                if retry_window or (due := self.engine.next_timer()) is None:
                    return
                self.now = due

    def start(self, settings):
        retention = {"workflowExecutionRetentionPeriodInDays": "30"}
        if not self.engine.call("ListDomains", {"registrationStatus": "REGISTERED"})["domainInfos"]:
            self.engine.call("RegisterDomain", {"name": self.domain, **retention})
        self.call("RegisterWorkflowType", name="Backfill", version="1")
        for name in {names.PLAN_TYPE, *(entry.options.family for entry in self.entries)}:
            self.call("RegisterActivityType", name=name, version="1")
        root = Entry(WORKFLOW_ID, Options("Backfill"), ref={}, params={"year": "2026"})
        self.call(
            "StartWorkflowExecution",
            workflowId=WORKFLOW_ID,
            workflowType={"name": "Backfill", "version": "1"},
            taskList={"name": "luigi"},
            input=Launch(root, settings=settings, limits=self.limits, is_solitary=True).encode(),
            executionStartToCloseTimeout="86400",
            taskStartToCloseTimeout="15",
            childPolicy="TERMINATE",
        )

    def decide(self):
        request = {"taskList": {"name": "luigi"}, "startAtPreviousStartedEvent": True}
        task = page = self.call("PollForDecisionTask", **request)
        if not task.get("taskToken"):
            return False
        events = list(map(Event.from_swf, page["events"]))
        while token := page.get("nextPageToken"):
            page = self.call("PollForDecisionTask", **request, nextPageToken=token)
            events += map(Event.from_swf, page["events"])
        run_id = task["workflowExecution"]["runId"]
        if self.workflow and self.workflow.run.id == run_id:
            fold(self.workflow, events)
        else:
            self.parcel = self.workflow and checkpoint.save(self.workflow)
            self.workflow = replay(run_id, events)
        reply = {"taskToken": task["taskToken"], "decisions": decide(self.workflow, self.parcel)}
        self.engine.call("RespondDecisionTaskCompleted", reply)
        return True

    def hand_out(self):
        while self.idle:
            poll = {"taskList": {"name": "default"}, "identity": self.idle[-1]}
            task = self.call("PollForActivityTask", **poll)
            if not task.get("taskToken"):
                return
            heapq.heappush(self.busy, (self.now + self.random.uniform(1, 4), self.idle.pop(), task))

    def finish_some(self):
        for _ in range(min(len(self.busy), WORKERS // 2)):
            self.now, worker, task = heapq.heappop(self.busy)
            self.idle.append(worker)
            self.answer(Job.decode(task["input"]), task)

    def answer(self, job, task):
        token, report = {"taskToken": task["taskToken"]}, Report()
        if job.kind is JobKind.PLAN:
            parcel = Parcel(Report(self.entries).encode())
            for piece in parcel.pieces:
                signal = {"signalName": names.PIECE_SIGNAL, "input": piece}
                self.call("SignalWorkflowExecution", workflowId=WORKFLOW_ID, **signal)
            report = Report(parcel=parcel.name)
        elif self.is_broken(job.tasks[0]):
            failure = Failure("the archive is truncated", "Traceback: made up\n", "EOFError")
            self.engine.call("RespondActivityTaskFailed", {**token, **failure.encode()})
            return
        self.engine.call("RespondActivityTaskCompleted", {**token, "result": report.encode()})


def simulate(folder, domain, size, history_events=25_000):
    """Every Parse task whose shard ends in 77 fails."""

    def is_broken(task_id):
        return task_id.startswith("Parse") and task_id.endswith("77")

    with Store(Path(folder)) as store:
        Simulation(store, domain, size, is_broken, Limits(history_events=history_events)).run()


if __name__ == "__main__":
    simulate(sys.argv[1], "local", int(sys.argv[2]))
