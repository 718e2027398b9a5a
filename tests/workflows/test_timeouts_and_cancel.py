"""Attempts that must be stopped, and workers that go away."""

import os
import signal
import socket
import threading
from contextlib import suppress

import psutil
import pytest
from harness import DOMAIN, events, eventually, every, is_gone

FIRST_ATTEMPT_HANGS = """
    class Root(Step, SwfHeartbeatCancel):
        {options}
        def work(self):
            if count("Root") == 1:
                stray = subprocess.Popen(["sleep", "600"], start_new_session=True)
                note("pids", f"{{os.getpid()}} {{stray.pid}}")
                while True:
                    {waiting}
            import psutil
            pids = filter(psutil.pid_exists, map(int, open("pids.log").read().split()))
            return [pid for pid in pids if psutil.Process(pid).status() != "zombie"]

    @Root.event_handler(luigi.Event.TIMEOUT)
    def timed_out(task, message): note("timeout")
"""


def hanging(options="pass", waiting="time.sleep(1)"):
    return FIRST_ATTEMPT_HANGS.format(options=options, waiting=waiting)


@pytest.mark.parametrize(
    ("attribute", "waiting", "kind"),
    [
        ("swf_start_to_close_timeout", "self.heartbeat()", "START_TO_CLOSE"),
        ("swf_heartbeat_timeout", "time.sleep(1)", "HEARTBEAT"),
    ],
)
def test_a_timed_out_attempt_dies_with_its_children_before_its_retry(
    project, attribute, waiting, kind
):
    options = f"swf_retries = 1; {attribute} = datetime.timedelta(seconds=3.5)"
    project.pipeline(hanging(options, waiting))
    project.cluster()
    execution = project.launch("Root")
    assert execution.wait(60).succeeded
    assert [each["timeoutType"] for each in events(execution, "ActivityTaskTimedOut")] == [kind]
    assert project.read("Root.out") == "[]"
    assert project.lines("timeout") == ["ran"]
    assert socket.gethostname() in events(execution, "ActivityTaskTimedOut")[0]["details"]


def test_a_child_that_only_its_group_gives_away_never_runs_after_a_failure(project):
    project.pipeline(
        """
        import subprocess
        LURK = "trap '' HUP; trap 'echo >> woke' CONT; echo > ready; while :; do :; done"
        class Root(Step):
            swf_retries = 5
            def run(self):
                note("Root")
                subprocess.run(["sh", "-c", f"({LURK}) &"], env={})
                wait_for("ready")
                os.remove("ready")
                raise ValueError
        """
    )
    project.run_local("Root")
    assert len(project.lines("Root")) == 6 and not project.has("woke")


def test_a_timeout_spends_a_retry(project):
    project.pipeline(hanging("swf_start_to_close_timeout = 2"))
    done = project.run_local("Root")
    assert done.returncode == 1 and "swf_start_to_close_timeout (2 s)" in done.stdout
    assert len(project.lines("Root")) <= 1


class Relay:
    """Passes a worker's connections on to the server, until it is cut."""

    def __init__(self, port):
        self.is_cut = False
        self.seen = b""
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self.accept, args=(port,), daemon=True).start()

    def accept(self, port):
        with suppress(OSError):
            while True:
                near = self.listener.accept()[0]
                far = socket.create_connection(("127.0.0.1", port))
                for pair in ((near, far), (far, near)):
                    threading.Thread(target=self.copy, args=pair, daemon=True).start()

    def copy(self, source, target):
        with suppress(OSError), target:
            while data := source.recv(65536):
                self.seen += data
                if not self.is_cut:
                    target.sendall(data)


def test_own_heartbeats_keep_a_task_alive_without_flooding(project):
    project.pipeline(
        """
        class Root(Step, SwfHeartbeatCancel):
            swf_heartbeat_timeout = 4
            def work(self):
                beats, end = 0, time.monotonic() + 6
                while time.monotonic() < end:
                    self.heartbeat()
                    beats += 1
                return beats
        """
    )
    project.server()
    project.decider()
    relay = Relay(project.port)
    project.worker(AWS_ENDPOINT_URL_SWF=relay.url)
    assert project.launch("Root").wait(60).succeeded
    assert int(project.read("Root.out")) > 1000
    assert 1 <= relay.seen.count(b".RecordActivityTaskHeartbeat") < 30


def test_a_killed_worker_takes_its_attempt_along_and_costs_no_retry(project):
    project.pipeline(hanging())
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 3\n")
    (worker,) = project.cluster()
    execution = project.launch("Root")
    eventually(lambda: project.lines("pids"))
    (host,) = psutil.Process(worker.pid).children()
    worker.kill()
    project.worker()
    assert execution.wait(60).succeeded
    assert project.read("Root.out") == "[]" and is_gone(host.pid)


