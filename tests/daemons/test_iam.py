"""Each shipped policy allows exactly what its role is seen to ask for."""

import json
import re
import sys
import threading
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs

import boto3
import pytest
from harness import DOMAIN, events, eventually, every
from moto.server import ThreadedMotoServer

PIPELINE = """
import hashlib
from luigi_swf import cw
from luigi_swf.notify import Email

class Broken(Step):
    swf_notifications = [Email("ops@example.com")]

    def work(self):
        raise ValueError("no luck")

class Patient(Broken):
    swf_retries, swf_retry_delay = 1, 3600

class Flaky(Step):
    swf_retries, swf_retry_delay = 1, 1

    def work(self):
        wait_for("go")
        assert count("Flaky") > 1

class Troubled(luigi.WrapperTask):
    def requires(self):
        return [Broken(), Patient(), Flaky()]

class Endless(Step):
    topic = luigi.Parameter()
    swf_wf_notifications = property(lambda self: [Email(self.topic, on=("cancel",))])
    name = "Endless"

    def work(self):
        wait_for("never")

class Heavy(Step):
    n = luigi.IntParameter()
    ballast = luigi.Parameter(significant=False)

class Large(luigi.WrapperTask):
    def requires(self):
        return [Heavy(n, hashlib.shake_128(bytes(n)).hexdigest(400)) for n in range(80)]

class Watched(Step):
    swf_cw_alarms = [cw.TaskFailedAlarm(["arn:aws:sns:us-east-1:123456789012:ops"])]
"""
UNLOADABLE = """
assert "luigi_swf.worker.host.main" not in sys.modules
class Unloadable(Step):
    swf_task_list = "sick"
"""
LAUNCH_LARGE = f"""
import dataclasses, flow
from luigi_swf import LuigiSwfExecutor
from luigi_swf._swf import aws
from luigi_swf._client.control.starting import start
from luigi_swf._pipeline.launch.launching import prepare
from luigi_swf._protocol.limits import Limits

LuigiSwfExecutor({DOMAIN!r}, "1", flow.Large()).register()
ballast = flow.hashlib.shake_128().hexdigest(40_000)
assert LuigiSwfExecutor({DOMAIN!r}, "1", flow.Heavy(-1, ballast)).execute().wait(120)
launch = dataclasses.replace(prepare([flow.Large()]).launch, limits=Limits(history_events=400))
execution = start(aws.client("swf"), {DOMAIN!r}, "1", launch)
execution.wait(120)
assert execution.describe()["executionInfo"]["closeStatus"] == "COMPLETED"
"""
SYNC_ALARMS = """
import flow
from luigi_swf import cw

task = flow.Watched()
cw.cw_update_workflows([task])
task.swf_cw_alarms[0].deactivate(task)
task.swf_cw_alarms[0].activate(task)
cw.cw_update_workflows([])
"""


class Recorder(ThreadingHTTPServer):
    """One role's endpoint. It notes IAM actions, and passes calls on to our server or moto."""

    def __init__(self, swf_port, moto_port):
        super().__init__(("127.0.0.1", 0), Relay)
        self.swf_port, self.moto_port = swf_port, moto_port
        self.actions = set()
        url = f"http://127.0.0.1:{self.server_port}"
        self.env = {"AWS_ENDPOINT_URL": url, "AWS_ENDPOINT_URL_SWF": url}
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()


