"""Several executions in one domain, which share tasks and resources through the real broker."""

import random
from contextlib import suppress
from functools import partial

from botocore.exceptions import ClientError

from luigi_swf._client.control import starting
from luigi_swf._protocol import names
from luigi_swf._protocol.launch import Launch, RunContext, Settings
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.names import lock_key
from luigi_swf._protocol.plan import RESOURCE
from luigi_swf._state.execution.tasks.unfinished import unfinished
from luigi_swf._state.follower import Follower
from luigi_swf._swf import broker_mail
from luigi_swf._swf.events import Event
from luigi_swf.local.quirks import Quirks
from luigi_swf.local.quotas import Quotas
from swfsim import outside, reruns
from swfsim.clock import Clockwork
from swfsim.deciders import Deciders
from swfsim.domain_referee import DomainReferee
from swfsim.domain_workers import DomainWorkers
from swfsim.faults import Faults
from swfsim.fleet import Fleet
from swfsim.pipeline import Pipeline, task
from swfsim.referee import Violation
from swfsim.service import DOMAIN, Client, new_engine
from swfsim.shapes import quick_family, tops

FAULTS = {
    "decider-restart": 0.04,
    "decider-dies": 0.02,
    "slow-decision": 0.3,
    "throttled-call": 0.03,
    "lost-reply": 0.03,
    "short-pages": 0.2,
    "lagging-history": 0.05,
    "lost-message": 0.08,
    "repeated-message": 0.2,
    "lost-worker": 0.03,
    "cut-off-worker": 0.3,
}
_LATER_FAULTS = {"lost-in-rollover": 0.1}  # drawn apart, so that they change no other draw
DB, CPU = lock_key("db"), lock_key("cpu")
_LONGEST_SECONDS = 6 * 3600


class Domain(Clockwork):
    """`run` goes on until every execution has ended, and raises a Violation of any rule."""

    def __init__(
        self,
        tasks,
        *,
        seed=0,
        fault_rates=None,
        limits=None,
        slots=4,
        resources=None,
        like_aws=False,
        waits=False,
    ):
        super().__init__()
        self.rng = random.Random(seed)
        self.faults = Faults(self.rng, fault_rates or {})
        self.pipeline = Pipeline(tasks)
        self.limits, self.resources = limits or Limits(), resources or {DB: 2, CPU: 3}
        self.referee = DomainReferee(self)
        self.outside, self.has_waits = outside.Outside(self), waits
        self.fleet = Fleet(random.Random(f"fleet {seed}"), self.referee.totals)
        self.histories = {}  # by run id
        self.run_ids = {}  # by workflow id, oldest first
        self.open = {}  # the open run of each workflow id
        self._first_runs = {}  # of the latest execution of each workflow id
        self._launches, self.has_reruns = 0, False
        quotas = Quotas(history_events=self.limits.history_events)
        self.engine = new_engine(
            lambda: self.now, quotas, self._see, like_aws and Quirks.like_aws(seed)
        )
        self.is_like_aws = like_aws
        self.swf = Client(self.engine.call)
        self.workers = DomainWorkers(self, slots)
        self.deciders = Deciders(self, 2, audit_rate=0)
        if like_aws:  # A launch happens between two steps, where it cannot wait for a new type.
            for name in {names.BROKER, *(each.options.family for each in tasks)}:
                self.swf.register_workflow_type(domain=DOMAIN, name=name, version="1")
            self.now += 1

    def launch(self, root_id, after=0, resources=None, **more):
        def start():
            self._launches -= 1
            settings = Settings(lost_timeout=20, resources=dict(resources or self.resources))
            launch = Launch(
                self.pipeline.entry(root_id), settings=settings, limits=self.limits, **more
            )
            if root_id not in self.open:
                started = starting.start(self.swf, DOMAIN, "1", launch, nonce=str(self.now))
                self._first_runs[root_id] = started.runId

        self._launches += 1
        self.after(after, start)

    def restart(self, root_id, after=0):
        """As `retry` does for a closed workflow, as far as its outside jobs go."""

        def start():
            self._launches -= 1
            if root_id not in self.open:
                old = Follower(self.swf, DOMAIN, root_id, self._first_runs[root_id]).refresh()
                left = {n: each for n, each in unfinished(old).items() if "job" in each}
                self.launch(root_id, context=RunContext(unfinished=left), wf_run_id=old.wf_run_id)

        self._launches += 1
        self.after(after + self.is_like_aws, start)

    def steer(self, operation, workflow_id):
        with suppress(ClientError):
            getattr(self.swf, f"{operation}_workflow_execution")(
                domain=DOMAIN, workflowId=workflow_id
            )

    def set_limit(self, name, limit):
        self.referee.limit_set(lock_key(name), limit)
        message = {"set": name, "limit": limit}
        broker_mail.send(self.swf, DOMAIN, message, history_events=self.limits.history_events)

    def pause(self, workflow_id, pauses):
        """None stands for the whole domain."""
        if workflow_id:
            name = names.PAUSE_SIGNAL if pauses else names.RESUME_SIGNAL
            broker_mail.signal(self.swf, DOMAIN, workflow_id, None, name, "")
        else:
            broker_mail.send(
                self.swf, DOMAIN, {"pause": pauses}, history_events=self.limits.history_events
            )

    def has_continued(self, run_id):
        return self.histories[run_id][-1].type == "WorkflowExecutionContinuedAsNew"

    def goes_on(self, run_id):
        while self.has_continued(run_id):
            run_id = self.histories[run_id][-1].attributes["newExecutionRunId"]
        return run_id in self.open.values()

    def events(self, workflow_id, kind):
        runs = (self.histories[run_id] for run_id in self.run_ids.get(workflow_id, ()))
        return [event for run in runs for event in run if event.type == kind]

    def run(self, seconds=None, until_idle=False):
        until = self.now + (seconds or (5 * 86_400 if until_idle else _LONGEST_SECONDS))
        while (
            seconds or self._launches or self.open.keys() - {None if until_idle else names.BROKER}
        ):
            due = [
                name
                for name in (names.DECISION_TASK_LIST, names.BROKER)
                if self.is_decision_due(name)
            ]
            if due:
                self.deciders.decide(for_broker=self.rng.choice(due) == names.BROKER)
            elif not self._step(until):
                if seconds:
                    break
                raise Violation("stall", f"{list(self.open)} are still open")
        return self

    def _see(self, ids, wire):
        event = Event.from_swf(wire)
        if event.id == 1:
            self.open[ids.workflow_id] = ids.run_id
            self.run_ids.setdefault(ids.workflow_id, []).append(ids.run_id)
            self.faults.begin_run()
        elif event.type.removeprefix("WorkflowExecution") in _CLOSES:
            del self.open[ids.workflow_id]
        self.histories.setdefault(ids.run_id, []).append(event)
        if ids.workflow_id != names.BROKER:
            self.outside.see(ids.run_id, event)
        self.referee.see(ids, event)


