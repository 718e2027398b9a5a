"""A successor serves beside the daemons that drain."""

import os
import signal
import socket
import threading
import time
import urllib.request
from contextlib import suppress

import pytest
from harness import DOMAIN, events, eventually, is_gone
from proxy import Proxy, Refuse

from luigi_swf._daemon.slots import Slots

PID_FILE = "swfworker-0.pid"
WAITING = f"{PID_FILE}-waiting"
WAITS = "waits to take over"
PIPELINE = """
class Held(Step):
    n = luigi.IntParameter()

    def work(self):
        note("begun", f"{self.n} {os.getpid()}")
        wait_for(f"go-{self.n}")

class Root(luigi.WrapperTask):
    def requires(self):
        return [Held(n) for n in range(9)]
"""


@pytest.fixture
def worker(project):
    """Run a worker command, and return what it printed."""
    project.write("luigi.cfg", f"[swfscheduler]\ndomain: {DOMAIN}\n")
    project.pipeline(PIPELINE)

    def worker(*args, status=0, **env):
        done = project.cli("worker", *args, **env)
        assert done.returncode == status, done.stdout
        return done.stdout

    return worker


def test_daemons_together_keep_to_the_newest_ones_slots(project, worker, pid_in):
    def begin(action, slots):
        worker(action, "--workers", str(slots))
        return pid_in(WAITING) or pid_in(PID_FILE)

    def attempts():
        return dict(map(str.split, project.lines("begun")))

    def expect(begun, running):
        """Return the running tasks, oldest first."""
        eventually(lambda: len(attempts()) >= begun)
        alive = [n for n, pid in attempts().items() if not is_gone(pid)]
        assert (len(project.lines("begun")), len(alive)) == (begun, running)
        return alive

    def finish(n):
        project.write(f"go-{n}", "")
        eventually(lambda: project.has(f"Held-{n}.out") and is_gone(attempts()[n]))

    project.server()
    project.decider()
    first = begin("start", 3)
    execution = project.launch("Root")
    oldest = expect(begun=3, running=3)

    second = begin("restart", 2)
    finish(oldest[0])
    assert worker("status") == f"worker-0: running as pid {first}; pid {second} {WAITS}\n"
    expect(begun=3, running=2)
    finish(oldest[1])
    expect(begun=4, running=2)

    third = begin("restart", 3)
    *_, of_third = expect(begun=5, running=3)
    assert worker("status").endswith(f"pid {first}; pid {third} {WAITS}; pid {second} drains\n")
    ended = {each["startedEventId"] for each in events(execution, "ActivityTaskCompleted")}
    identities = {
        each["activityTaskStartedEventAttributes"]["identity"]
        for each in execution.history()
        if each["eventType"] == "ActivityTaskStarted" and each["eventId"] not in ended
    }
    assert len(identities) == 3

    os.kill(third, signal.SIGKILL)
    eventually(lambda: is_gone(third) and is_gone(attempts()[of_third]))
    assert worker("status") == f"worker-0: running as pid {first}; pid {second} drains\n"
    fourth = begin("start", 3)
    expect(begun=6, running=3)
    os.kill(second, signal.SIGKILL)
    eventually(lambda: len(attempts()) == 7)
    eventually(lambda: sum(not is_gone(pid) for pid in attempts().values()) == 3)

    assert worker("stop").endswith(f"or task; ended the waiting pid {fourth}\n")
    *_, last = running = expect(begun=7, running=3)
    for n in running[:-1]:
        finish(n)
    assert worker("status") == f"worker-0: running as pid {first}; pid {fourth} drains\n"
    finish(last)
    eventually(lambda: is_gone(first) and is_gone(fourth))
    assert list(project.path.rglob("*.pid*")) == []


def test_a_successor_that_can_start_waits_for_no_idle_poll(project, worker, pid_in):
    def refuse(*_):
        raise Refuse("UnrecognizedClientException", "bad keys")

    def metrics():
        with suppress(OSError), urllib.request.urlopen(f"http://127.0.0.1:{port}/metrics") as page:
            return page.read().decode()
        return ""

    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = str(probe.getsockname()[1])
    project.server()
    project.decider()
    poll_may_end = threading.Event()
    project.closers.append(poll_may_end.set)
    slow = Proxy(project, before=lambda *_: poll_may_end.wait())
    worker("start", "--metrics-port", port, **slow.env)
    old = pid_in(PID_FILE)

    assert "bad keys" in worker("restart", status=2, **Proxy(project, before=refuse).env)
    assert worker("status") == f"worker-0: running as pid {old}\n"

    assert f"{WAITS} from pid {old}" in worker("restart", "--metrics-port", port)
    project.write("go-0", "")
    assert project.launch("Held", "--n", "0").wait(60)
    eventually(lambda: 'attempts_total{family="Held",outcome="succeeded"} 1' in metrics())
    assert not is_gone(old)

    new = pid_in(WAITING)
    assert "bad keys" in worker("start", status=2, **Proxy(project, before=refuse).env)
    assert pid_in(WAITING) == new
    os.kill(new, signal.SIGHUP)
    eventually(lambda: is_gone(new))
    eventually(lambda: "luigi_swf_slots" in metrics())


def test_only_a_waiter_without_a_free_slot_gives_up(project, worker, pid_in):
    def log():
        return project.read("state/luigi-swf/logs/worker.log-0")

    project.write("luigi.cfg", project.read("luigi.cfg") + "worker-pid-file-wait-sec: 1\n")
    project.server()
    project.decider()
    worker("start")
    old = pid_in(PID_FILE)
    project.launch("Held", "--n", "0")
    eventually(lambda: project.lines("begun"))
    worker("restart")
    eventually(lambda: f"pid {old} still has" in log() and not pid_in(WAITING))

    worker("start", "--workers", "2")
    new, limit = pid_in(WAITING), time.monotonic() + 1.5
    execution = project.launch("Held", "--n", "1")
    eventually(lambda: len(project.lines("begun")) == 2 and time.monotonic() > limit)
    assert pid_in(WAITING) == new

    os.kill(old, signal.SIGKILL)
    eventually(lambda: f"Took over from pid {old}" in log())
    assert (pid_in(PID_FILE), pid_in(WAITING)) == (new, None)
    os.kill(new, signal.SIGHUP)
    project.write("go-1", "")
    assert execution.wait(60)
    assert [path.name for path in project.path.rglob("*.pid*")] == [PID_FILE]


@pytest.mark.parametrize(
    ("taken", "free"),
    [(None, []), ({0}, [1, 2]), ({1, 7}, [0]), ({4, 5, 6, 7}, []), (set(), [0, 1, 2])],
)
def test_a_slot_is_free_if_its_number_is_and_there_is_room(taken, free):
    slots = Slots()
    slots.taken = taken
    assert slots.free(3) == free