def test_a_worker_cut_off_from_swf_kills_its_attempt_in_time(project):
    project.pipeline(hanging())
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 3\n")
    project.server()
    project.decider()
    relay = Relay(project.port)
    cut_off = project.worker(AWS_ENDPOINT_URL_SWF=relay.url)
    execution = project.launch("Root")
    eventually(lambda: project.lines("pids"))
    relay.is_cut = True
    project.worker()
    assert execution.wait(60).succeeded
    assert project.read("Root.out") == "[]" and cut_off.poll() is None


def test_a_finished_task_is_reported_once_the_server_is_back(project):
    project.pipeline("class Root(Step):\n    def work(self): wait_for('go')")
    server = project.server()
    project.decider()
    worker = project.worker()
    execution = project.launch("Root")
    eventually(lambda: project.lines("Root"))
    server.kill()
    server.wait()
    project.write("go", "")
    eventually(lambda: "Root__99914b932b: Could not connect" in worker.output())
    project.server()
    assert execution.wait(60).succeeded
    assert not events(execution, "ActivityTaskTimedOut")


def test_terminating_a_workflow_kills_its_attempts(project):
    project.pipeline(hanging())
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 4\n")
    project.cluster()
    execution = project.launch("Root")
    pids = eventually(lambda: project.read("pids.log").split())
    execution.terminate()
    assert execution.wait(60).status == "terminated"
    eventually(lambda: every(map(is_gone, pids)))


CANCELLABLE = """
    class Told(Step, SwfHeartbeatCancel):
        def run(self):
            note("started")
            while not self.cancel_requested:
                self.heartbeat()
                time.sleep(0.01)
            note("ended", "told")
            self.ack_cancel()
    class Interrupted(Step):
        swf_retries = 3
        def work(self):
            try:
                note("stray", subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
                note("started")
                time.sleep(600)
            except Exception:
                note("ended", "swallowed")
            finally:
                note("ended", "finally")
    class Deaf(Step):
        def work(self):
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
            note("started")
            time.sleep(600)
    class Root(Step):
        def requires(self): return [Told(), Interrupted(), Deaf()]
"""
QUICK_CANCEL = "[swfscheduler]\ncancel-grace-sec = 1\nworker-lost-timeout = 8\n"


def test_cancel_tells_interrupts_and_kills(project):
    project.pipeline(CANCELLABLE)
    project.write("luigi.cfg", QUICK_CANCEL)
    project.cluster(slots=3)
    execution = project.launch("Root")
    eventually(lambda: len(project.lines("started")) == 3)
    execution.request_cancel()
    assert execution.wait(60).status == "cancelled"
    assert sorted(project.lines("ended")) == ["finally", "told"]
    assert len(events(execution, "ActivityTaskCanceled")) == 3
    eventually(lambda: is_gone(project.read("stray.log")))


def test_ctrl_c_cancels_a_local_run(project):
    project.pipeline(CANCELLABLE)
    project.write("luigi.cfg", QUICK_CANCEL)
    run = project.spawn("run", "--local", "--workers", "3", "--module", "flow", "Root")
    eventually(lambda: len(project.lines("started")) == 3)
    os.killpg(run.pid, signal.SIGINT)
    assert run.wait(60) == 130 and "Workflow cancelled" in run.output()
    assert sorted(project.lines("ended")) == ["finally", "told"]
    assert not project.survivors()


def test_ctrl_c_only_stops_following_a_remote_run(project):
    project.pipeline("class Root(Step):\n    def work(self): wait_for('go')")
    project.cluster()
    run = project.spawn("run", "--domain", DOMAIN, "--module", "flow", "Root")
    eventually(lambda: project.lines("Root") and "Run id" in run.output())
    run.send_signal(signal.SIGINT)
    assert run.wait(60) == 130 and "The workflow goes on" in run.output()
    project.write("go", "")
    eventually(lambda: project.has("Root.out"))


def test_mutexes_and_released_resources(project):
    project.pipeline(
        """
        class Alone(Step):
            n = luigi.IntParameter()
            swf_running_mutex = "database"
            def work(self):
                os.mkdir("lock")
                time.sleep(0.1)
                os.rmdir("lock")
        class Sharer(Step):
            n = luigi.IntParameter()
            resources = {"licence": 1}
            def work(self):
                note("holders")
                self.decrease_running_resources({"licence": 1})
                while count("holders") < 2:
                    time.sleep(0.02)
        class Root(luigi.WrapperTask):
            def requires(self): return [*map(Alone, range(4)), Sharer(0), Sharer(1)]
        """
    )
    done = project.run_local("Root", "--workers", "4")
    assert done.returncode == 0, done.stdout
