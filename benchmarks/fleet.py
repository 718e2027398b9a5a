"""Work out a fleet's calls a second to SWF, and check that by counting those of a smaller one."""

import itertools
import math
import re
import socket
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from harness import DOMAIN, Project, use_dummy_settings
from proxy import Proxy

READ, OPEN, CLOSED = (
    "GetWorkflowExecutionHistory",
    "ListOpenWorkflowExecutions",
    "ListClosedWorkflowExecutions",
)
REFILLS = {
    "PollForActivityTask": 200,
    "RespondActivityTaskCompleted": 200,
    "ScheduleActivityTask": 200,
    "PollForDecisionTask": 200,
    "RespondDecisionTaskCompleted": 200,
    "StartTimer": 200,
    "StartWorkflowExecution": 200,
    "RecordActivityTaskHeartbeat": 160,
    READ: 60,
    "RegisterWorkflowType": 60,
    OPEN: 48,
    "SignalWorkflowExecution": 30,
    CLOSED: 6,
    "DescribeWorkflowExecution": 6,
}
TASK_SECONDS, WORKER_SLOTS = 60, 4
LARGE = {"workflows": 200, "tasks": 50, "slots": 500, "deciders": 2, "dashboards": 3}
SMALL = {"workflows": 8, "tasks": 5, "slots": 20, "deciders": 1, "dashboards": 1}
TOKEN = "benchmark" * 8
WARM_UP_SECONDS, COUNTED_SECONDS = 60, 120
PIPELINE = f"""
    class Part(Step):
        day, n = luigi.IntParameter(), luigi.IntParameter()
        def work(self): time.sleep({TASK_SECONDS} * (0.5 + self.n / {SMALL["tasks"] - 1}))
    class Day(luigi.WrapperTask):
        day = luigi.IntParameter()
        def requires(self): return [Part(self.day, n) for n in range({SMALL["tasks"]})]
"""


def worked_out(workflows, tasks, slots, deciders, dashboards):
    """Return the calls a second. docs/reference/performance.md explains the terms."""
    attempts, workers = slots / TASK_SECONDS, slots / WORKER_SLOTS
    launches = attempts / tasks
    life = workflows / launches
    jobs, signals = attempts + 2 * launches, 12 * launches  # with a plan job and a wrapper each
    decisions = jobs + signals + 4 * launches
    follower = 10 * math.log(1 + min(life, 590) / 10) + max(0, life - 590) / 60 + 5  # 5 for the end
    surveys = 1 / max(10, workflows / 2)
    return {
        "PollForActivityTask": jobs + workers / 60,
        "RespondActivityTaskCompleted": jobs,
        "ScheduleActivityTask": jobs,
        "PollForDecisionTask": decisions,
        "RespondDecisionTaskCompleted": decisions,
        "StartTimer": decisions / 2,
        "StartWorkflowExecution": launches,
        "RecordActivityTaskHeartbeat": slots / 10 + jobs,
        READ: jobs
        + follower * launches
        + (deciders + dashboards) * workflows * surveys
        + dashboards * (0.5 + 2 * surveys)
        + 2 * launches,
        "RegisterWorkflowType": 0,
        OPEN: workers / 10 + deciders * 2 * surveys + dashboards * (0.6 + 3 * surveys),
        "SignalWorkflowExecution": signals,
        CLOSED: dashboards * 0.1,
        "DescribeWorkflowExecution": 0,
    }


def quotas():
    large, small = worked_out(**LARGE), worked_out(**SMALL)
    calls, throttled = _counted()
    yield "Calls that were throttled", throttled, (0, 0), ""
    for name in sorted(calls.keys() - REFILLS.keys()):
        yield f"{name}: counted on the small fleet", calls[name] / COUNTED_SECONDS, (0, 0.5), ""
    for name, refill in REFILLS.items():
        yield f"{name}: share of the quota", large[name] / refill, (0, 0.5), f"{large[name]:.1f}"
        most = round(1.25 * small[name] + 0.02, 2)  # The small fleet's numbers are noisy.
        counted = calls[name] / COUNTED_SECONDS
        yield "  counted on the small fleet", counted, (0, most), f"worked out {small[name]:.2f}"


def _counted():
    use_dummy_settings()
    calls, throttled, stop = Counter(), Counter(), threading.Event()

    def after(operation, request, reply):
        calls.update([operation, *(each["decisionType"] for each in request.get("decisions", ()))])
        throttled.update([operation] * ("Throttling" in reply.get("__type", "")))

    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        try:
            project.pipeline(PIPELINE)
            project.server("--like-aws", "--poll-seconds", "60")
            project.swf.register_domain(name=DOMAIN, workflowExecutionRetentionPeriodInDays="1")
            project.env |= Proxy(project, after=after).env
            threading.Thread(target=_use, args=(project, stop), daemon=True).start()
            time.sleep(WARM_UP_SECONDS)
            before = calls.copy()
            time.sleep(COUNTED_SECONDS)
            return calls - before, throttled.total()
        finally:
            stop.set()
            time.sleep(2)
            project.close(quietly=True)


def _use(project, stop):
    """Keep the workflows open and followed, scrape the decider, and show three pages."""
    metrics, ui, days = _free_port(), _free_port(), itertools.count()
    project.spawn("decider", "run", "--domain", DOMAIN, "--metrics-port", metrics)
    project.spawn("ui", "--domain", DOMAIN, "--port", ui, LUIGI_SWF_UI_TOKEN=TOKEN)
    for _ in range(SMALL["slots"] // WORKER_SLOTS):
        project.worker(slots=WORKER_SLOTS)

    def launch():
        return project.spawn(
            "run", "--domain", DOMAIN, "--module", "flow", "Day", "--day", str(next(days))
        )

    runs, cookie = [], {"Cookie": f"luigi-swf-{ui}={TOKEN}"}
    while not stop.wait(2):
        runs = [each for each in runs if each.poll() is None]
        if len(runs) < SMALL["workflows"]:
            runs.append(launch())
        ids = dict(re.findall(r"(workflow|run) id: (.+)", runs[0].output(), re.IGNORECASE))
        shown = urlencode({name.lower(): value for name, value in ids.items()})
        pages = ("pulse", "queues", "executions", f"execution?{shown}")
        for page in (f"{metrics}/metrics", *(f"{ui}/api/{each}" for each in pages)):
            request = Request(f"http://127.0.0.1:{page}", headers=cookie)
            with suppress(OSError), urlopen(request, timeout=10) as reply:
                reply.read()


def _free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return str(probe.getsockname()[1])
