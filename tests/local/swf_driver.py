"""Short ways to drive the local server, through its engine or over HTTP."""

import itertools
import os
import shlex
import subprocess
import sys
import time
from contextlib import contextmanager

import boto3
import pytest
from botocore.config import Config

from luigi_swf.local.engine import Engine
from luigi_swf.local.faults import Fault
from luigi_swf.local.quotas import Quotas

DAY = 86_400
WORKFLOW_TYPE = {"name": "flow", "version": "1"}
ACTIVITY_TYPE = {"name": "work", "version": "1"}
EVER = {"oldestDate": 0}
COMMAND = [sys.executable, "-c", "from luigi_swf._cli.main import main; raise SystemExit(main())"]


def decision(kind, **attributes):
    return {"decisionType": kind, kind[0].lower() + kind[1:] + "DecisionAttributes": attributes}


def schedule(activity_id="a", **attributes):
    attributes.setdefault("activityType", ACTIVITY_TYPE)
    return decision("ScheduleActivityTask", activityId=activity_id, **attributes)


def timer(timer_id="t", seconds=10):
    return decision("StartTimer", timerId=timer_id, startToFireTimeout=str(seconds))


def markers(count):
    return [decision("RecordMarker", markerName=f"m{index}") for index in range(count)]


def attributes_of(event):
    return next(value for name, value in event.items() if name.endswith("EventAttributes"))


def ids_of(events):
    return [event["eventId"] for event in events]


@contextmanager
def refused(code, message=""):
    with pytest.raises(Fault) as caught:
        yield
    assert caught.value.code == code
    assert message in caught.value.message


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.005)


class Driver:
    """Works in the domain "d". A subclass supplies `call`."""

    def in_domain(self, operation, **request):
        return self.call(operation, domain="d", **request)

    def register(self, retention="1"):
        self.call("RegisterDomain", name="d", workflowExecutionRetentionPeriodInDays=retention)
        self.in_domain(
            "RegisterWorkflowType",
            **WORKFLOW_TYPE,
            defaultTaskList={"name": "deciders"},
            defaultChildPolicy="TERMINATE",
            defaultTaskStartToCloseTimeout="300",
            defaultExecutionStartToCloseTimeout="3600",
        )
        self.in_domain(
            "RegisterActivityType",
            **ACTIVITY_TYPE,
            defaultTaskList={"name": "workers"},
            defaultTaskScheduleToStartTimeout="NONE",
            defaultTaskScheduleToCloseTimeout="NONE",
            defaultTaskStartToCloseTimeout="NONE",
            defaultTaskHeartbeatTimeout="NONE",
        )
        return self

    def start(self, workflow_id="w", **request):
        request.setdefault("workflowType", WORKFLOW_TYPE)
        reply = self.in_domain("StartWorkflowExecution", workflowId=workflow_id, **request)
        self.execution = {"workflowId": workflow_id, "runId": reply["runId"]}
        return self.execution

    def signal(self, workflow_id="w", **request):
        self.in_domain("SignalWorkflowExecution", workflowId=workflow_id, signalName="s", **request)

    def terminate(self, workflow_id="w", **request):
        self.in_domain("TerminateWorkflowExecution", workflowId=workflow_id, **request)

    def poll_decision(self, task_list="deciders", **request):
        return self.in_domain("PollForDecisionTask", taskList={"name": task_list}, **request)

    def poll_activity(self, task_list="workers"):
        return self.in_domain("PollForActivityTask", taskList={"name": task_list})

    def on_task(self, operation, task, **request):
        return self.call(operation, taskToken=task["taskToken"], **request)

    def respond(self, task, *decisions, **request):
        self.on_task("RespondDecisionTaskCompleted", task, decisions=list(decisions), **request)

    def decide(self, *decisions, **request):
        self.respond(self.poll_decision(), *decisions, **request)

    def pending(self, kind, task_list):
        return self.in_domain(f"CountPending{kind}Tasks", taskList={"name": task_list})["count"]

    def describe(self, execution=None):
        return self.in_domain("DescribeWorkflowExecution", execution=execution or self.execution)

    def pages(self, operation, **request):
        pages = [self.call(operation, **request)]
        while token := pages[-1].get("nextPageToken"):
            pages.append(self.call(operation, **request, nextPageToken=token))
        return pages

    def history(self, execution=None, **request):
        request.update(domain="d", execution=execution or self.execution)
        pages = self.pages("GetWorkflowExecutionHistory", **request)
        return [event for page in pages for event in page["events"]]

    def last_types(self, count):
        return [event["eventType"] for event in self.history()[-count:]]

    def all_of(self, event_type):
        return [attributes_of(each) for each in self.history() if each["eventType"] == event_type]


class EngineDriver(Driver):
    def __init__(self, store=None, **quotas):
        self.now = 1_700_000_000.0
        self._quotas = Quotas(**quotas)
        self._run_numbers = itertools.count(1)
        self.restart(store)

    def restart(self, store):
        self.engine = Engine(
            store, lambda: self.now, self._quotas, lambda: f"run/{next(self._run_numbers)}="
        )

    def call(self, operation, **request):
        return self.engine.call(operation, request)

    def skip(self, seconds):
        self.now += seconds
        self.engine.fire_due()


class BotoDriver(Driver):
    def __init__(self, url, access_key_id="testing"):
        self.client = boto3.client(
            "swf",
            endpoint_url=url,
            aws_access_key_id=access_key_id,
            aws_secret_access_key="any",
            config=Config(read_timeout=70, retries={"total_max_attempts": 1}),
        )
        self._methods = {api: name for name, api in self.client.meta.method_to_api_mapping.items()}

    def call(self, operation, **request):
        reply = getattr(self.client, self._methods[operation])(**request)
        del reply["ResponseMetadata"]
        return reply


class ServerProcess:
    def __init__(self, data, *flags, unset=(), **options):
        self.process = subprocess.Popen(
            [*COMMAND, "server", "--data", str(data), *flags],
            env={name: value for name, value in os.environ.items() if name not in unset},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            **options,
        )
        # The lines come in one write.
        lines = self.process.stdout.read1().decode().splitlines()
        assert lines, self.process.stderr.read()
        self.exports = dict(shlex.split(line)[1].split("=", 1) for line in lines)
        self.url = self.exports["AWS_ENDPOINT_URL_SWF"]
        self.port = self.url.rpartition(":")[2]

    def driver(self):
        return BotoDriver(self.url, self.exports["AWS_ACCESS_KEY_ID"])

    def kill(self):
        if self.process.returncode is None:
            self.process.kill()
            self.process.communicate()