_CLOSES = {"Completed", "Failed", "Canceled", "TimedOut", "Terminated", "ContinuedAsNew"}


def simulate(seed, waits=False):
    """Run one seed until even the broker has closed, and return what it reached."""
    domain = build(seed, waits).run()
    if domain.has_reruns:  # The broker stays for as long as a task is stale.
        reruns.mark_all(domain.run(seconds=2 * 86_400))
    domain.run(until_idle=True)
    return +(domain.referee.totals + domain.faults.injected)


def build(seed, waits=False):
    """With `waits`, the seed's domain also gets outside jobs, waiting teams and restarts."""
    rng, own_rng = random.Random(seed), random.Random(f"waits {seed}")
    tasks = _tasks(rng)
    for each in tasks if waits else ():
        outside.maybe_make_a_job(each, own_rng)
    quick = quick_family(random.Random(-seed), ["fail", "lose", "vanish"]) if seed % 5 == 4 else []
    roots = [
        task(f"root{n}", *rng.sample([t.id for t in tasks], rng.randint(1, len(tasks))), **_WRAPPER)
        for n in range(rng.randint(2, 5))
    ]
    for number, root in enumerate(roots):  # Neighbours share a few of them.
        root.deps += tops(quick[20 * number : 20 * number + 22 + seed % 20])
    domain = Domain(
        roots + tasks + quick,
        seed=seed,
        fault_rates={kind: rate for kind, rate in FAULTS.items() if rng.random() < 0.5}
        | _LATER_FAULTS
        | (outside.some_faults(own_rng) if waits else {}),
        limits=Limits(
            history_events=rng.choice([400, 600, 25_000]),
            group_from=5,
            open_activities=6 if quick else 1_000,
        ),
        slots=rng.choice([1, 3, 10]),
        like_aws=seed % 3 == 2,
        waits=waits,
    )
    spread = rng.choice([0, 3, 30, 200])
    # Without its earlier state a broker cannot know of closed executions, so none is cut short.
    forgets = rng.random() < 0.1
    for root in roots:
        start = rng.uniform(0, spread)
        more = {"max_running": rng.choice([None, None, None, 2]), "priority": rng.choice([0, 0, 5])}
        ending = (
            None if forgets else rng.choice([None] * 5 + ["terminate", "request_cancel", "timeout"])
        )
        life = rng.uniform(0, rng.choice([5, 60]))
        domain.launch(
            root.id, start, timeout=1 + int(life) if ending == "timeout" else None, **more
        )
        if ending and ending != "timeout":
            domain.after(
                start + life, lambda ending=ending, name=root.id: domain.steer(ending, name)
            )
        if ending and rng.random() < 0.6:
            again = domain.restart if waits and seed % 2 == 0 else domain.launch
            again(root.id, start + life + rng.choice([1.1, 5, 100]))
    for _ in range(rng.randint(1, 3) if forgets or rng.random() < 0.3 else 0):
        domain.after(rng.uniform(0, spread + 60), lambda: _end_the_broker(domain, forgets))
    if rng.random() < 0.2 and not forgets:
        start = rng.uniform(0, spread + 10)
        domain.after(start, lambda: domain.set_limit("db", rng.choice([0, 1, 4])))
        domain.after(start + rng.uniform(0, 400), lambda: domain.set_limit("db", None))
    if seed % 4 == 3 and not forgets:
        start, name = rng.uniform(0, spread + 10), rng.choice([None, *(each.id for each in roots)])
        domain.after(start, lambda: domain.pause(name, True))
        domain.after(start + rng.uniform(0, 300), lambda: domain.pause(name, False))
    if seed % 2 and not forgets:
        _add_reruns_and_teams(domain, random.Random(f"reruns {seed}"), roots, spread)
    if seed % 5 == 1 and not forgets:
        _add_deploys(domain, random.Random(f"deploys {seed}"), spread)
    return domain


