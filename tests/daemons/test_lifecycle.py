import os
import signal
import socket
import stat
import subprocess
import sys

import pytest
from harness import DOMAIN, events, eventually, every, is_gone

LOGS = "state/luigi-swf/logs"
PIPELINE = """
class Long(Step):
    def work(self):
        note("pid", os.getpid())
        wait_for("go")

class Chatty(Step):
    def work(self):
        for stage in ("before", "after"):
            print("out", stage)
            print("err", stage, file=sys.stderr)
            wait_for("go")
"""


def configure(project, *lines):
    project.write("client.cfg", "\n".join(["[swfscheduler]", f"domain: {DOMAIN}", *lines]))


def script(project, role, *args, status=0):
    done = project.call(f"swf_{role}_server.py", *args)
    assert done.returncode == status, done.stdout
    return done.stdout


@pytest.fixture
def served(project):
    configure(project)
    project.pipeline(PIPELINE)
    project.server()
    project.decider()
    return project


def test_a_config_from_2015_runs_a_workflow(project, pid_in):
    configure(
        project,
        "aws_access_key_id:",
        "num-workers: 2",
        "worker-task-list: heavy",
        "worker-pid-file-dir: var/workers",
        "decider-pid-file-dir: var/deciders",
        "worker-log: var/worker.log",
        "worker-log-out: /dev/null",
        "worker-log-err:",
    )
    project.pipeline("class Heavy(Step): swf_task_list = 'heavy'", module="lib/jobs")
    project.server()
    project.env.update(PYTHONPATH="lib", LUIGI_CONFIG_PATH="other.cfg")
    (project.path / "client.cfg").rename(project.path / "other.cfg")
    careless = "umask 0; swf_decider_server.py start --identity boss"
    done = project.call("sh", "-ec", f"{careless}; swf_worker_server.py --identity box start")
    assert done.returncode == 0, done.stdout

    execution = project.launch("Heavy", module="jobs")
    eventually(lambda: events(execution, "WorkflowExecutionCompleted"))
    workers = {each["identity"] for each in events(execution, "ActivityTaskStarted")}
    assert workers <= {"box-0", "box-1"}
    assert {each["identity"] for each in events(execution, "DecisionTaskStarted")} == {"boss"}
    var = project.path / "var"
    made = [*var.rglob("*"), *(project.path / "state").rglob("*"), project.path / "Heavy.out"]
    assert [path for path in made if path.stat().st_mode & stat.S_IWOTH] == []
    assert "worker-1" in project.read("var/worker.log-1")
    pids = [pid_in(var / f"workers/swfworker-{n}.pid") for n in (0, 1)]
    assert f"worker-1: running as pid {pids[1]}" in script(project, "worker", "status")
    pids.append(pid_in(var / "deciders/swfdecider.pid"))

    # Neither a lower count nor a bad setting may keep a daemon from being stopped.
    project.write("other.cfg", project.read("other.cfg").replace("workers: 2", "workers: few"))
    script(project, "worker", "stop")
    script(project, "decider", "stop")
    eventually(lambda: every(map(is_gone, pids)))
    assert list(var.rglob("*.pid*")) == []
    assert script(project, "decider", "status", status=3).endswith("decider: not running\n")


def test_the_newest_waiter_takes_over_once_the_task_is_done(served, pid_in):
    script(served, "worker", "start", "-i", "4")
    old = pid_in("swfworker-4.pid")
    execution = served.launch("Long")
    eventually(lambda: served.lines("pid"))

    script(served, "worker", "stop", "-i", "4")
    assert f"take over from pid {old}" in script(served, "worker", "-i", "4", "start")
    stopped = pid_in("swfworker-4.pid-waiting")
    script(served, "worker", "stop")
    eventually(lambda: is_gone(stopped))
    script(served, "worker", "start", "-i", "4")
    replaced = pid_in("swfworker-4.pid-waiting")
    script(served, "worker", "start", "-i", "4")
    newest = pid_in("swfworker-4.pid-waiting")
    eventually(lambda: is_gone(replaced))
    status = script(served, "worker", "status", "-i", "4")
    assert f"running as pid {old}; pid {newest} waits" in status

    served.write("go", "")
    eventually(lambda: is_gone(old))
    assert (pid_in("swfworker-4.pid"), pid_in("swfworker-4.pid-waiting")) == (newest, None)
    eventually(lambda: events(execution, "WorkflowExecutionCompleted"))
    assert served.lines("Long") == ["ran"]
    assert events(execution, "ActivityTaskStarted")[0]["identity"] == f"{socket.gethostname()}-4"
    eventually(lambda: f"Took over from pid {old}" in served.read(f"{LOGS}/worker.log-4"))


def test_a_waiter_gives_up_in_time_or_succeeds_a_killed_daemon(project, pid_in):
    configure(project, "decider-pid-file-wait-sec: 0.5")
    script(project, "decider", "start")
    first = pid_in("swfdecider.pid")
    script(project, "decider", "start")
    eventually(lambda: f"pid {first} still has" in project.read(f"{LOGS}/decider.log"))
    eventually(lambda: pid_in("swfdecider.pid-waiting") is None)
    assert pid_in("swfdecider.pid") == first

    configure(project)
    script(project, "decider", "start")
    second = pid_in("swfdecider.pid-waiting")
    os.kill(first, signal.SIGKILL)
    eventually(lambda: pid_in("swfdecider.pid") == second)


