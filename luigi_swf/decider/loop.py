"""Poll for decision tasks and answer them."""

import logging
import threading
import time
from typing import Any

from luigi_swf import aws, config, polling, registration
from luigi_swf.decider import refusals
from luigi_swf.decider.decisions import decide
from luigi_swf.decider.events import Event
from luigi_swf.decider.replayer import Replayer
from luigi_swf.decider.state import Workflow
from luigi_swf.errors import LuigiSwfError
from luigi_swf.protocol import names
from luigi_swf.protocol.limits import DECISION_SECONDS
from luigi_swf.protocol.payload import Json

logger = logging.getLogger("luigi_swf")
_CLOSING = {"CompleteWorkflowExecution", "FailWorkflowExecution", "CancelWorkflowExecution"}
_BACKLOG = 50
_LINGER_SECONDS = 0.2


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
        self._replayer = Replayer(self.swf, self.domain)
        self._registered: set[tuple[str, str]] = set()

    def run(self, identity: str | None = None) -> None:
        """Poll once, and answer the decision task if one comes."""
        self._poll(identity, may_linger=False)

    def serve(self, stop: threading.Event, identity: str | None = None) -> None:
        """Poll until `stop` is set."""
        polling.poll_until(stop, lambda: self._poll(identity, may_linger=True))

    def _poll(self, identity: str | None, may_linger: bool) -> None:
        request = {
            "domain": self.domain,
            "taskList": {"name": self.task_list},
            "identity": polling.identity(identity),
            "startAtPreviousStartedEvent": True,
        }
        task = page = self.swf.poll_for_decision_task(**request)
        if not task.get("taskToken"):
            return
        events = list(map(Event.from_swf, page["events"]))
        while token := page.get("nextPageToken"):
            page = self.swf.poll_for_decision_task(**request, nextPageToken=token)
            events += map(Event.from_swf, page["events"])
        events = [event for event in events if event.id <= task["startedEventId"]]
        workflow_id = task["workflowExecution"]["workflowId"]
        run_id = task["workflowExecution"]["runId"]
        try:
            workflow = self._replayer.state(workflow_id, run_id, events)
            decisions = decide(workflow, self._replayer.checkpoint(workflow_id, workflow))
        except LuigiSwfError as error:
            logger.error("Cannot decide for %r, leaving it to time out: %s", workflow_id, error)
            return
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

    def _respond(self, token: str, decisions: list[Json]) -> None:
        deadline = time.monotonic() + DECISION_SECONDS
        for pause in polling.pauses():
            try:
                self.swf.respond_decision_task_completed(taskToken=token, decisions=decisions)
                return
            except aws.AWS_ERRORS as error:
                # The state follows events alone, so a lost answer costs only time.
                if not aws.is_passing(error) or time.monotonic() + pause > deadline:
                    logger.warning("A decision was not taken: %s", aws.explain(error))
                    return
            time.sleep(pause)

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
