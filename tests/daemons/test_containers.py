"""What a daemon needs in a container: metrics, JSON logs, a timed drain, and PID 1's duties."""

import json
import socket
import urllib.error
import urllib.request

import psutil
import pytest
from harness import DOMAIN, events, eventually

# Stands in for a PID namespace, which needs privileges: orphans come to a subreaper too.
AS_PID_1 = """
import ctypes, os, sys
from unittest import mock
from luigi_swf._cli.main import main
from luigi_swf._daemon import base
ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)
base.os = mock.Mock(wraps=os, getpid=lambda: 1)
sys.exit(main(sys.argv[1:]))
"""


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])


def get(port, path, **headers):
    try:
        request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", headers=headers)
        with urllib.request.urlopen(request) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, ""


def test_metrics_and_json_logs(project):
    project.pipeline(
        """
        class Root(Step):
            customer = luigi.Parameter()
            swf_retries = 1
            def work(self):
                print('a "line"')
                assert count(self.name) > 1
        """
    )
    server, ports = project.server(), [free_port(), free_port()]
    flags = ("run", "--domain", DOMAIN, "--log-format", "JSON", "--metrics-port")
    daemons = [
        project.spawn(role, *flags, port)
        for role, port in zip(("decider", "worker"), ports, strict=True)
    ]
    assert project.launch("Root", "--customer", "acme").wait(60)
    eventually(lambda: "luigi_swf_queues_age_seconds" in get(ports[0], "/metrics")[1])
    eventually(
        lambda: (
            'attempts_total{family="Root",outcome="succeeded"} 1' in get(ports[1], "/metrics")[1]
        )
    )
    server.kill()
    eventually(lambda: "luigi_swf_swf_errors_total{" in get(ports[0], "/metrics")[1])
    decider, worker = (get(port, "/metrics")[1] for port in ports)
    assert 'luigi_swf_decisions_total{type="CompleteWorkflowExecution"} 1' in decider
    for wanted in (
        'outcome="failed"} 1',
        'queue_wait_seconds_count{family="Root"} 2',
        "busy_slots 0",
    ):
        assert wanted in worker
    assert "acme" not in decider + worker and get(ports[1], "/healthz") == (200, "ok\n")
    listening = [
        c for c in psutil.Process(daemons[1].pid).net_connections() if c.status == "LISTEN"
    ]
    assert [each.laddr.ip for each in listening] == ["127.0.0.1"]
    lines = [json.loads(line) for each in daemons for line in each.output().split("\n")[:-1]]
    assert [each["message"] for each in lines if each["logger"] == "task"] == ['a "line"'] * 2


def test_a_timed_drain_as_pid_1(project):
    project.pipeline(
        """
        class Root(Step):
            def work(self):
                if count("Root") == 1:
                    try:
                        os.system("(sleep 0.1 & echo $! > orphan)")
                        wait_for("never")
                    finally:
                        self.save("half")
        """
    )
    project.server()
    project.decider()
    flags = ("--domain", DOMAIN, "--drain-timeout", "0.5")
    worker = project.start("python", "-c", AS_PID_1, "worker", "run", *flags)
    execution = project.launch("Root")
    orphan = int(eventually(lambda: project.read("orphan")))
    eventually(lambda: not psutil.pid_exists(orphan))
    worker.terminate()
    assert (worker.wait(60), project.read("Root.out")) == (0, "half")
    project.worker()
    assert execution.wait(60) and project.read("Root.out") == "None"
    assert not events(execution, "ActivityTaskTimedOut") + events(execution, "ActivityTaskFailed")


def test_a_timed_drain_tells_a_task_that_stops_itself(project):
    project.pipeline(
        """
        from luigi_swf import SwfHeartbeatCancel
        class Root(SwfHeartbeatCancel, Step):
            def run(self):
                note("began")
                while not self.cancel_requested:
                    self.heartbeat()
                    time.sleep(0.02)
                note("cleaned")
                self.ack_cancel()
        """
    )
    project.server()
    project.decider()
    worker = project.spawn("worker", "run", "--domain", DOMAIN, "--drain-timeout", "0.1")
    execution = project.launch("Root")
    eventually(lambda: project.lines("began"))
    worker.terminate()
    eventually(lambda: project.lines("cleaned") and events(execution, "ActivityTaskCanceled"))
    assert not events(execution, "ActivityTaskFailed")


@pytest.mark.parametrize("token", ["", "short"])
def test_the_dashboard_listens_elsewhere_only_with_a_long_token(project, token):
    done = project.cli("ui", "--domain", DOMAIN, "--host", "0.0.0.0", LUIGI_SWF_UI_TOKEN=token)
    assert done.returncode == 2 and "LUIGI_SWF_UI_TOKEN to at least 32" in done.stdout


def test_the_dashboard_behind_a_service(project):
    port, token = free_port(), "t0ken" * 7
    flags = ("--domain", DOMAIN, "--host", "0.0.0.0", "--port", port)
    ui = project.spawn("ui", *flags, LUIGI_SWF_UI_TOKEN=f"{token}\n")
    eventually(lambda: "Dashboard:" in ui.output())
    service = {"Host": "dashboard.etl.svc"}
    assert [get(port, path, **service)[0] for path in ("/healthz", "/api/session")] == [200, 401]
    assert get(port, "/api/session", Cookie=f"luigi-swf-{port}={token}", **service)[0] == 200
    assert token not in ui.output()
