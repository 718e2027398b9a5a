"""One schedule with real deciders and a model worker, on a clock that skips."""

import random
from contextlib import suppress
from datetime import datetime

from botocore.exceptions import ClientError

from luigi_swf._client.backend import Backend
from luigi_swf._client.control import schedules
from luigi_swf._protocol import names
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.launch import Launch, Settings
from luigi_swf._protocol.plan import Entry, Finding, Options
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._protocol.schedule import Definition
from luigi_swf._swf import history
from luigi_swf._swf.events import ENDS, Event
from luigi_swf.local.quirks import Quirks
from luigi_swf.local.quotas import Quotas
from swfsim.clock import Clockwork
from swfsim.deciders import Deciders
from swfsim.faults import Faults
from swfsim.service import DOMAIN, Client, new_engine

FAULTS = dict.fromkeys(("decider-dies", "decider-restart", "lost-reply", "lost-worker"), 0.05)
FAULTS |= {"slow-decision": 0.1, "throttled-call": 0.03}


class Calendar(Clockwork):
    """The root's id is its one argument. Its workflow lasts `seconds`."""

    def __init__(self, start, cron, arg="{minute}", seconds=1, faults=None, seed=0, **more):
        super().__init__()
        self.now = datetime.fromisoformat(start).timestamp()
        self.rng, self.is_like_aws = random.Random(seed), bool(faults)
        self.faults = Faults(self.rng, faults or {})
        self.seconds, self.workers = seconds, self
        self.starts, self.ends, self.alerts = [], [], []  # of its workflows: the time and the id
        self.deciders_back = self.workers_back = 0
        self.is_broken, self.broken_for = False, None  # for every root, or for one
        self.too_late = set()  # the roots that the worker will not build any more
        self.runs = []  # the events of each of the schedule's runs
        quirks = faults and Quirks.like_aws(seed)
        self.engine = new_engine(lambda: self.now, Quotas(), self._see, quirks)
        self.swf = Client(self.engine.call)
        self.backend = Backend(self.swf, DOMAIN, None)
        self.deciders = Deciders(self, 2, audit_rate=0)
        self.add(cron, arg, **more)

    def add(self, cron, arg="{minute}", **more):
        with self.in_charge():
            return schedules.add(self.backend, Definition("s", cron, [arg], "default", **more), {})

    @property
    def fired(self):
        return [name for _, name in self.starts]

    def outcomes(self, field="result"):
        with self.in_charge():
            run = schedules.read(self.backend, "s")
        return [each.get(field) for each in run.schedule.outcomes]

    def outage(self, who, seconds):
        setattr(self, f"{who}_back", self.now + seconds)
        self.after(seconds, lambda: None)

    def run(self, seconds):
        until = self.now + seconds
        while True:
            if self.now >= self.deciders_back and self.is_decision_due():
                self.deciders.decide()
            elif not self._step(until):
                return self

    def poll(self):
        for name in ("default", names.ALERT_LIST)[self.now < self.workers_back :]:
            while self.engine.has_task("PollForActivityTask", DOMAIN, name):
                polled = self.swf.poll_for_activity_task(domain=DOMAIN, taskList={"name": name})
                job = Job.decode(polled["input"])
                if job.kind is not JobKind.FIRE:
                    self.after(self.seconds, lambda p=polled, j=job: self._finish(p, j))
                elif not self.faults.strikes("lost-worker"):
                    self.after(1, lambda p=polled, j=job: self._fire(p, j.firing))

    def _finish(self, polled, job):
        report = Report([Entry(job.tasks[0], Options("Root"), Finding.COMPLETE)])
        self.swf.respond_activity_task_completed(
            taskToken=polled["taskToken"], result=report.encode()
        )

    def _fire(self, polled, firing):
        token, fired = {"taskToken": polled["taskToken"]}, {}
        if "alert" in firing:
            self.alerts.append(firing["alert"]["text"])
        elif "after" in firing:
            with self.in_charge():
                closed_at = history.closed_at(self.swf, DOMAIN, *firing["after"])
            fired = {"is_busy": True} if closed_at is None else {"closed_at": closed_at}
        elif firing["args"][0] in self.too_late:
            fired = {"missed": "its day has passed"}
        elif self.is_broken or firing["args"][0] == self.broken_for:
            self.swf.respond_activity_task_failed(**token, **Failure("no pandas").encode())
            return
        else:
            root = Entry(firing["args"][0], Options("Root"), ref={})
            launch = Launch(root, settings=Settings(lost_timeout=10**7), is_solitary=True)
            fired = {"launch": launch.encode()}
        with suppress(ClientError):
            self.swf.respond_activity_task_completed(**token, result=Report(fired=fired).encode())

    def _see(self, ids, wire):
        event = Event.from_swf(wire)
        if ids.workflow_id.startswith(names.SCHEDULE):
            assert event.type not in ENDS, event
            self.faults.begin_run()
            self.runs += [[]] * (event.id == 1)
            self.runs[-1].append(event)
        elif event.id == 1:
            self.starts.append((self.now, ids.workflow_id))
        elif event.type in ENDS:
            self.ends.append((self.now, ids.workflow_id))
