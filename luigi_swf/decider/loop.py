"""Poll for decision tasks and answer them."""

import logging
import threading
import time
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

from luigi_swf import config
from luigi_swf._protocol import names
from luigi_swf._protocol.limits import DECISION_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._swf import aws, broker_mail, polling, registration
from luigi_swf._swf.events import Event
from luigi_swf._swf.retry import retry, warn
from luigi_swf.decider import refusals, sharing
from luigi_swf.decider.broker.serving import BrokerDecider
from luigi_swf.decider.decisions import decide, fail_for
from luigi_swf.decider.replayer import Replayer
from luigi_swf.decider.state import Workflow
from luigi_swf.errors import LuigiSwfError, ServiceError

logger = logging.getLogger("luigi_swf")
_CLOSING = {"CompleteWorkflowExecution", "FailWorkflowExecution", "CancelWorkflowExecution"}
# With this many tasks queued, the workers will not run dry soon. So an answer is held back for a
# moment, and many completions share the next decision task. A fan-out takes 15% less time for it.
_BACKLOG = 50
_LINGER_SECONDS = 0.2
_BROKER_SECONDS = 120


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
        self._paginator = self.swf.get_paginator("poll_for_decision_task")
        self._replayer = Replayer(self.swf, self.domain)
        self._broker = BrokerDecider(self.swf, self.domain)
        self.broker_lock = threading.Lock()  # held while it decides for the broker
        self._broker_thread: threading.Thread | None = None
        self._registered: set[tuple[str, str]] = set()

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
        polling.poll_until(stop, lambda: self.poll(identity, may_linger=True))
        broker.join()

    def poll_for_broker(self, identity: str | None) -> None:
        if polled := self._take(names.BROKER, identity):
            task, events = polled
            with self.broker_lock:
                try:
                    decisions = self._broker.decide(task["workflowExecution"]["runId"], events)
                except LuigiSwfError as error:
                    logger.error("Leaving the broker to another decider: %s", error)
                    return
                self._respond(task["taskToken"], decisions)

    def _take(self, task_list: str, identity: str | None) -> tuple[Json, list[Event]] | None:
        request = {
            "domain": self.domain,
            "taskList": {"name": task_list},
            "identity": polling.identity(identity),
            "startAtPreviousStartedEvent": True,
        }
        pages = iter(self._paginator.paginate(**request))
        task = next(pages)
        if not task.get("taskToken"):
            return None
        events = [Event.from_swf(each) for page in chain([task], pages) for each in page["events"]]
        return task, [event for event in events if event.id <= task["startedEventId"]]

    def poll(self, identity: str | None, may_linger: bool = False) -> None:
        if not (polled := self._take(self.task_list, identity)):
            return
        task, events = polled
        workflow_id = task["workflowExecution"]["workflowId"]
        run_id = task["workflowExecution"]["runId"]
        try:
            workflow = self._replayer.state(workflow_id, run_id, events)
            decisions = decide(workflow, self._replayer.checkpoint(workflow_id, workflow))
        except LuigiSwfError as error:
            logger.error("Leaving %r to another decider: %s", workflow_id, error)
            return
        if refusal := self._write_to_broker(workflow_id, workflow):
            decisions = fail_for(workflow, refusal) or decisions
        self._register_types(workflow, decisions)
        self._log(workflow_id, workflow, decisions)
        if decisions and decisions[-1]["decisionType"] in _CLOSING:
            self._replayer.forget(workflow_id, run_id)
        pause = _pause_for_timer(workflow, decisions)
        if may_linger and (delay := pause or _linger(workflow, decisions)):
            threading.Timer(delay, self._respond, (task["taskToken"], decisions)).start()
            return
        if pause:
            time.sleep(pause)
        self._respond(task["taskToken"], decisions)

    def _write_to_broker(self, workflow_id: str, workflow: Workflow) -> str | None:
        """Return why SWF forbids it, if so. A message that is merely lost goes again later."""
        launch = workflow.launch
        settings = (bool(launch.only_list), launch.limits.history_events)
        try:
            for message in sharing.messages(workflow):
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
            retry(lambda: send(decisions=decisions), seconds=DECISION_SECONDS)
        except aws.AWS_ERRORS as error:
            # The state follows events alone, so a lost answer costs only time.
            logger.warning("A decision was not taken: %s", aws.explain(error))

    def _register_types(self, workflow: Workflow, decisions: list[Json]) -> None:
        scheduled = (each.get("scheduleActivityTaskDecisionAttributes") for each in decisions)
        types = {each["activityType"]["name"] for each in scheduled if each}
        version = workflow.start["workflowType"]["version"]
        for name in sorted(types):
            if (name, version) in self._registered and name not in workflow.pacing.missing_types:
                continue
            self._registered.add((name, version))
            try:
                registration.register_activity_type(self.swf, self.domain, name, version)
            except aws.AWS_ERRORS as error:
                # It may exist all the same. If not, SWF's refusal brings us back here.
                logger.warning("Cannot register the type %r: %s", name, aws.explain(error))

    def _log(self, workflow_id: str, workflow: Workflow, decisions: list[Json]) -> None:
        for note in workflow.ignored[:20]:
            logger.warning("%s: %s", workflow_id, note)
        if workflow.pacing.strikes[refusals.CLOSE]:
            logger.error("%s: SWF refuses to close it; check the decider's IAM policy", workflow_id)
        if decisions and (last := decisions[-1]["decisionType"]).endswith("WorkflowExecution"):
            logger.info("%s: %s %s", workflow_id, last, workflow.fatal or workflow.counts())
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
        return min(workflow.pacing.timer_refusals, DECISION_SECONDS / 2)
    return 0


def _linger(workflow: Workflow, decisions: list[Json]) -> float:
    """Say how long to sit on an answer. Events that arrive meanwhile share one decision task."""
    queued = workflow.queued_by_list
    scheduled = (each.get("scheduleActivityTaskDecisionAttributes") for each in decisions)
    adds_to_backlog = all(
        each and queued[each["taskList"]["name"]] > _BACKLOG for each in scheduled
    )
    return _LINGER_SECONDS if adds_to_backlog and queued.total() > _BACKLOG else 0
