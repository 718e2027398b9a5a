"""One workflow, with everything around it, on a clock that skips from one event to the next."""

import math
import random
from collections import Counter

from botocore.exceptions import ClientError

from luigi_swf._client.control import starting
from luigi_swf._protocol import names
from luigi_swf._protocol.launch import Launch, Settings
from luigi_swf._protocol.limits import Limits
from luigi_swf._state.follower import Follower
from luigi_swf._swf.events import Event
from luigi_swf.local.quirks import Quirks
from luigi_swf.local.quotas import Quotas
from swfsim.clock import Clockwork
from swfsim.deciders import Deciders
from swfsim.faults import Faults
from swfsim.outside import Outside
from swfsim.pipeline import Pipeline
from swfsim.referee import Referee, Violation
from swfsim.service import DOMAIN, Client, new_engine
from swfsim.workers import Workers

_AWS_LIMITS = Limits()
_CLOSES = {"Completed", "Failed", "Canceled", "TimedOut", "Terminated"}


class World(Clockwork):
    """Starts the workflow at once. `run` lets it go on, and raises a Violation of any rule.

    `may_be_fatal` is for workflows that end on an error of their own, such as a cycle, which the
    referee does not predict. `may_overflow` is for floods of signals.
    """

    def __init__(
        self,
        tasks,
        *,
        settings=None,
        limits=_AWS_LIMITS,
        launch=None,
        quotas=None,
        workers=4,
        absent_until=None,
        deciders=1,
        fault_rates=None,
        seed=0,
        audit_rate=0,
        may_overflow=False,
        may_be_fatal=False,
        most_events=1_000_000,
        like_aws=False,
    ):
        super().__init__()
        self.rng = random.Random(seed)
        self.faults = Faults(self.rng, fault_rates or {})
        self.pipeline = Pipeline(tasks)
        root = self.pipeline.entry(tasks[0].id)
        self.launch = Launch(root, settings=settings or Settings(), limits=limits, **(launch or {}))
        self.referee = Referee(self.pipeline, self.launch, may_overflow, may_be_fatal)
        self.outside = self.referee.outside = Outside(self)
        self.runs, self.end = [], None
        self.event_counts = Counter()
        self._events_left = most_events
        shrunken = {
            "history_events": limits.history_events,
            "open_activities": limits.open_activities,
            "request_bytes": limits.request_bytes + 2_000,
        }
        self.is_like_aws, quirks = like_aws, like_aws and Quirks.like_aws(seed)
        self.engine = new_engine(
            lambda: self.now, Quotas(**shrunken | (quotas or {})), self._see, quirks
        )
        self.swf = Client(self.engine.call)
        self.workers = Workers(self, workers, absent_until or {})
        self.deciders = Deciders(self, deciders, audit_rate)
        for time in self.workers.absent_until.values():
            if time < math.inf:
                self.after(time + 0.001, lambda: None)
        with self.in_charge():
            self.execution = starting.start(self.swf, DOMAIN, "1", self.launch, nonce="sim")
        self.workflow_id = self.execution.workflowId

    @property
    def status(self):
        return self.end.type.removeprefix("WorkflowExecution") if self.end else "Open"

    def run(self, seconds=math.inf):
        """Go on for so long, or until the workflow ends."""
        until = self.now + seconds
        while not self.end:
            if self.is_decision_due(names.BROKER):
                self.deciders.decide(for_broker=True)
            elif self.is_decision_due():
                self.deciders.decide()
            elif not self._step(until):
                break
        return self

    def signal(self, name, text=None, run_id=None):
        request = {"domain": DOMAIN, "workflowId": self.workflow_id, "signalName": name}
        request |= {k: v for k, v in (("input", text), ("runId", run_id)) if v is not None}
        for _ in range(1 + self.faults.strikes("repeated-signal")):
            try:
                self.swf.signal_workflow_execution(**request)
            except ClientError as error:
                assert error.response["Error"]["Code"] == "UnknownResourceFault", error

    def cancel(self):
        self.swf.request_cancel_workflow_execution(domain=DOMAIN, workflowId=self.workflow_id)

    def has_continued(self, run_id):
        return run_id != self._run_id

    def goes_on(self, run_id):
        return not self.end

    def events(self, kind):
        return [event for run in self.runs for event in run if event.type == kind]

    def state(self):
        """Return the workflow as a client sees it."""
        self.now += self.is_like_aws and bool(self.end)
        return Follower(self.swf, DOMAIN, self.workflow_id, self.execution.runId).refresh()

    def _see(self, ids, wire):
        if ids.workflow_id == names.BROKER:
            return
        event = Event.from_swf(wire)
        if event.id == 1:
            self._run_id = ids.run_id
            self._begin_run(event)
        self.runs[-1].append(event)
        self.event_counts[event.type] += 1
        self._events_left -= 1
        if self._events_left < 0:
            raise Violation("stall", "the workflow goes round in circles")
        self.outside.see(ids.run_id, event)
        self.referee.see(event.type, event.time, event.attributes)
        if event.type == "ActivityTaskScheduled":
            self.referee.scheduled(event.id, event.attributes)
        elif event.type.removeprefix("WorkflowExecution") in _CLOSES:
            self.end = event

    def _begin_run(self, event):
        self.runs.append([])
        self.end = None
        self.faults.begin_run()
        self.workers.reported.clear()
        earlier = event.attributes.get("continuedExecutionRunId")
        # Planning afresh forgets the retry budgets, so a workflow must not meet it every time.
        if earlier and len(self.deciders.expired) < 2 and self.faults.strikes("expired-run"):
            self.deciders.expired.add(earlier)
