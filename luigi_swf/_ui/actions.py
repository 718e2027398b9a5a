"""What the page can do. Each action does what was on the screen, once, or says why it does not."""

import secrets
import time
from collections.abc import Callable

from luigi_swf._client import caller
from luigi_swf._client.advice import BUTTONS
from luigi_swf._client.backend import Unanswered
from luigi_swf._client.control import pausing, resources, schedules, steering, stopping
from luigi_swf._client.execution import Execution
from luigi_swf._client.reading import successors
from luigi_swf._client.reading.record import Record
from luigi_swf._client.rerun import choosing
from luigi_swf._client.rerun.previews import Previews
from luigi_swf._protocol import names
from luigi_swf._protocol.authors import Author
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._text import plural
from luigi_swf._ui import task_views
from luigi_swf._ui.query import Call, Query
from luigi_swf._ui.reading import Reader
from luigi_swf.errors import AlreadyRunning, LuigiSwfError

_PATIENCE_SECONDS = 8
_PLAN_SECONDS = 120
_PLANS_KEPT = 10
_NONCE_CHARS = 32
_ONE_FIRING = "If someone has just done so too, it still fires once."


class Actions:
    def __init__(self, reader: Reader, start: Callable[[steering.Restart], Execution]) -> None:
        self._reader, self._backend, self._start = reader, reader.backend, start
        # Executions that we have started again, since SWF may not list their successors yet.
        self._restarted: set[str] = set()
        self._plans: dict[str, steering.Restart] = {}  # reruns that people have yet to confirm
        self._on_workflows: dict[str, Callable[[Record, Query], Json]] = {
            "retry": _retry,
            "mark-done": _mark_done,
            "cancel": _cancel,
            "pause": lambda record, query: _pause(record, query, True),
            "resume": lambda record, query: _pause(record, query, False),
            "start-again": self._start_again,
            "start-marked": self._start_marked,
        }
        self._others: dict[str, Call] = {
            "rerun-plan": self._plan_rerun,
            "rerun": self._rerun,
            "pause-domain": lambda query: self._pause_domain(query, True),
            "resume-domain": lambda query: self._pause_domain(query, False),
            "pause-schedule": lambda query: self._pause_schedule(query, True),
            "resume-schedule": lambda query: self._pause_schedule(query, False),
            "trigger-schedule": self._trigger,
        }
        self.names = {*self._on_workflows, *self._others}

    def perform(self, name: str, query: Query, deadline: float) -> Json:
        try:
            if name in self._others:
                return self._others[name](query)
            ids = query.required("workflow"), query.required("run")
            with self._reader.record(*ids, to_steer=True) as record:
                if time.monotonic() > deadline:  # Nobody expects it any more.
                    raise Unanswered("SWF answered too late, so nothing was sent")
                return self._on_workflows[name](record, query)
        finally:
            self._reader.expire()

    def _start_again(self, record: Record, query: Query) -> Json:
        failed = record.workflow.graph.in_state(State.FAILED)
        return self._succeed(record, query, lambda: steering.restart(record, retried=failed))

    def _start_marked(self, record: Record, query: Query) -> Json:
        tasks = [query.required("task")]
        return self._succeed(
            record, query, lambda: steering.restart_marked(record, tasks, _by(query))
        )

    def _plan_rerun(self, query: Query) -> Json:
        ids = query.required("workflow"), query.required("run")
        with self._reader.record(*ids, to_steer=True) as record:
            restart = steering.for_rerun(record)
        request = choosing.Request([query.required("task")], "downstream" in query)
        plan = choosing.plan(self._backend, restart, request, Previews(self._start, _PLAN_SECONDS))
        if plan.refusal:
            raise LuigiSwfError(
                f"refused: {plan.refusal}. Only the rerun command can, not this page"
            )
        self._plans[name := secrets.token_hex(8)] = plan.restart
        for old in list(self._plans)[:-_PLANS_KEPT]:
            self._plans.pop(old, None)
        return {"plan": name, "tasks": task_views.named([node.label for node in plan.tasks])}

    def _rerun(self, query: Query) -> Json:
        by = _by(query)  # A refused reason leaves the plan unused.
        if (restart := self._plans.pop(query.required("plan"), None)) is None:
            raise LuigiSwfError("that plan has been used or has expired, so nothing was done")
        try:
            return _started(self._start(restart.signed(by)))
        except AlreadyRunning:
            raise LuigiSwfError("the workflow is running: wait for it, or cancel it") from None

    def _succeed(
        self, record: Record, query: Query, prepare: Callable[[], steering.Restart]
    ) -> Json:
        """Start the one successor that a closed execution may have."""
        taken = LuigiSwfError("it has been started again already, so nothing was done")
        if not record.has_ended:
            raise LuigiSwfError(f"{record.workflow_id} is still running")
        if record.earliest_run_id in self._restarted or successors.latest(record):
            raise taken
        try:
            execution = self._start(prepare().signed(_by(query)))
        except AlreadyRunning:
            raise taken from None
        self._restarted.add(record.earliest_run_id)
        return _started(execution)

    def _pause_domain(self, query: Query, pauses: bool) -> Json:
        resources.tell_broker(self._backend, {"pause": pauses, "by": _by(query)})
        return {"message": f"Asked to {'pause' if pauses else 'resume'} the domain. {pausing.WHEN}"}

    def _pause_schedule(self, query: Query, pauses: bool) -> Json:
        schedules.set_paused(self._backend, name := query.required("schedule"), pauses, _by(query))
        return {"message": f"{'Paused' if pauses else 'Resumed'} the schedule {name}."}

    def _trigger(self, query: Query) -> Json:
        name, nonce = query.required("schedule"), query.required("nonce")[:_NONCE_CHARS]
        schedules.trigger(self._backend, name, _by(query), nonce)
        return {"message": f"Triggered the schedule {name}. {_ONE_FIRING}"}


