"""Poll for decision tasks and answer them."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from luigi_swf import config
from luigi_swf._protocol import names
from luigi_swf._protocol.limits import DECISION_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution import refusals
from luigi_swf._state.execution.sharing import conversation
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.schedule.fold import ScheduleRun
from luigi_swf._swf import aws, broker_mail, polling, registration
from luigi_swf._swf.decision_tasks import DecisionPoller, DecisionTask
from luigi_swf._swf.retry import retry, warn
from luigi_swf.decider import lookout
from luigi_swf.decider import schedule as schedule_decisions
from luigi_swf.decider.broker.serving import BrokerDecider
from luigi_swf.decider.cache import StateCache
from luigi_swf.decider.execution.decisions import decide, fail_for
from luigi_swf.errors import LuigiSwfError, ServiceError

if TYPE_CHECKING:
    from luigi_swf._daemon.metrics import Metrics

logger = logging.getLogger("luigi_swf")
_CLOSING = {"CompleteWorkflowExecution", "FailWorkflowExecution", "CancelWorkflowExecution"}
# With this many tasks queued, the workers will not run dry soon. So an answer is held back for a
# moment, and many completions share the next decision task. A fan-out takes 15% less time for it.
_BACKLOG = 50
_LINGER_SECONDS = 0.2
_BROKER_SECONDS = 120
# A decision that takes longer than this goes on in its thread, while the next one is fetched.
_TURN_SECONDS = 0.1
_THREADS = 64
_TYPED_DECISIONS = (
    ("scheduleActivityTaskDecisionAttributes", "activityType", registration.register_activity_type),
    (
        "startChildWorkflowExecutionDecisionAttributes",
        "workflowType",
        registration.register_workflow_type,
    ),
)


class LuigiSwfDecider:
    """Decides for every workflow on a decision task list. Several may run at once."""

    def __init__(
        self,
        domain: str | None = None,
        task_list: str | None = None,
        version: str | None = None,
        aws_access_key_id: str | None = None,
        aws_secret_access_key: str | None = None,
        *,
        client: Any = None,
    ) -> None:
        self.domain = config.domain(domain)
        self.task_list = task_list or names.DECISION_TASK_LIST
        self.version = version  # Each workflow's own version applies to its activities.
        self.swf = client or aws.client("swf", aws_access_key_id, aws_secret_access_key)
        self._poller = DecisionPoller(self.swf, self.domain, self.task_list)
        self._broker_poller = DecisionPoller(self.swf, self.domain, names.BROKER)
        self._states = StateCache(self.swf, self.domain)
        self._broker = BrokerDecider(self.swf, self.domain)
        self.lookout = lookout.Lookout(self.swf, self.domain, lambda: time.monotonic())
        self.broker_lock = threading.Lock()  # held while it decides for the broker
        self._broker_thread: threading.Thread | None = None
        self._registered: set[object] = set()
        self.metrics: Metrics | None = None

    def run(self, identity: str | None = None) -> None:
        """Poll once, and answer the decision task if one comes.

        A thread serves the broker meanwhile, and until the calls have stopped for two minutes.
        """
        self._last_run = time.monotonic()
        if not (self._broker_thread and self._broker_thread.is_alive()):
            stop = threading.Event()

            def poll() -> None:
                self.poll_for_broker(identity)
                if time.monotonic() > self._last_run + _BROKER_SECONDS:
                    stop.set()

            self._broker_thread = _keep_polling(stop, poll)
        self.poll(identity)

    def serve(self, stop: threading.Event, identity: str | None = None) -> None:
        """Poll until `stop` is set."""
        # Every decider serves the broker, so that it depends on no one decision task list.
        broker = _keep_polling(stop, lambda: self.poll_for_broker(identity))
        self.serve_workflows(stop, identity)
        broker.join()

    def serve_workflows(self, stop: threading.Event, identity: str | None) -> None:
        """Poll only the decider's own list, until `stop` is set."""
        free = threading.Semaphore(_THREADS)

        def answer(task: DecisionTask, turn_is_over: threading.Event) -> None:
            try:
                self._answer(task, turn_is_over)
            except Exception as error:
                polling.log(error)
            finally:
                turn_is_over.set()
                free.release()

        def poll() -> None:
            with free:  # Take no task that would have to wait for a thread.
                task = self._poller.poll(identity)
            if task:
                free.acquire()
                turn_is_over = threading.Event()
                threading.Thread(target=answer, args=(task, turn_is_over), daemon=True).start()
                turn_is_over.wait(_TURN_SECONDS)

        polling.poll_until(stop, poll)
        for _ in range(_THREADS):
            free.acquire()

    def poll_for_broker(self, identity: str | None) -> None:
        if task := self._broker_poller.poll(identity):
            with self.broker_lock:
                try:
                    decisions = self._broker.decide(task)
                except LuigiSwfError as error:
                    logger.error("Leaving the broker to another decider: %s", error)
                    return
                self._respond(task.token, decisions)

    def poll(self, identity: str | None) -> None:
        if task := self._poller.poll(identity):
            self._answer(task)

    def _answer(self, task: DecisionTask, turn_is_over: threading.Event | None = None) -> None:
        """It may linger only if setting `turn_is_over` lets other decisions go on."""
        began = time.monotonic()
        try:
            if task.type_name == names.SCHEDULE:
                decisions, pause = self._decide_for_schedule(task)
            else:
                decisions, pause = self._decide(task, may_linger=turn_is_over is not None)
        except LuigiSwfError as error:
            logger.error("Leaving %r to another decider: %s", task.workflow_id, error)
            return
        if self.metrics:
            self.metrics.decided(decisions, time.monotonic() - began)
        if pause:
            if turn_is_over:
                turn_is_over.set()
            time.sleep(pause)
        self._respond(task.token, decisions)

    def _decide(self, task: DecisionTask, may_linger: bool) -> tuple[list[Json], float]:
        """Return the decisions, and how long to sit on them."""
        workflow_id = task.workflow_id
        with self._states.replayed(task) as (workflow, checkpoint):
            decisions = decide(workflow, checkpoint)
            if refusal := self._write_to_broker(workflow_id, workflow):
                decisions = fail_for(workflow, refusal) or decisions
            self._register_types(decisions, workflow.refusals.missing_types)
            self._log(workflow_id, workflow, decisions)
            if decisions and decisions[-1]["decisionType"] in _CLOSING:
                self._states.forget(workflow_id)
            pause = _pause_for_timer(workflow, decisions)
            pause = pause or (_linger(workflow, decisions) if may_linger else 0)
            is_last = decisions and decisions[-1]["decisionType"].endswith("WorkflowExecution")
            asked = [] if is_last else lookout.questions(workflow)
        # Outside the block, since a look may outlast this decision task.
        return self.lookout.markers(asked) + decisions, pause

    def _decide_for_schedule(self, task: DecisionTask) -> tuple[list[Json], float]:
        run = ScheduleRun(task.run_id, task.events_after(0))
        decisions = schedule_decisions.decide(run)
        if run.refusals or (run.schedule.firing and run.schedule.firing.error):
            self._registered.clear()  # A missing type may be the cause.
        self._register_types(decisions, set())
        if run.refusals > 3:
            logger.error("%s: SWF refuses its decisions; check the IAM policy", task.workflow_id)
        # If it is timers that SWF refuses, only a slow answer keeps the refusals from looping.
        return decisions, min(run.refusals / 2, DECISION_SECONDS / 2)

    def _write_to_broker(self, workflow_id: str, workflow: Workflow) -> str | None:
        """Return why SWF forbids it, if so. A message that is merely lost goes again later."""
        launch = workflow.launch
        settings = (bool(launch.only_list), launch.limits.history_events)
        try:
            for message in conversation.messages(workflow):
                broker_mail.send(
                    self.swf, self.domain, {**message, "workflow": workflow_id}, *settings
                )
        except aws.AWS_ERRORS as error:
            warn(error)
            if aws.is_refusal(error) and not aws.is_unknown(error):
                return f"The decider cannot reach the broker: {aws.explain(error)}"
        return None

    def _respond(self, token: str, decisions: list[Json]) -> None:
        send = partial(self.swf.respond_decision_task_completed, taskToken=token)
        try:
            retry(lambda: send(decisions=decisions), aws.may_pass, DECISION_SECONDS)
        except aws.AWS_ERRORS as error:
            # The state follows events alone, so a lost answer costs only time.
            log = logger.info if aws.is_unknown(error) else logger.warning
            log("A decision was not taken: %s", aws.explain(error))

    def _register_types(self, decisions: list[Json], missing: set[str]) -> None:
        types = {
            (register, attributes[key]["name"], attributes[key]["version"]): None
            for each in decisions
            for member, key, register in _TYPED_DECISIONS
            if (attributes := each.get(member))
        }
        for register, name, version in types:
            if (register, name, version) in self._registered and name not in missing:
                continue
            self._registered.add((register, name, version))
            try:
                call = partial(register, self.swf, self.domain, name, version)
                retry(call, seconds=1, tell=logger.debug)
            except aws.AWS_ERRORS as error:
                # It may exist all the same. If not, SWF's refusal brings us back here.
                logger.warning("Cannot register the type %r: %s", name, aws.explain(error))

    def _log(self, workflow_id: str, workflow: Workflow, decisions: list[Json]) -> None:
        for note in workflow.notes.ignored[:20]:
            logger.warning("%s: %s", workflow_id, note)
        if workflow.refusals.strikes[refusals.CLOSE]:
            logger.error("%s: SWF refuses to close it; check the decider's IAM policy", workflow_id)
        if decisions and (last := decisions[-1]["decisionType"]).endswith("WorkflowExecution"):
            logger.info("%s: %s %s", workflow_id, last, workflow.course.fatal or workflow.counts())
        else:
            logger.debug("%s: %d decisions", workflow_id, len(decisions))


