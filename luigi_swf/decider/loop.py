"""Poll for decision tasks and answer them."""

import logging
import threading
import time
from functools import partial
from itertools import chain
from typing import Any

from luigi_swf import config
from luigi_swf._protocol import names
from luigi_swf._protocol.limits import DECISION_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._swf import aws, polling, registration
from luigi_swf._swf.events import Event
from luigi_swf._swf.retry import retry
from luigi_swf.decider import refusals
from luigi_swf.decider.decisions import decide
from luigi_swf.decider.replayer import Replayer
from luigi_swf.decider.state import Workflow
from luigi_swf.errors import LuigiSwfError

logger = logging.getLogger("luigi_swf")
_CLOSING = {"CompleteWorkflowExecution", "FailWorkflowExecution", "CancelWorkflowExecution"}
# With this many tasks queued, the workers will not run dry soon. So an answer is held back for a
# moment, and many completions share the next decision task. A fan-out takes 15% less time for it.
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
        self._paginator = self.swf.get_paginator("poll_for_decision_task")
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
        pages = iter(self._paginator.paginate(**request))
        task = next(pages)
        if not task.get("taskToken"):
            return
        events = [Event.from_swf(each) for page in chain([task], pages) for each in page["events"]]
        events = [event for event in events if event.id <= task["startedEventId"]]
        workflow_id = task["workflowExecution"]["workflowId"]
        run_id = task["workflowExecution"]["runId"]
        try:
            workflow = self._replayer.state(workflow_id, run_id, events)
            decisions = decide(workflow, self._replayer.checkpoint(workflow_id, workflow))
        except LuigiSwfError as error:
            logger.error("Leaving %r to another decider: %s", workflow_id, error)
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