class Relay(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def relay(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        service = re.search(r"/(\w+)/aws4_request", self.headers["Authorization"])[1]
        prefix = "cloudwatch" if service == "monitoring" else service
        self.server.actions.update(f"{prefix}:{name}" for name in self.operations(service, body))
        port = self.server.swf_port if service == "swf" else self.server.moto_port
        del self.headers["Expect"]
        # Either end may be killed during a poll.
        with suppress(OSError, HTTPException), closing(HTTPConnection("127.0.0.1", port)) as onward:
            onward.request(self.command, self.path, body, dict(self.headers))
            reply = onward.getresponse()
            content = reply.read()
            self.send_response_only(reply.status)
            for name, value in reply.getheaders():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)

    do_GET = do_PUT = do_POST = relay

    def operations(self, service, body):
        if service == "s3":
            return [f"{self.command.title()}Object"]
        if target := self.headers["X-Amz-Target"]:
            decisions = json.loads(body).get("decisions", [])
            return [target.rpartition(".")[2], *(each["decisionType"] for each in decisions)]
        if "/operation/" in self.path:
            return [self.path.rpartition("/")[2]]
        return parse_qs(body.decode())["Action"]


@pytest.fixture
def moto_port():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield server.get_host_and_port()[1]
    server.stop()


@pytest.fixture
def policies(examples):
    return {path.stem: json.loads(path.read_text()) for path in examples.glob("iam/*.json")}


def actions(policy):
    return {action for statement in policy["Statement"] for action in statement["Action"]}


def test_the_doctor_may_do_what_all_other_roles_may_in_swf(policies):
    doctor = actions(policies.pop("doctor"))
    assert doctor - {"swf:DescribeDomain"} == {
        a for each in policies.values() for a in actions(each) if a.startswith("swf:")
    }


@pytest.fixture
def roles(project, moto_port, policies):
    project.server()
    recorders = {role: Recorder(project.port, moto_port) for role in policies.keys() - {"doctor"}}
    yield recorders
    for recorder in recorders.values():
        recorder.shutdown()
        recorder.server_close()


def test_policies_match_what_each_role_does(project, roles, policies, moto_port):
    def act(role, *argv):
        done = project.call(*argv, **roles[role].env)
        assert done.returncode == 0, done.stdout
        return done.stdout

    def operate(*args):
        return act("operator", "luigi-swf", *args)

    def mail_by(method):
        project.write(
            "luigi.cfg",
            f"""
            [swfscheduler]
            domain: {DOMAIN}
            task-log-dir: s3://iam-test/task-logs
            worker-lost-timeout: 8
            [email]
            method: {method}
            sender: luigi@example.com
            """,
        )

    def moto(service):
        return boto3.client(service, endpoint_url=f"http://127.0.0.1:{moto_port}")

    moto("s3").create_bucket(Bucket="iam-test")
    moto("ses").verify_email_identity(EmailAddress="luigi@example.com")
    topic = moto("sns").create_topic(Name="iam-test")["TopicArn"]
    project.pipeline(PIPELINE)
    project.pipeline(UNLOADABLE, "unloadable")
    mail_by("ses")
    project.env.update(roles["launcher"].env)
    troubled = project.launch("Troubled")
    project.launch("Troubled")
    first_decider = project.decider(**roles["decider"].env)
    project.worker(slots=3, **roles["worker"].env)
    act("launcher", sys.executable, "-c", LAUNCH_LARGE)

    # A decider that joins late reads the history, and a short wait displaces the long one's timer.
    eventually(lambda: events(troubled, "TimerStarted"))
    first_decider.terminate()
    first_decider.wait(60)
    project.decider(**roles["decider"].env)
    project.write("go", "")
    eventually(lambda: project.has("Flaky.out"))
    operate("status", "Troubled")
    assert "no luck" in operate("logs", "Troubled", "Broken")
    operate("retry", "Troubled", "Broken")
    operate("mark-done", "Troubled", "Patient")
    eventually(lambda: events(troubled, "WorkflowExecutionFailed"))
    operate("retry", "Troubled")
    operate("terminate", "Troubled")

    sick = project.worker("sick", **roles["worker"].env)
    project.launch("Unloadable", module="unloadable")
    eventually(lambda: "to another worker" in sick.output())
    operate("terminate", "Unloadable")

    operate("queues")
    operate("pause", "--all")
    operate("resume", "--all")
    operate("rerun", "Heavy", "Heavy", "--dry-run")
    nightly = ("nightly", "--cron", "0 0 29 2 *", "--module", "flow", "Watched")
    for _ in range(2):
        act("launcher", "luigi-swf", "schedule", "add", *nightly)
    operate("schedule", "trigger", "nightly")
    eventually(lambda: "completed" in operate("schedule", "list"))
    operate("schedule", "remove", "nightly")

    mail_by("sns")
    endless = project.launch("Endless", "--topic", topic)
    eventually(lambda: project.lines("Endless"))
    operate("list")
    operate("cancel", "Endless")
    act("alarm-sync", sys.executable, "-c", SYNC_ALARMS)
    eventually(lambda: events(endless, "WorkflowExecutionCanceled"))
    eventually(lambda: "swf:ListOpenWorkflowExecutions" in roles["worker"].actions)  # a chore

    allowed = {role: actions(policy) for role, policy in policies.items()}
    missing = {(role, name) for role in roles for name in roles[role].actions - allowed[role]}
    unused = {(role, name) for role in roles for name in allowed[role] - roles[role].actions}
    assert (missing, unused) == (set(), set())


def test_policies_name_their_resources(policies):
    assert every(policy["Statement"] for policy in policies.values())
    for policy in policies.values():
        for statement in policy["Statement"]:
            (service,) = {action.partition(":")[0] for action in statement["Action"]}
            if statement["Action"] == ["swf:RegisterDomain"]:
                assert statement["Resource"] == "*"  # AWS gives it no resource type.
            elif service == "swf":
                assert statement["Resource"] == "arn:aws:swf:*:123456789012:/domain/pipelines"
            elif statement["Action"] != ["cloudwatch:DescribeAlarms"]:
                assert f"'arn:aws:{service}:" in repr(statement["Resource"])
