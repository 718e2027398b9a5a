"""Measure the decider and a worker against a local server."""

import math
import multiprocessing
import os
import resource
import shlex
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import pipelines
import psutil
from whole_runs import BIN, HERE, LUIGI, ROUNDS, billed, run

from luigi_swf._client.control.starting import start
from luigi_swf._pipeline.launch import launching
from luigi_swf._protocol import names, payload
from luigi_swf._protocol.launch import Launch
from luigi_swf._protocol.pieces import Parcel
from luigi_swf._protocol.plan import Entry, Finding, Options
from luigi_swf._protocol.results import Report
from luigi_swf._swf import aws, history
from luigi_swf.decider import LuigiSwfDecider

DOMAIN = KEY = "bench"
NO_TARGET = (0, math.inf)


@contextmanager
def local_server(*flags):
    """Yield a client, and a function that starts commands which end with the block."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")}
    env |= {"AWS_ACCESS_KEY_ID": KEY, "AWS_EC2_METADATA_DISABLED": "true", "PYTHONPATH": str(HERE)}
    with ExitStack() as stack:
        folder = env["XDG_STATE_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())

        def spawn(*args, output=subprocess.DEVNULL):
            argv = [BIN / "luigi-swf", *args]
            process = subprocess.Popen(argv, cwd=folder, env=env, stdout=output, stderr=output)
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        exports = (
            spawn("server", "--data", "data", *flags, output=subprocess.PIPE)
            .stdout.read1()
            .decode()
        )
        env.update(word.split("=", 1) for word in shlex.split(exports) if "=" in word)
        swf = aws.local_client(int(env["AWS_ENDPOINT_URL_SWF"].rpartition(":")[2]), KEY)
        swf.register_domain(name=DOMAIN, workflowExecutionRetentionPeriodInDays="1")
        spawn.folder, spawn.env = Path(folder), env
        yield swf, spawn


def at_a_distance():
    for task, size, rounds, target in (
        ("FanOut", 2000, ROUNDS, (2.5, math.inf)),
        ("Chain", 1000, 1, NO_TARGET),
    ):
        pairs = [(_on_daemons(task, size), run(LUIGI, task, size)) for _ in range(rounds)]
        ours = statistics.median(seconds for (seconds, _), _ in pairs)
        luigis = statistics.median(luigi.seconds for _, luigi in pairs)
        what = f"{task} of {size:,}, daemons at 20 ms: times as fast as Luigi"
        yield what, luigis / ours, target, f"ours {ours:.2f} s, Luigi {luigis:.2f} s"
        if task == "FanOut":
            yield "Billable units for it", max(units for (_, units), _ in pairs), (0, 200), ""


def _on_daemons(task, size):
    """Time `luigi-swf run` on daemons that have run the pipeline before, and count its units."""

    def launch(size):
        argv = ("run", "--domain", DOMAIN, "--module", "pipelines", task, "--n", str(size))
        began = time.perf_counter()
        status, seconds = spawn(*argv).wait(), time.perf_counter() - began
        outputs = list(spawn.folder.glob("*.out"))
        if status or len(outputs) != size:
            raise SystemExit(f"{task} of {size} went wrong on daemons")
        for path in outputs:
            path.unlink()
        time.sleep(1)  # Reads lag, and the next count must be whole.
        return seconds, billed(swf, DOMAIN)[0]

    with local_server("--like-aws") as (swf, spawn):
        spawn("decider", "run", "--domain", DOMAIN)
        spawn("worker", "run", "--domain", DOMAIN, "--workers", "2")
        _, before = launch(120 if task == "FanOut" else 2)
        seconds, units = launch(size)
        return seconds, units - before


def warm_decision():
    for shape in ("chain", "fan-out"):
        rounds = [[_decision_ms(shape, size) for size in (100, 3000)] for _ in range(3)]
        small, large = map(statistics.median, zip(*rounds, strict=True))
        detail = f"{large:.2f} ms against {small:.2f} ms"
        yield f"Warm decision, {shape}: CPU at 3,000 against 100", large / small, (0, 1.5), detail


def _decision_ms(shape, size):
    # A new domain has no other workflow to wake the decider, and its threads end with its process.
    with local_server() as (swf, _), multiprocessing.Pool(1) as pool:
        return pool.apply(_play, (urlsplit(swf.meta.endpoint_url).port, shape, size))


def _play(port, shape, size):
    """Play the worker, and time the decider's poll and reply after each task."""
    swf = aws.local_client(port, KEY)
    name = f"{shape}-{size}"
    options = Options("Link", name)
    ids = [f"{name}-{n}" for n in range(size)]
    entries = [Entry(task_id, options, Finding.PENDING, {"class": "x:Link"}) for task_id in ids]
    if shape == "chain":
        for entry, below in zip(entries, ids[1:], strict=False):
            entry.deps = [below]
    else:
        entries[0].deps = ids[1:]
    execution = start(swf, DOMAIN, "1", Launch(Entry(ids[0], options, ref={})), name)
    decider = LuigiSwfDecider(DOMAIN, name, client=swf)
    decider.run()  # It joins the broker before it plans.
    result = Report(entries).encode()
    if not payload.fits(result):
        parcel = Parcel(result)
        for piece in parcel.pieces:
            execution.signal(names.PIECE_SIGNAL, piece)
        result = Report(parcel=parcel.name).encode()
    spent = []
    for _ in range(size):
        before = time.process_time()
        decider.run()
        spent.append(time.process_time() - before)
        task = swf.poll_for_activity_task(domain=DOMAIN, taskList={"name": name})
        swf.respond_activity_task_completed(taskToken=task["taskToken"], result=result)
        result = Report().encode()
    decider.run()
    return 1000 * statistics.median(spent)