def patience(action: str) -> float:
    """Say how long a person is kept waiting for its result."""
    return _PATIENCE_SECONDS + _PLAN_SECONDS * (action == "rerun-plan")


def _by(query: Query) -> Author:
    """The token does not tell who has clicked, so name whoever runs the dashboard."""
    return caller.author(query.text("reason"), via="dashboard")


def _started(execution: Execution) -> Json:
    started = {"workflow": execution.workflowId, "run": execution.runId}
    return {"message": "Started again.", "started": started}


def _retry(record: Record, query: Query) -> Json:
    """Answer only the failures that had happened by the time `as_of`, which the page showed."""
    query.required("as_of")
    steering.refuse_unless_open(record)
    if task := query.text("task"):
        nodes = steering.checked(record, names.RETRY_SIGNAL, [task])
    else:
        nodes = record.workflow.graph.in_state(State.FAILED)
    nodes = [node for node in nodes if _had_failed(record, node, query.time("as_of"))]
    if not nodes:
        return {"message": "That failure has been retried already."}
    steering.send(record, names.RETRY_SIGNAL, nodes, _by(query))
    return {"message": f"Retrying {plural(len(nodes), 'task')}."}


def _had_failed(record: Record, node: Node, by: float) -> bool:
    latest = record.attempts_of(node.id)[-1:]
    return node.state in steering.RETRIABLE and all((each.ended_at or 0) <= by for each in latest)


def _mark_done(record: Record, query: Query) -> Json:
    steering.refuse_unless_open(record)
    steering.mark_done(record, [query.required("task")], _by(query))
    return {"message": "Marking the task done."}


def _cancel(record: Record, query: Query) -> Json:
    if record.has_ended:
        raise LuigiSwfError(f"{record.workflow_id} has already closed")
    stopping.cancel(record.execution, _by(query))
    return {"message": "Cancelling."}


def _pause(record: Record, query: Query, pauses: bool) -> Json:
    steering.refuse_unless_open(record)
    return {"message": " ".join(pausing.of_workflow(record, pauses, _by(query), BUTTONS))}