def _keep_polling(stop: threading.Event, poll: Callable[[], None]) -> threading.Thread:
    def serve() -> None:
        while not stop.is_set():
            try:
                polling.poll_until(stop, poll)
            except ServiceError as error:
                # If the other poll is refused too, that ends the daemon and says why.
                if not stop.wait(DECISION_SECONDS):
                    logger.error("Cannot poll the task list %s: %s", names.BROKER, error)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    return thread


def _pause_for_timer(workflow: Workflow, decisions: list[Json]) -> float:
    """When SWF refuses timers, only a slow answer keeps the refusals from looping."""
    if decisions and decisions[-1]["decisionType"] == "StartTimer":
        return min(workflow.refusals.timer_refusals, DECISION_SECONDS / 2)
    return 0


def _linger(workflow: Workflow, decisions: list[Json]) -> float:
    """Say how long to sit on an answer. Events that arrive meanwhile share one decision task."""
    queued = workflow.activities.queued_by_list
    scheduled = (each.get("scheduleActivityTaskDecisionAttributes") for each in decisions)
    adds_to_backlog = all(
        each and queued[each["taskList"]["name"]] > _BACKLOG for each in scheduled
    )
    return _LINGER_SECONDS if adds_to_backlog and queued.total() > _BACKLOG else 0
