"""Time whole commands, start-up included, each in a fresh folder."""

import math
import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from luigi_swf._protocol.names import BROKER
from luigi_swf._standalone.folder import DOMAIN, Folder
from luigi_swf._swf import history

BIN = Path(sys.executable).parent
HERE = Path(__file__).absolute().parent
OURS = [BIN / "luigi-swf", "run", "--local"]
LUIGI = [BIN / "luigi", "--local-scheduler"]
BILLED = {"ActivityTaskScheduled", "TimerStarted", "WorkflowExecutionSignaled", "MarkerRecorded"}
ROUNDS = 3
# A process's peak memory starts at its parent's size, so a small one has to be the parent.
MEASURE = """
import resource, subprocess, sys, time
began = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=sys.stderr)
print(status, time.perf_counter() - began, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Run(NamedTuple):
    seconds: float
    peak_mb: float  # of the largest process
    billed: int
    runs: int


def run(command, task, size, module="pipelines", workers=2):
    argv = [*command, "--workers", str(workers), "--module", module, task, "--n", str(size)]
    env = {**os.environ, "PYTHONPATH": str(HERE)}
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/output", "w+") as output:
        for number in range(size - 1) if task == "Summary" else ():
            Path(folder, f"Stored-{number}.out").touch()
        measured = [sys.executable, "-c", MEASURE, *argv]
        done = subprocess.run(measured, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=output)
        status, seconds, peak = map(float, done.stdout.split())
        files = 1 if task == "Retried" else size
        if status or len(list(Path(folder).glob("*.out"))) != files:
            sys.exit(f"{task} of {size} went wrong:\n{Path(output.name).read_text()[-2000:]}")
        peak_mb = peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        return Run(seconds, peak_mb, *(_billed(folder) if command is OURS else (0, 0)))


def _billed(parent):
    with Folder(create=False, parent=parent) as folder:
        return billed(folder.swf, DOMAIN)


def billed(swf, domain):
    """Return the billable units of a whole domain, and its runs other than the broker's."""
    everything = {"domain": domain, "startTimeFilter": {"oldestDate": 0}}
    infos = swf.list_closed_workflow_executions(**everything)["executionInfos"]
    infos += swf.list_open_workflow_executions(**everything)["executionInfos"]
    runs = [(info["execution"]["workflowId"], info["execution"]["runId"]) for info in infos]
    events = (event for ids in runs for event in history.read(swf, domain, *ids))
    units = sum(event["eventType"] in BILLED for event in events)
    return units, sum(name != BROKER for name, _ in runs)


def race(task, size, rounds=ROUNDS):
    """Return our first run, and both median times."""
    pairs = [(run(OURS, task, size), run(LUIGI, task, size)) for _ in range(rounds)]
    ours, luigis = (statistics.median(pair[side].seconds for pair in pairs) for side in (0, 1))
    return pairs[0][0], ours, luigis, f"ours {ours:.2f} s, Luigi {luigis:.2f} s"


def fan_out():
    first, ours, luigis, detail = race("FanOut", 2000)
    yield (
        "Fan-out of 2,000, --local: times as fast as Luigi",
        luigis / ours,
        (3.5 / 1.15, math.inf),
        detail,
    )
    yield "Billable units for it", first.billed, (0, 200), "the broker's too"


def slow_storage():
    _, ours, luigis, detail = race("Summary", 601, rounds=1)
    yield (
        "600 finished tasks at 50 ms: times as fast as Luigi",
        luigis / ours,
        (8, math.inf),
        detail,
    )


def reused_process():
    ours = run(OURS, "Threaded", 100, "threaded").seconds
    luigis = run(LUIGI, "Threaded", 100, "threaded", workers=1).seconds
    what = "100 tasks with a thread, reused: times as fast as Luigi"
    yield (
        what,
        luigis / ours,
        (1, math.inf),
        f"ours {ours:.2f} s, Luigi's one worker {luigis:.2f} s",
    )


def long_task():
    """The run fails if the others stall, or if the long task is started twice."""
    done = run(OURS, "BesideLong", 9002)
    detail = f"{done.seconds:.0f} s; it ran once, and ended last"
    yield (
        "A long task beside 9,000: rollovers that it crossed",
        done.runs - 1,
        (1, math.inf),
        detail,
    )
    yield "Billable units a task, without groups", done.billed / 9003, (0, 1.05), "the broker's too"


def chain():
    _, ours, luigis, detail = race("Chain", 1000)
    yield "Chain of 1,000: times as fast as Luigi", luigis / ours, (1, math.inf), detail


def two_tasks():
    _, ours, luigis, detail = race("Chain", 2, rounds=7)
    yield "Two tasks: times Luigi's wall time", ours / luigis, (0, 10), detail


def large_fan_out():
    small = statistics.median(run(OURS, "FanOut", 2000).seconds for _ in range(ROUNDS)) / 2000
    done = run(OURS, "FanOut", 100_000)
    yield "Fan-out of 100,000: billable units", done.billed, (0, 5000), f"{done.runs} runs"
    yield "Its MB in the largest process", done.peak_mb, (0, 500), f"{done.seconds:.0f} s"
    large = done.seconds / 100_000
    detail = f"{1000 * large:.2f} ms against {1000 * small:.2f} ms"
    yield "Its time per task against that at 2,000", large / small, (0, 1.5), detail


def task_limit():
    done = run(OURS, "Reusing", 449_999)
    detail = f"{done.seconds:.0f} s, {done.runs} runs, {done.billed} units"
    yield "450,000 tasks, reused: MB in the largest process", done.peak_mb, (0, 2000), detail


def sizes():
    for task in ("Chain", "Yield", "Retried"):
        done = run(OURS, task, 10_000)
        detail = f"{done.seconds:.0f} s, {done.runs} runs, {done.billed} units"
        yield f"{task} of 10,000: MB in the largest process", done.peak_mb, (0, 500), detail