def test_a_stale_pid_file_gets_nobody_signalled(project, pid_in):
    configure(project)
    # Blocked signals stay pending, so the bystander can tell afterwards what it was sent.
    source = (
        "import signal as s; s.pthread_sigmask(s.SIG_BLOCK, s.valid_signals());"
        "print(flush=True); input(); print(len(s.sigpending()))"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", source], **pipes) as bystander:
        bystander.stdout.readline()
        for action, status in (("status", 3), ("stop", 0), ("restart", 0)):
            for name in ("swfdecider.pid", "swfdecider.pid-waiting"):
                project.write(f"state/luigi-swf/run/{name}", f"{bystander.pid}\n")
            assert f"pid {bystander.pid}" not in script(project, "decider", action, status=status)
        assert bystander.communicate("\n")[0] == "0\n"
    assert pid_in("swfdecider.pid") not in (None, bystander.pid)


def test_sigterm_drains_in_the_foreground_and_a_resize_does_nothing(served):
    worker = served.worker()
    execution = served.launch("Long")
    eventually(lambda: served.lines("pid"))
    worker.send_signal(signal.SIGWINCH)
    worker.terminate()
    eventually(lambda: "SIGTERM: draining" in worker.output())
    served.write("go", "")
    assert worker.wait(60) == 0
    assert "SIGWINCH" not in worker.output()
    eventually(lambda: events(execution, "WorkflowExecutionCompleted"))


def test_only_a_second_sigterm_stops_a_daemon_at_once(served, pid_in):
    script(served, "worker", "start")
    daemon = pid_in("swfworker-0.pid")
    served.launch("Long")
    (attempt,) = eventually(lambda: served.lines("pid"))
    os.kill(daemon, signal.SIGHUP)
    for number in (signal.SIGWINCH, signal.SIGTERM):
        os.kill(daemon, number)
        eventually(lambda n=number: f"{n.name}: draining" in served.read(f"{LOGS}/worker.log-0"))
    assert not is_gone(attempt)
    os.kill(daemon, signal.SIGTERM)
    eventually(lambda: is_gone(daemon) and is_gone(attempt))
    assert not served.has("Long.out")


def test_all_three_logs_follow_a_rotation(served):
    script(served, "worker", "start")
    served.launch("Chatty")
    names = [f"{LOGS}/worker.{kind}-0" for kind in ("log", "out", "err")]
    eventually(lambda: every("before" in served.read(name) for name in names[1:]))
    for name in names:
        (served.path / name).rename(served.path / f"{name}.1")
    # The second round of reopening proves that the first is over.
    eventually(lambda: served.has(names[2]))
    (served.path / names[2]).unlink()
    eventually(lambda: served.has(names[2]))
    served.write("go", "")
    eventually(lambda: "Finished Chatty" in served.read(names[0]))
    assert [served.read(name) for name in names[1:]] == ["out after\n", "err after\n"]


def test_a_result_outlasts_an_outage(project):
    configure(project)
    project.pipeline(PIPELINE)
    server = project.server()
    script(project, "decider", "start")
    project.decider()
    script(project, "worker", "start")
    execution = project.launch("Long")
    eventually(lambda: project.lines("pid"))
    server.kill()
    server.wait()
    project.write("go", "")
    eventually(lambda: "WARNING luigi_swf.attempts: Long" in project.read(f"{LOGS}/worker.log-0"))
    project.server()
    eventually(lambda: events(execution, "WorkflowExecutionCompleted"))
    assert project.lines("Long") == ["ran"]


def test_a_running_worker_follows_the_current_symlink(served):
    for release in ("one", "two"):
        source = f"class Which(Step):\n    def work(self): return '{release}'"
        served.pipeline(source, module=f"{release}/lib/jobs")
    current = served.path / "current"
    current.symlink_to("one")
    start = f"cd current; swf_worker_server.py start --domain {DOMAIN}"
    assert served.call("sh", "-ec", start, PYTHONPATH="lib").returncode == 0
    served.env["PYTHONPATH"] = "current/lib"
    for release in ("one", "two"):
        current.unlink()
        current.symlink_to(release)
        served.launch("Which", module="jobs").wait(60)
        assert served.read(f"{release}/Which.out") == release


def test_the_python_classes_return_to_their_caller(project):
    project.server()
    project.write(
        "manage.py",
        """
        import logging
        from luigi_swf.decider import DeciderServer
        from luigi_swf.worker import WorkerServer

        logging.basicConfig(filename="manage.log")
        out = open("out.txt", "a")
        log = {"logfilename": "w.log", "loglevel": logging.INFO, "logformat": "> %(message)s"}
        worker = WorkerServer(2, "box", out, out, **log, domain="d", task_list="t", version="1")
        for server in (DeciderServer(domain="d"), worker):
            server.start()
            print(server.pid_file(), server.status().running == int(open(server.pid_file()).read()))
            server.stop()
        """,
    )
    run = project.path / "state/luigi-swf/run"
    printed = project.call(sys.executable, "manage.py").stdout
    assert printed == f"{run}/swfdecider.pid True\n{run}/swfworker-2.pid True\n"
    eventually(lambda: project.lines("w")[-1] == "> Stopped")
    assert "task list 't' of domain 'd'" in project.lines("w")[0]
    assert project.lines("manage") == []