def throttled():
    with local_server("--throttle") as (swf, spawn):
        spawn("decider", "run", "--domain", DOMAIN)
        spawn("worker", "run", "--domain", DOMAIN, "--workers", "4")
        began = time.perf_counter()
        execution = start(swf, DOMAIN, "1", launching.prepare([pipelines.Last(5000)]).launch)
        if execution.wait(600).counts != {"done": 5001}:
            raise SystemExit(f"{execution} did not complete")
        seconds, runs = time.perf_counter() - began, [execution.runId]
        refused = 0
        for run_id in runs:
            for event in history.events_after(swf, DOMAIN, execution.workflowId, run_id, 0):
                refused += event.type == "ScheduleActivityTaskFailed"
                runs += filter(None, [event.attributes.get("newExecutionRunId")])
    detail = f"{refused} refusals, {seconds:.0f} s"
    yield "Throttled fan-out of 5,000: refusals per task", refused / 5000, (0, 0.05), detail


def fair_share():
    def chain_seconds(root):
        began = time.perf_counter()
        execution = start(swf, DOMAIN, "1", launching.prepare([root]).launch)
        execution.poll_seconds = 0.2
        if not execution.wait(600):
            raise SystemExit(f"{execution} did not complete")
        return time.perf_counter() - began

    with local_server() as (swf, spawn):
        spawn("decider", "run", "--domain", DOMAIN)
        spawn("worker", "run", "--domain", DOMAIN, "--workers", "2")
        chain_seconds(pipelines.Chain(1))  # The daemons have now started.
        alone = chain_seconds(pipelines.Chain(5))
        start(swf, DOMAIN, "1", launching.prepare([pipelines.Backfill(3000)]).launch)
        while len(list(spawn.folder.glob("Short-*.out"))) < 200:
            time.sleep(0.1)
        beside = chain_seconds(pipelines.Chain(9))
    detail = f"four steps: {beside:.1f} s against {alone:.1f} s"
    yield (
        "Seconds more a step beside a backfill of 3,000",
        max(0, beside - alone) / 4,
        (0, 3),
        detail,
    )


def open_workflows():
    (seconds, files), (more_seconds, more_files) = map(_with_open_workflows, (50, 200))
    detail = f"{more_seconds:.0f} s against {seconds:.0f} s"
    yield (
        "200 open workflows against 50: time for each",
        more_seconds / seconds / 4,
        (0, 1.25),
        detail,
    )
    detail = f"{more_files} against {files}"
    yield "The worker's descriptors for each", more_files / files / 4, (0, 1), detail


def _with_open_workflows(count):
    """Return the seconds for workflows of 20 tasks, and the most files that the worker had open."""
    with local_server() as (swf, spawn):
        launches = [launching.prepare([pipelines.Team(n)]).launch for n in range(count)]
        executions = [start(swf, DOMAIN, "1", launch) for launch in launches]
        began, most = time.perf_counter(), 0
        spawn("decider", "run", "--domain", DOMAIN)
        worker = psutil.Process(spawn("worker", "run", "--domain", DOMAIN, "--workers", "2").pid)
        worker.rlimit(resource.RLIMIT_NOFILE, (1024, 1024))
        for execution in executions:
            while execution.describe()["executionInfo"]["executionStatus"] == "OPEN":
                most = max(most, worker.num_fds())
                time.sleep(0.2)
        seconds = time.perf_counter() - began
        if not all(each.wait(60) for each in executions):
            raise SystemExit(f"not all of {count} open workflows completed")
        return seconds, most


def flat_memory():
    with local_server() as (swf, spawn):
        daemons = {role: spawn(role, "run", "--domain", DOMAIN) for role in ("decider", "worker")}
        sizes = {role: [] for role in daemons}
        for number in range(500):
            launch = launching.prepare([pipelines.Small(number)]).launch
            execution = start(swf, DOMAIN, "1", launch)
            execution.poll_seconds = 0.5
            if not execution.wait(60):
                raise SystemExit(f"{execution} did not complete")
            for role, process in daemons.items():
                sizes[role].append(psutil.Process(process.pid).memory_info().rss / 1e6)
    for role, seen in sizes.items():
        detail = f"{seen[-1]:.1f} MB against {seen[49]:.1f} MB"
        yield (
            f"A {role}'s memory after 500 workflows against 50",
            seen[-1] / seen[49],
            (0, 1.05),
            detail,
        )
