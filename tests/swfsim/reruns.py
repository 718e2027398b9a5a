"""Reruns and other teams in a simulated domain, and the rules that they must keep."""

from dataclasses import dataclass, field
from itertools import chain

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.launch import RunContext
from luigi_swf._protocol.plan import Finding, Options
from luigi_swf._protocol.rerun import Rerun, by_family
from luigi_swf._protocol.sharing import keyed, task_key
from luigi_swf._swf import broker_mail
from swfsim.referee import Violation
from swfsim.service import DOMAIN

# Such a launch knows the tasks below its root only as external ones with the same ids.
OTHER_TEAM = RunContext(modules=["other-team"])
WAIT_SECONDS = 200
_WAITING = {"wait_timeout": WAIT_SECONDS, "wait_interval": 45}


def is_other_team(job):
    return job.context.get("modules") == OTHER_TEAM.modules


def as_external(pipeline, root_id, waits):
    root = pipeline.entry(root_id)
    root.finding, root.deps = Finding.PENDING, list(pipeline.tasks[root_id].deps)
    entries = [pipeline.entry(each) for each in root.deps]
    for entry in entries:
        patient = _WAITING if waits else {"retries": 40, "retry_delay": 3}
        entry.options = Options(
            entry.options.family, does_nothing=True, is_external=True, **patient
        )
        entry.finding = Finding.COMPLETE if entry.id in pipeline.outputs else Finding.PENDING
    return [root, *entries]


def downstream(pipeline, root_id, named, drops):
    """Return the context of a rerun of one task and of all that is above it.

    With `drops` it also lists a task that its root does not ask for.
    """
    stale, seen = {}, set()

    def visit(task_id):
        task = pipeline.tasks[task_id]
        seen.add(task_id)
        below = [visit(each) for each in [*task.deps, *chain(*task.yields)]]
        if task_id == named or any(below):
            stale[task_id] = task.options.family
        return task_id in stale

    visit(root_id)
    dropped = [each for each in pipeline.tasks if each[0] == "t" and each not in seen][:drops]
    stale |= {each: pipeline.tasks[each].options.family for each in dropped}
    return RunContext(rerun=to_json(Rerun([named], by_family(stale), ["Root"], checked=dropped)))


def listed(context):
    return Rerun(**context.get("rerun", {})).families


def mark_all(domain):
    domain.referee.reruns.forget_closed()
    families = {each.id: each.options.family for each in domain.pipeline.tasks.values()}
    message = {"marked": keyed(families), "closed": []}
    broker_mail.send(domain.swf, DOMAIN, message, history_events=domain.limits.history_events)


@dataclass
class _Rerun:
    left: set
    dropped: list
    accepted_at: float | None = None
    is_open: bool = True
    let_go: set = field(default_factory=set)  # the keys of tasks that it has left to others


class RerunReferee:
    def __init__(self, domain, totals):
        self._domain, self._totals, self._reruns = domain, totals, {}

    def launched(self, first_run_id, context):
        if "rerun" in context:
            tasks = {each for each in listed(context) if not each.startswith("root")}
            self._reruns[first_run_id] = _Rerun(tasks, context["rerun"].get("checked", []))

    def signalled(self, first_run_id, attributes):
        rerun = self._reruns.get(first_run_id)
        if not rerun or rerun.accepted_at or attributes["signalName"] != names.BROKER_SIGNAL:
            return
        operations = payload.decode(attributes["input"]).get("operations", ())
        if any(each[0] == "accepted" for each in operations):
            rerun.accepted_at = self._domain.now
            self._totals["reruns accepted"] += 1

    def told_broker(self, message):
        if rerun := self._reruns.get(message.get("first_run")):
            dropped = (each[2] for each in message.get("operations", ()) if each[0] == "dropped")
            rerun.let_go.update(chain(*dropped))

    def closed(self, first_run_id, kind):
        if rerun := self._reruns.get(first_run_id):
            rerun.is_open = False
            if kind == "Completed" and rerun.left.difference(rerun.dropped):
                raise Violation("rerun left undone", sorted(rerun.left))
            self._totals["reruns abandoned"] += bool(rerun.left and rerun.accepted_at)

    def forget_closed(self):
        self._reruns = {name: each for name, each in self._reruns.items() if each.is_open}

    def starts(self, attempt, task):
        own = self._reruns.get(attempt.job.first_run_id)
        if own and not own.accepted_at:
            raise Violation("start before acceptance", task.id)
        inputs = {*task.deps, *chain(*task.yields)}
        for rerun in self._reruns.values():
            if rerun.accepted_at and rerun.accepted_at < attempt.began:
                self._totals["starts during a rerun"] += rerun.is_open and rerun is not own
                if stale := inputs & rerun.left:
                    raise Violation("stale input", f"{task.id} took {min(stale)}")
                if task.id in rerun.left and not attempt.job.is_stale:
                    raise Violation("run without clearing", task.id)

    def succeeded(self, attempt, task_id):
        """It is fresh for its own rerun, and for closed ones from before its attempt."""
        for name, rerun in self._reruns.items() if attempt.job.is_stale else ():
            is_taken_over = not rerun.is_open and (rerun.accepted_at or 0) < attempt.began
            is_taken_over |= task_id in rerun.dropped or task_key(task_id) in rerun.let_go
            if name == attempt.job.first_run_id or is_taken_over:
                self._totals["dropped tasks redone"] += task_id in rerun.left & set(rerun.dropped)
                rerun.left.discard(task_id)
