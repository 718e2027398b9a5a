"""Try what AWS does not document. The rest of luigi-swf works whichever way these come out."""

import time
from collections.abc import Callable
from typing import Any

from luigi_swf._doctor.bare_run import TYPE, BareRun
from luigi_swf._doctor.findings import Findings
from luigi_swf._doctor.meter import Meter, is_denial
from luigi_swf._protocol.limits import PAYLOAD_CHARS
from luigi_swf._swf import aws
from luigi_swf._swf.events import decision
from luigi_swf._swf.history import LAG_SECONDS

_QUEUED = 5


def observe(swf: Meter, domain: str, name: str, findings: Findings) -> None:
    seen, run = findings.behaviours, BareRun(swf, domain, f"{name}.behaviours")
    run.start()
    _measure_lag(run, findings)

    wide = "\N{CLOCK FACE ONE OCLOCK}" * (PAYLOAD_CHARS // 2 + 1)
    refusal = _refusal(swf.signal_workflow_execution, **run.where, signalName="wide", input=wide)
    seen["limits count"] = f"UTF-16 units or bytes ({refusal})" if refusal else "code points"

    run.poll()
    long = decision("RecordMarker", markerName="long", details="x" * (PAYLOAD_CHARS + 1))
    if refusal := _refusal(run.decide, long):
        seen["a decision with too long a field"] = f"the whole reply is refused ({refusal})"
    else:
        seen["a decision with too long a field"] = "the reply is taken"
        run.wake()
        run.poll()
    run.decide(*(run.activity(str(number), priority=number) for number in range(_QUEUED)))
    tasks = [run.take() for _ in range(_QUEUED)]
    order = [int(task["activityId"]) for task in tasks]
    is_kept = order == sorted(order, reverse=True)
    seen["order of priorities"] = "kept" if is_kept else f"not kept: {order}"

    cancelled, completed, left, *_ = ({"taskToken": task["taskToken"]} for task in tasks)
    seen["a cancel that nobody requested"] = _verdict(swf.respond_activity_task_canceled, cancelled)
    swf.respond_activity_task_completed(**completed)
    seen["a repeated reply"] = _verdict(swf.respond_activity_task_completed, completed)

    _continue(run, seen)
    seen["a heartbeat after its run has closed"] = _verdict(
        swf.record_activity_task_heartbeat, left
    )
    for untried in ("the last event of a full history", "children at a close", "abandoned polls"):
        seen[untried] = "not tried"


def _continue(run: BareRun, seen: dict[str, str]) -> None:
    first_run = run.run_id
    run.poll()
    run.decide(decision("ContinueAsNewWorkflowExecution", **run.settings))
    run.poll()
    inherits = run.run_id != first_run
    seen["a continued run inherits its version"] = "yes" if inherits else "no"
    if not inherits:
        version = {"workflowTypeVersion": TYPE["version"]}
        run.decide(decision("ContinueAsNewWorkflowExecution", **run.settings, **version))
        run.poll()
    has_continued = run.run_id != first_run
    seen["continuing over open activities"] = "allowed" if has_continued else "refused"
    if has_continued:
        has_tags = run.events[0].attributes.get("tagList")
        seen["a continued run inherits its tags"] = "yes" if has_tags else "no"


def _measure_lag(run: BareRun, findings: Findings) -> None:
    """Note the last moment after the start at which each read still denied the run."""
    swf = run.swf
    reads: dict[str, Callable[[], object]] = {
        "history": lambda: swf.get_workflow_execution_history(**run.execution)["events"],
        "describe": lambda: swf.describe_workflow_execution(**run.execution),
        "listing": lambda: swf.list_open_workflow_executions(**run.listing)["executionInfos"],
    }
    lags = dict.fromkeys(reads, 0.0)
    # A lagging read may follow a fresh one, so go on for a second after the last.
    while (age := time.monotonic() - run.started_at) < min(max(lags.values()) + 1, LAG_SECONDS):
        for name, read in reads.items():
            with aws.ignoring("UnknownResourceFault"):
                if read():
                    continue
            lags[name] = time.monotonic() - run.started_at
        time.sleep(age / 10)
    findings.timings_ms |= {f"{name} lag": round(1000 * lag) for name, lag in lags.items()}


def _verdict(call: Callable[..., object], request: dict[str, Any]) -> str:
    refusal = _refusal(call, **request)
    return f"refused ({refusal})" if refusal else "taken"


def _refusal(call: Callable[..., object], *args: object, **request: object) -> str:
    try:
        call(*args, **request)
    except aws.AWS_ERRORS as error:
        if not aws.is_refusal(error) or is_denial(error):
            raise
        return aws.error_code(error)
    return ""
