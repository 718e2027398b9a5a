"""A workflow that we decide for and work on by hand, one call at a time."""

import time
from typing import Any

from luigi_swf._doctor.meter import Meter
from luigi_swf._protocol.payload import Json
from luigi_swf._swf import aws, history
from luigi_swf._swf.events import Event, decision
from luigi_swf.errors import ServiceError

TYPE = {"name": "luigi-swf.doctor", "version": "doctor"}
# Whatever becomes of the doctor, SWF closes its runs after this long.
LIFETIME_SECONDS = 120


class BareRun:
    """Its workflow id is also the name of its task lists."""

    def __init__(self, swf: Meter, domain: str, name: str) -> None:
        self.swf, self.name = swf, name
        self.where: Json = {"domain": domain, "workflowId": name}
        self.list: Json = {"domain": domain, "taskList": {"name": name}}
        self.listing: Json = {
            "domain": domain,
            "startTimeFilter": {"oldestDate": 0},
            "executionFilter": {"workflowId": name},
        }
        self.settings: Json = {
            "taskList": {"name": name},
            "executionStartToCloseTimeout": str(LIFETIME_SECONDS),
            "taskStartToCloseTimeout": "30",
            "childPolicy": "TERMINATE",
        }
        self.run_id = self._token = ""
        self.started_at = 0.0
        self.events: list[Event] = []  # as of the latest decision task

    @property
    def execution(self) -> Json:
        ids = {"workflowId": self.name, "runId": self.run_id}
        return {"domain": self.where["domain"], "execution": ids}

    def start(self) -> int:
        """Return how many tries it took, as a new type may be unknown for a moment."""
        tries = 0

        def start() -> Any:
            nonlocal tries
            tries += 1
            given = {**self.where, **self.settings, "workflowType": TYPE, "tagList": [TYPE["name"]]}
            with aws.ignoring("WorkflowExecutionAlreadyStartedFault"):
                return self.swf.start_workflow_execution(**given)
            # The id is new, so this was a start whose reply got lost.
            self.poll()
            self.decide()
            self.wake()
            return {"runId": self.run_id}

        self.run_id, self.started_at = history.patiently(start)["runId"], time.monotonic()
        return tries

    def poll(self) -> None:
        task = self.swf.poll_for_decision_task(**self.list)
        if not task.get("taskToken"):
            raise ServiceError("SWF handed out no decision task, although one was due")
        self._token, self.run_id = task["taskToken"], task["workflowExecution"]["runId"]
        self.events = [Event.from_swf(each) for each in task["events"]]
        for event in self.events:
            if event.attributes.get("cause") == "OPERATION_NOT_PERMITTED":
                self.swf.denied.add(event.type.removesuffix("Failed"))

    def decide(self, *decisions: Json) -> None:
        self.swf.respond_decision_task_completed(taskToken=self._token, decisions=list(decisions))

    def wake(self) -> None:
        self.swf.signal_workflow_execution(**self.where, signalName="wake")

    def activity(self, name: str, priority: int = 0) -> Json:
        timeouts = ("scheduleToStart", "scheduleToClose", "startToClose", "heartbeat")
        return decision(
            "ScheduleActivityTask",
            activityType=TYPE,
            activityId=name,
            taskList={"name": self.name},
            taskPriority=str(priority),
            **{f"{each}Timeout": str(LIFETIME_SECONDS) for each in timeouts},
        )

    def take(self) -> Json:
        task: Json = self.swf.poll_for_activity_task(**self.list)
        if not task.get("taskToken"):
            raise ServiceError("SWF handed out no activity, although one was queued")
        return task

    def has(self, kind: str) -> bool:
        return any(event.type == kind for event in self.events)
