"""Machines that shut down, lack a library, cannot print, are suspended or run out of disk."""

import os
import signal
import socket
import subprocess
from contextlib import suppress

import psutil
import pytest
from harness import DOMAIN, events, eventually, every, is_gone

NEEDS_A_LIBRARY = """
    if os.environ.get("SICK"):
        import a_library
    class Part(Step):
        n = luigi.IntParameter()
        def work(self): wait_for("go")
    class Root(luigi.WrapperTask):
        def requires(self): return [Part(n) for n in range(6)]
"""


def final_state(execution):
    *_, last = execution.watch()
    return last


def signal_all(process, number):
    """Children first, as the order that is hardest on the worker."""
    family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
    for each in reversed(family):
        with suppress(psutil.Error):
            each.send_signal(number)


def test_a_shutdown_hands_tasks_back_at_no_cost(project):
    project.pipeline(
        """
        class Sleeps(Step):
            def run(self):
                note(self.name)
                self.save("half")
                if count(self.name) == 1:
                    self.wait()
                self.save("whole")
            def wait(self): wait_for("never")
        class Calls(Sleeps):
            def wait(self): subprocess.check_call(["sh", "-c", "touch called; exec sleep 600"])
        class Root(luigi.WrapperTask):
            def requires(self): return Sleeps(), Calls()
        """
    )
    (worker,) = project.cluster(slots=3)
    execution = project.launch("Root")
    eventually(lambda: project.has("Sleeps.out") and project.has("called"))
    signal_all(worker, signal.SIGTERM)
    assert worker.wait(60) == 0
    project.worker()
    assert execution.wait(60) and project.read("Sleeps.out") == project.read("Calls.out") == "whole"
    assert not events(execution, "ActivityTaskTimedOut")
    assert {
        (node.tries.attempts, node.tries.losses) for node in final_state(execution).graph.nodes
    } == {(1, 0)}


def test_a_task_that_fails_during_a_drain_has_failed(project):
    project.pipeline("class Root(Step):\n    def work(self): wait_for('go'); 1 / 0")
    (worker,) = project.cluster()
    execution = project.launch("Root")
    eventually(lambda: project.lines("Root"))
    worker.terminate()
    eventually(lambda: "draining" in worker.output())
    project.write("go", "")
    assert "ZeroDivisionError" in execution.wait(60).errors[execution.workflowId]


def test_a_sick_worker_fails_nothing_although_the_healthy_one_is_busy(project):
    project.pipeline(NEEDS_A_LIBRARY)
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 6\n")
    project.cluster(slots=1)
    execution = project.launch("Root")
    eventually(lambda: list(project.path.glob("Part-*.log")))
    sick = project.worker(SICK="1")
    eventually(lambda: sick.output().count("to another worker") >= 5)
    project.write("go", "")
    assert execution.wait(60).counts == {"done": 7}
    assert not events(execution, "ActivityTaskFailed")


def test_a_worker_that_has_missed_a_deploy_hands_tasks_back(project):
    project.pipeline(NEEDS_A_LIBRARY)
    project.write("other/flow.py", project.read("flow.py").replace("Root", "Old"))
    project.cluster(slots=1)
    execution = project.launch("Root")
    eventually(lambda: list(project.path.glob("Part-*.log")))
    other = project.spawn("worker", "run", "--domain", DOMAIN, cwd=project.path / "other")
    eventually(lambda: "to another worker" in other.output())
    project.write("go", "")
    assert execution.wait(60) and not events(execution, "ActivityTaskFailed")


def test_a_worker_whose_folder_is_pruned_hands_tasks_back(project):
    project.pipeline(
        """
        class Prunes(luigi.Task):
            def complete(self): return os.path.exists(os.environ["LUIGI_SWF_TEST"] + "/pruned")
            def run(self): os.system("cd $LUIGI_SWF_TEST && rm -r old && touch pruned")
        class Root(Step):
            def requires(self): return Prunes()
        """
    )
    project.write("old/flow.py", project.read("flow.py"))
    project.server()
    project.decider()
    old = project.spawn("worker", "run", "--domain", DOMAIN, cwd=project.path / "old")
    execution = project.launch("Root")
    eventually(lambda: "working directory has been removed" in old.output())
    project.worker()
    assert execution.wait(60)


def test_if_no_worker_can_import_it_the_workflow_fails_and_names_the_machines(project):
    project.pipeline(NEEDS_A_LIBRARY)
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 6\n")
    project.server()
    project.decider()
    sick = project.worker(SICK="1")
    done = project.cli("run", "--domain", DOMAIN, "--module", "flow", "Root")
    assert done.returncode == 1
    assert (
        f"({socket.gethostname()}:{sick.pid}): ModuleNotFoundError: No module named 'a_library'"
        in done.stdout
    )


