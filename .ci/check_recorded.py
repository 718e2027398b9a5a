"""Drive the local server through histories recorded from Amazon SWF, and compare the results.

Usage: python .ci/check_recorded.py FOLDER

Each recorded event that a client caused is turned back into its call. The server must then write
the same events in the same order, with the same attribute names and values.
"""

import argparse
import json
import sys
import threading
from itertools import zip_longest
from pathlib import Path
from typing import Any

import boto3
from botocore.config import Config
from botocore.exceptions import ClientError

from luigi_swf.local.engine import Engine
from luigi_swf.local.server import Server

Json = dict[str, Any]

DOMAIN = "recorded"
DECISION_BY_EVENT = {
    "ActivityTaskScheduled": "ScheduleActivityTask",
    "StartChildWorkflowExecutionInitiated": "StartChildWorkflowExecution",
    "SignalExternalWorkflowExecutionInitiated": "SignalExternalWorkflowExecution",
    "MarkerRecorded": "RecordMarker",
    "TimerStarted": "StartTimer",
    "TimerCanceled": "CancelTimer",
    "WorkflowExecutionCompleted": "CompleteWorkflowExecution",
    "WorkflowExecutionFailed": "FailWorkflowExecution",
    "WorkflowExecutionCanceled": "CancelWorkflowExecution",
}


def attributes_of(event: Json) -> Json:
    return next(value for name, value in event.items() if name.endswith("EventAttributes"))


def arguments_of(event: Json) -> Json:
    """Return the attributes that the client gave: all but the links between events."""
    return {name: value for name, value in attributes_of(event).items() if "EventId" not in name}


def in_settled_order(events: list[Json]) -> list[Json]:
    """External signals arrive in any order, so sort the events up to the next decision."""
    ids = [e["eventId"] for e in events if e["eventType"] == "ExternalWorkflowExecutionSignaled"]
    if not ids:
        return events
    first = max(
        n
        for n, e in enumerate(events[: ids[0]])
        if "decisionTaskCompletedEventId" in attributes_of(e)
    )
    last = next(
        n for n, e in enumerate(events) if n > first and e["eventType"] == "DecisionTaskStarted"
    )
    between = sorted(
        events[first + 1 : last],
        key=lambda e: (e["eventType"], json.dumps(attributes_of(e), sort_keys=True)),
    )
    moved = {event["eventId"]: number for number, event in enumerate(between, first + 2)}
    settled = json.loads(json.dumps([*events[: first + 1], *between, *events[last:]], default=str))
    for event in settled:
        event["eventId"] = moved.get(event["eventId"], event["eventId"])
        if (scheduled_id := attributes_of(event).get("scheduledEventId")) in moved:
            attributes_of(event)["scheduledEventId"] = moved[scheduled_id]
    return settled