def _add_deploys(domain, rng, spread):
    """Each is half done for a while, and may be a rollback."""
    domain.fleet.deploy(old := "r0")
    time = 0
    for _ in range(rng.randint(1, 3)):
        new, time = rng.choice(["r0", "r1", "r2"]), time + rng.uniform(0, spread + 60)
        domain.after(time, partial(domain.fleet.deploy, old, new))
        domain.after(time := time + rng.choice([0.1, 20, 200]), partial(domain.fleet.deploy, new))
        old = new


def _add_reruns_and_teams(domain, rng, roots, spread):
    tasks, domain.has_reruns = domain.pipeline.tasks, True
    for number in range(rng.randint(1, 5)):
        needed = [each for each in rng.choice(roots).deps if each.startswith("t")]
        name = f"root-{number}"
        root = tasks[name] = task(name, *needed, **_WRAPPER)
        start = rng.uniform(0, spread + rng.choice([10, 100, 400]))
        if rng.random() < 0.4:
            root.deps = rng.sample(needed, min(2, len(needed)))
            domain.launch(name, start / 4, context=reruns.OTHER_TEAM)
            continue
        context = reruns.downstream(domain.pipeline, name, rng.choice(needed), rng.random() < 0.5)
        domain.launch(name, start, context=context)
        domain.launch(rng.choice(roots).id, start + rng.uniform(-1, 1) * min(start, 30))
        if ending := rng.choice([None, None, "terminate", "request_cancel"]):
            end = start + rng.uniform(0, 60)
            domain.after(end, lambda ending=ending, name=name: domain.steer(ending, name))
            if rng.random() < 0.6:
                domain.launch(name, end + rng.choice([1.1, 20, 100]), context=context)


def _end_the_broker(domain, forgets):
    if forgets:
        domain.deciders.expired.update(domain.run_ids.get(names.BROKER, ()))
        domain.referee.has_forgotten = True
    domain.steer("terminate", names.BROKER)


_WRAPPER = {"family": "Root", "wrapper": True, "does_nothing": True}


def _tasks(rng):
    ids = [f"t{number}" for number in range(rng.randint(2, rng.choice([6, 25])))]
    families, bad_luck = rng.randint(1, 6), rng.choice([0, 0.2, 0.5])
    tasks = []
    for number, task_id in enumerate(ids):
        later, kind = ids[number + 1 :], rng.randrange(families)
        given = {"family": f"Family{kind}", "has_marker": kind % 2 == 0}
        given |= {"seconds": rng.choice([0.1, 1, 8, 50]), "priority": rng.choice([0, 0, 3])}
        given |= {"retries": rng.choice([0, 1, 3]), "retry_delay": rng.choice([0, 0, 30])}
        given |= {"task_list": rng.choice(["default", "default", "gpu"])}
        holds = [(RESOURCE + key, rng.choice([1, 1, 2])) for key in (DB, CPU) if rng.random() < 0.3]
        given["holds"] = tuple(sorted(holds + [("mutex:m", 1)] * (rng.random() < 0.15)))
        given["keeps"] = {DB: 0} if rng.random() < 0.2 else None
        if rng.random() < bad_luck:
            given["script"] = rng.choices(["fail", "lose", "vanish"], k=rng.randint(1, 3))
        if later and rng.random() < 0.15:
            given["yields"] = [[rng.choice(later)]]
        tasks.append(task(task_id, *rng.sample(later, min(len(later), rng.randint(0, 2))), **given))
    return tasks
