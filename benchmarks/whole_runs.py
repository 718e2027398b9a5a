"""Time whole commands, start-up included, each in a fresh folder."""

import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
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


class Run(NamedTuple):
    seconds: float
    peak_mb: float  # of the largest process
    billed: int
    runs: int


def run(command, task, size):
    argv = [*command, "--workers", "2", "--module", "pipelines", task, "--n", str(size)]
    env = {**os.environ, "PYTHONPATH": str(HERE)}
    with tempfile.TemporaryDirectory() as folder, open(f"{folder}/output", "w+") as output:
        began = time.perf_counter()
        process = subprocess.Popen(argv, cwd=folder, env=env, stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        process.returncode = os.waitstatus_to_exitcode(status)
        files = 1 if task == "Retried" else size
        if process.returncode or len(list(Path(folder).glob("*.out"))) != files:
            sys.exit(f"{task} of {size} went wrong:\n{Path(output.name).read_text()[-2000:]}")
        peak_mb = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
        return Run(seconds, peak_mb, *(_billed(folder) if command is OURS else (0, 0)))


def _billed(parent):
    with Folder(create=False, parent=parent) as folder:
        everything = {"domain": DOMAIN, "startTimeFilter": {"oldestDate": 0}}
        infos = folder.swf.list_closed_workflow_executions(**everything)["executionInfos"]
        infos += folder.swf.list_open_workflow_executions(**everything)["executionInfos"]
        runs = [(info["execution"]["workflowId"], info["execution"]["runId"]) for info in infos]
        events = (event for ids in runs for event in history.read(folder.swf, DOMAIN, *ids))
        return sum(event["eventType"] in BILLED for event in events), sum(
            name != BROKER for name, _ in runs
        )


def race(task, size, rounds=ROUNDS):
    """Run us and Luigi in turn, and return our runs and both median times."""
    pairs = [(run(OURS, task, size), run(LUIGI, task, size)) for _ in range(rounds)]
    ours, luigis = (statistics.median(pair[side].seconds for pair in pairs) for side in (0, 1))
    return pairs[0][0], ours, luigis, f"ours {ours:.2f} s, Luigi {luigis:.2f} s"


def fan_out():
    first, ours, luigis, detail = race("FanOut", 2000)
    yield "Fan-out of 2,000: times as fast as Luigi", luigis / ours, (2.5, math.inf), detail
    yield "Billable units per task", first.billed / 2001, (0, 1.05), f"{first.billed} units"


def chain():
    first, ours, luigis, detail = race("Chain", 1000)
    yield "Billable units beyond its activities", first.billed - 1001, (0, 20), "the broker's too"
    yield "Chain of 1,000: times as fast as Luigi", luigis / ours, (1, math.inf), detail


def two_tasks():
    _, ours, luigis, detail = race("Chain", 2, rounds=7)
    yield "Two tasks: times Luigi's wall time", ours / luigis, (0, 10), detail


def scaling():
    small, large = (1000 * run(OURS, "FanOut", size).seconds / size for size in (2000, 20_000))
    detail = f"{large:.2f} ms against {small:.2f} ms"
    yield "Time per task at 20,000 against 2,000", large / small, (0, 1.25), detail


def sizes():
    for task, size in (
        ("Chain", 10_000),
        ("Yield", 10_000),
        ("Retried", 10_000),
        ("FanOut", 100_000),
    ):
        done = run(OURS, task, size)
        detail = f"{done.seconds:.0f} s, {done.runs} runs, {done.billed} units"
        yield f"{task} of {size:,}: MB in the largest process", done.peak_mb, (0, 500), detail