class Replay:
    def __init__(self, recorded: list[Json]) -> None:
        self.recorded = recorded
        self.now = 1_500_000_000.0
        # Where a recording names runs, ours get the same ids.
        named = [attributes_of(event) for event in recorded]
        own = (
            each["externalWorkflowExecution"]
            for each in named
            if "externalWorkflowExecution" in each
        )
        execution = next(own, {"workflowId": "recorded", "runId": "recorded"})
        self.workflow_id = execution["workflowId"]
        children = (e for e in recorded if e["eventType"] == "ChildWorkflowExecutionStarted")
        runs = [execution, *(attributes_of(event)["workflowExecution"] for event in children)]
        run_ids = (run["runId"] for run in runs)
        self.engine = Engine(clock=lambda: self.now, new_run_id=lambda: next(run_ids))
        self.server = Server(self.engine, "recorded", poll_seconds=0)
        self.swf = boto3.client(
            "swf",
            endpoint_url=f"http://127.0.0.1:{self.server.port}",
            region_name="us-east-1",
            aws_access_key_id="recorded",
            aws_secret_access_key="recorded",
            config=Config(proxies={}),
        )
        self.run_id = ""
        self.tokens: dict[int, str] = {}

    def history(self) -> list[Json]:
        thread = threading.Thread(target=self.server.serve)
        thread.start()
        try:
            self.register()
            for event in self.recorded:
                self.cause(event)
            execution = {"workflowId": self.workflow_id, "runId": self.run_id}
            return self.swf.get_workflow_execution_history(domain=DOMAIN, execution=execution)[
                "events"
            ]
        finally:
            self.server.stop()
            thread.join()

    def register(self) -> None:
        self.swf.register_domain(name=DOMAIN, workflowExecutionRetentionPeriodInDays="1")
        for kind in ("workflow", "activity"):
            types = [attributes_of(event).get(f"{kind}Type") for event in self.recorded]
            for name, version in {(each["name"], each["version"]) for each in types if each}:
                getattr(self.swf, f"register_{kind}_type")(
                    domain=DOMAIN, name=name, version=version
                )

    def cause(self, event: Json) -> None:
        swf, arguments = self.swf, arguments_of(event)
        run = {"domain": DOMAIN, "workflowId": self.workflow_id}
        scheduled_id = attributes_of(event).get("scheduledEventId", 0)
        token = self.tokens.get(scheduled_id)
        match event["eventType"]:
            case "WorkflowExecutionStarted":
                self.run_id = swf.start_workflow_execution(**run, **arguments)["runId"]
            case "ChildWorkflowExecutionCompleted" | "ChildWorkflowExecutionFailed":
                self.close_child(event)
            case "WorkflowExecutionSignaled" if "externalWorkflowExecution" not in arguments:
                swf.signal_workflow_execution(**run, **arguments)
            case "WorkflowExecutionCancelRequested":
                swf.request_cancel_workflow_execution(**run)
            case "DecisionTaskStarted":
                self.poll(swf.poll_for_decision_task, scheduled_id, arguments)
            case "ActivityTaskStarted":
                self.poll(swf.poll_for_activity_task, scheduled_id, arguments)
            case "DecisionTaskCompleted":
                decisions = self.decisions_of(event["eventId"])
                swf.respond_decision_task_completed(
                    taskToken=token, decisions=decisions, **arguments
                )
            case "ActivityTaskCompleted":
                swf.respond_activity_task_completed(taskToken=token, **arguments)
            case "ActivityTaskFailed":
                swf.respond_activity_task_failed(taskToken=token, **arguments)
            case "TimerFired":
                started = self.recorded[attributes_of(event)["startedEventId"] - 1]
                self.server.run_in_loop(lambda: self.skip(started))

    def close_child(self, event: Json) -> None:
        task_list = {"name": f"list-{attributes_of(event)['initiatedEventId']}"}
        task = self.swf.poll_for_decision_task(domain=DOMAIN, taskList=task_list)
        kind = DECISION_BY_EVENT[event["eventType"].removeprefix("Child")]
        outcome = {k: v for k, v in arguments_of(event).items() if not k.startswith("workflow")}
        decision = {
            "decisionType": kind,
            kind[0].lower() + kind[1:] + "DecisionAttributes": outcome,
        }
        self.swf.respond_decision_task_completed(taskToken=task["taskToken"], decisions=[decision])

    def skip(self, timer_started: Json) -> None:
        self.now += int(attributes_of(timer_started)["startToFireTimeout"])

    def poll(self, call: Any, scheduled_id: int, arguments: Json) -> None:
        task_list = self.scheduled_attributes(self.recorded[scheduled_id - 1])["taskList"]
        task = call(domain=DOMAIN, taskList=task_list, **arguments)
        self.tokens[scheduled_id] = task["taskToken"] or "no task was handed out"

    def scheduled_attributes(self, event: Json) -> Json:
        """AWS hands out tasks in any order. A list for each lets the replay follow it."""
        attributes = attributes_of(event)
        if event["eventType"] in ("ActivityTaskScheduled", "StartChildWorkflowExecutionInitiated"):
            return {**attributes, "taskList": {"name": f"list-{event['eventId']}"}}
        return attributes

    def decisions_of(self, completed_id: int) -> list[Json]:
        decisions = []
        for event in self.recorded:
            attributes = self.scheduled_attributes(event)
            if attributes.get("decisionTaskCompletedEventId") == completed_id:
                kind = DECISION_BY_EVENT[event["eventType"]]
                member = kind[0].lower() + kind[1:] + "DecisionAttributes"
                arguments = {name: attributes[name] for name in arguments_of(event)}
                decisions.append({"decisionType": kind, member: arguments})
        return decisions

    def difference(self) -> str | None:
        try:
            history = self.history()
        except ClientError as error:
            return str(error)
        for recorded, ours in zip_longest(*map(in_settled_order, (self.recorded, history))):
            if recorded is None or ours is None:
                return f"expected {len(self.recorded)} events, got {len(history)}"
            attributes = self.scheduled_attributes(recorded)
            if recorded["eventType"] == "DecisionTaskScheduled":
                # AWS added this attribute between the older recordings and the newer ones.
                attributes = {"scheduleToStartTimeout": "NONE", **attributes}
            expected = (recorded["eventId"], recorded["eventType"], sorted(recorded), attributes)
            actual = (ours["eventId"], ours["eventType"], sorted(ours), attributes_of(ours))
            if expected != actual:
                return f"expected {expected}, got {actual}"
        return None


def main() -> int:
    parser = argparse.ArgumentParser(description="Compare the local server with recorded SWF.")
    parser.add_argument("folder", type=Path, help="holds one JSON array of events per file")
    paths = sorted(parser.parse_args().folder.glob("*.json"))
    passed = failed = 0
    for path in paths:
        recorded = json.loads(path.read_text())
        if difference := Replay(recorded).difference():
            print(f"FAILED {path.name}: {difference}")
            failed += 1
        else:
            passed += 1
    if not passed + failed:
        parser.error("the folder holds no history to replay")
    print(f"{passed} passed, {failed} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
