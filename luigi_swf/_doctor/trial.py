"""Run the doctor's workflow on a decider and a worker of its own, and ask the domain's deciders."""

import dataclasses
import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from luigi_swf._client.control.starting import start
from luigi_swf._client.execution import Execution
from luigi_swf._doctor import pipeline
from luigi_swf._doctor.bare_run import LIFETIME_SECONDS, TYPE
from luigi_swf._doctor.findings import OK, PROBLEM, Findings
from luigi_swf._doctor.meter import Meter
from luigi_swf._pipeline.launch import launching
from luigi_swf._protocol import names
from luigi_swf._protocol.launch import Launch, RunContext, Settings
from luigi_swf._protocol.limits import Limits
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf import history
from luigi_swf._task_logs import LogStore
from luigi_swf.decider.loop import LuigiSwfDecider
from luigi_swf.worker.host_pool import HostPool
from luigi_swf.worker.loop import LuigiSwfWorker

_TRIAL_SECONDS = 90
# A dead decider's last poll may take the first decision task, which then times out.
_DECIDER_SECONDS = 18
_HISTORY_EVENTS = 240
_LOOK_SECONDS = 0.2
# These replace the machine's settings, which are for its own pipelines.
_CONFIG = f"""\
[swfscheduler]
allowed-modules = {pipeline.__name__}
notifications =
[worker]
timeout = 0
[email]
format = none
"""


def run(swf: Meter, domain: str, name: str, findings: Findings) -> None:
    journal: list[Activity] = []
    with tempfile.TemporaryDirectory(prefix="luigi-swf-") as path:
        folder = Path(path)
        with _daemons(swf, domain, name, folder):
            execution = start(swf, domain, TYPE["version"], _launch(name), decision_list=name)
            workflow = _steer(execution, journal, folder)
        was_interrupted = (folder / "interrupted").exists()
    results: dict[str, list[str]] = {}
    for each in journal:
        results.setdefault(each.nodes[0].options.family.partition("Doctor")[2], []).append(
            each.result
        )

    def went(task: str, first: str) -> bool:
        return first in results.get(task, ()) and results[task][-1] == "succeeded"

    features = {
        "yield": went("Yield", "suspended"),
        "retry": went("Retry", "failed"),
        "timeout": went("Timeout", "timed-out"),
        "signal": went("Signal", "failed"),
        "rollover": bool(workflow and workflow.chain.continued),
        "cancel": bool(workflow and workflow.run.ending is Ending.CANCELLED and was_interrupted),
    }
    if all(features.values()):
        findings.add("workflow", OK, f"these worked: {', '.join(features)}")
        return
    failures = [
        each.failure.summary
        for each in journal
        if each.failure and "planned" not in each.failure.reason
    ]
    why = [workflow.course.fatal, *workflow.notes.latest[-1:]] if workflow else []
    unseen = ", ".join(feature for feature, worked in features.items() if not worked)
    details = "; ".join(filter(None, [*why, *failures[-1:]])) or "it got no further in time"
    findings.add("workflow", PROBLEM, f"these did not work: {unseen} ({details})")


def start_for_deciders(swf: Meter, domain: str, name: str) -> Execution:
    """Start a workflow on the domain's own decision list. No worker will take its plan job."""
    return start(swf, domain, TYPE["version"], _launch(f"{name}.decider"))


def check_deciders(execution: Execution, started_at: float, findings: Findings) -> None:
    where = (execution.swf, execution.domain, execution.workflowId, execution.runId)
    while True:
        kinds = history.patiently(lambda: [each["eventType"] for each in history.read(*where)])
        if "DecisionTaskCompleted" in kinds:
            execution.swf.cost["units"] += kinds.count("ActivityTaskScheduled")
            findings.add("decider", OK, "one serves the domain")
            return
        if time.monotonic() > started_at + _DECIDER_SECONDS:
            break
        time.sleep(2 * _LOOK_SECONDS)
    text = "none serves the domain, so no workflow would run: start `luigi-swf decider run`"
    if "DecisionTaskStarted" in kinds:
        text = (
            "one took a decision task but gave no answer: it has died, is too old or has logged why"
        )
    findings.add("decider", PROBLEM, text)


def _launch(task_list: str) -> Launch:
    launch = launching.prepare([pipeline.Doctor(task_list)], has_script=False).launch
    return dataclasses.replace(
        launch,
        context=RunContext(launch.context.modules),
        settings=Settings(retry_window=pipeline.Doctor.swf_wf_retry_window),
        timeout=LIFETIME_SECONDS,
        limits=Limits(history_events=_HISTORY_EVENTS),
        is_solitary=True,
    )


def _steer(execution: Execution, journal: list[Activity], folder: Path) -> Workflow | None:
    execution.poll_seconds, execution.outage_seconds, workflow = _LOOK_SECONDS, 5, None
    has_signalled = has_cancelled = False
    for workflow in execution.watch(journal, time.monotonic() + _TRIAL_SECONDS):
        if failed := workflow.graph.in_state(State.FAILED):
            if not has_signalled:
                execution.signal(names.RETRY_SIGNAL, failed[0].id)
            elif failed[0].tries.attempts > 1:
                break
            has_signalled = True
        if (folder / "begun").exists() and not has_cancelled:
            execution.request_cancel()
            has_cancelled = True
    return workflow


@contextmanager
def _daemons(swf: Meter, domain: str, name: str, folder: Path) -> Iterator[None]:
    """Their last polls are abandoned, since nothing else ever uses this task list."""
    (folder / "luigi.cfg").write_text(_CONFIG)
    environment = {k: v for k, v in os.environ.items() if not k.startswith("LUIGI_CONFIG_")}
    stop = threading.Event()
    decider = LuigiSwfDecider(domain, name, client=swf)
    worker = LuigiSwfWorker(domain, name, client=swf)
    worker.alert_list = None
    with HostPool(environment, str(folder)) as hosts:
        worker.context = dataclasses.replace(
            worker.context,
            hosts=hosts,
            logs=LogStore(folder, ignore_config=True),
            heartbeat_interval=0.5,
            has_peers=False,
            abort=stop,
        )
        for serve in (decider.serve_workflows, worker.serve):
            threading.Thread(target=serve, args=(stop, "doctor"), daemon=True).start()
        try:
            yield
        finally:
            stop.set()