def test_a_killed_worker_costs_a_task_with_a_timeout_no_retry(project):
    project.pipeline(
        """
        class Root(Step, SwfHeartbeatCancel):
            swf_heartbeat_timeout = 3
            def work(self):
                while count("Root") == 1:
                    self.heartbeat()
                    time.sleep(0.02)
        """
    )
    (worker,) = project.cluster()
    execution = project.launch("Root")
    eventually(lambda: project.lines("Root"))
    worker.kill()
    project.worker()
    assert execution.wait(60).succeeded


def test_a_blocked_stdout_delays_no_deadline_and_no_result(project):
    project.pipeline(
        """
        class Root(Step):
            swf_retries, swf_start_to_close_timeout = 1, 3
            def work(self):
                note("pids", os.getpid())
                while count("Root") == 1:
                    print("x" * 10_000)
                return os.path.exists(f"/proc/{open('pids.log').readline().strip()}/cwd")
        """
    )
    project.server()
    project.decider()
    reading, writing = os.pipe()
    command = ["luigi-swf", "worker", "run", "--domain", DOMAIN, "--workers", "2"]
    where = {"cwd": project.path, "env": project.env, "stdout": writing, "stderr": writing}
    with subprocess.Popen(command, **where) as worker:
        try:
            assert project.launch("Root").wait(60) and project.read("Root.out") == "False"
        finally:
            worker.kill()
            os.close(reading)
            os.close(writing)


def test_the_detached_children_of_a_failed_attempt_die_with_it(project):
    project.pipeline(
        """
        class Root(Step):
            def work(self):
                bare = subprocess.Popen(["/bin/sleep", "600"], start_new_session=True, env={})
                note("pids", bare.pid)
                os.system("setsid sleep 600 & echo $! >> pids.log")
                raise ValueError
        """
    )
    assert project.run_local("Root").returncode == 1
    assert len(project.lines("pids")) == 2
    eventually(lambda: every(map(is_gone, project.lines("pids"))))


@pytest.mark.parametrize("is_sleep", [False, True], ids=["Ctrl-Z", "sleeping laptop"])
def test_suspending_a_local_run_kills_nothing(project, is_sleep):
    project.pipeline(
        """
        class Root(Step, SwfHeartbeatCancel):
            swf_heartbeat_timeout, swf_start_to_close_timeout, worker_timeout = 3, 4, 4
            def work(self):
                while not os.path.exists("go"):
                    self.heartbeat()
                    time.sleep(0.02)
        """
    )
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 2\n")
    run = project.spawn("run", "--local", "--module", "flow", "Root")
    eventually(lambda: project.lines("Root"))
    signal_all(run, signal.SIGSTOP) if is_sleep else run.send_signal(signal.SIGSTOP)
    with pytest.raises(subprocess.TimeoutExpired):
        run.wait(4.5)
    signal_all(run, signal.SIGCONT)
    project.write("go", "")
    assert run.wait(60) == 0 and project.lines("Root") == ["ran"]


def test_a_log_keeps_its_start_and_its_end(project):
    project.pipeline(
        """
        class Root(Step):
            def work(self):
                for n in range(30_000):
                    print(f"line {n:05}")
                raise ValueError("the end")
        """
    )
    project.write("luigi.cfg", "[swfscheduler]\ntask-log-max-mb = 0.05\n")
    project.run_local("Root")
    (log,) = project.path.rglob("Root*.attempt.log")
    shown = project.cli("logs", "--local", "Root", "Root").stdout
    kept = [line for line in shown.splitlines() if line.startswith("line ")]
    assert log.stat().st_size <= 50_000 and shown.endswith("ValueError: the end\n")
    assert (kept[0], kept[-1]) == ("line 00000", "line 29999")
    assert f"[{11 * (30_000 - len(kept)):,} bytes were cut here" in shown


def test_a_disk_that_fills_during_a_local_run_is_named(project):
    project.pipeline(
        """
        class Part(Step):
            n = luigi.IntParameter()
        class Root(luigi.WrapperTask):
            def requires(self): return [Part(n) for n in range(200)]
        """
    )
    done = project.call("bash", "-c", "ulimit -f 400; luigi-swf run --local --module flow Root")
    assert done.returncode == 2 and "Could not connect" not in done.stdout
    assert "cannot keep the local SWF server's data" in done.stdout.splitlines()[-1]


@pytest.mark.parametrize("offset", [0, 8192])
def test_a_damaged_database_is_named(project, offset):
    project.pipeline("class Root(Step): pass")
    project.run_local("Root")
    database = project.path / ".luigi-swf/swf.sqlite3"
    database.write_bytes(database.read_bytes()[:offset].ljust(database.stat().st_size, b"?"))
    done = project.cli("status", "--local", "Root")
    assert done.returncode == 2 and "swf.sqlite3 is damaged" in done.stdout
