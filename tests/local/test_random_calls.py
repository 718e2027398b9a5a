"""Random calls go to an engine in memory and to one that keeps restarting from its store."""

import random
from collections import Counter
from contextlib import closing

import pytest
from botocore.session import get_session
from botocore.validate import ParamValidator
from local.swf_driver import (
    EVER,
    WORKFLOW_TYPE,
    EngineDriver,
    attributes_of,
    decision,
    ids_of,
    markers,
    schedule,
    timer,
)

from luigi_swf.local.faults import Fault
from luigi_swf.local.run import CLOSE_STATUS_BY_EVENT
from luigi_swf.local.store import Store

QUOTAS = {"history_events": 90, "open_activities": 3, "open_timers": 2}
TIMEOUTS = ("scheduleToStart", "scheduleToClose", "startToClose", "heartbeat")
WAKING = {
    "WorkflowExecutionStarted",
    "WorkflowExecutionSignaled",
    "WorkflowExecutionCancelRequested",
    "TimerFired",
    "DecisionTaskTimedOut",
    "ActivityTaskCompleted",
    "ActivityTaskFailed",
    "ActivityTaskTimedOut",
}


@pytest.fixture(scope="module")
def model():
    return get_session().get_service_model("swf")


def run_priority(rng):
    # A restart may reorder tasks of different runs that tie in both priority and time.
    return {"taskPriority": str(rng.randrange(2**31))}


def random_decisions(rng):
    def one():
        name = rng.choice("abcd")
        timeouts = {f"{kind}Timeout": rng.choice(["NONE", "NONE", "5", "20"]) for kind in TIMEOUTS}
        return rng.choice(
            [
                *[schedule(name, taskPriority=rng.choice("012"), **timeouts)] * 3,
                decision("RequestCancelActivityTask", activityId=name),
                timer(name, rng.choice([0, 3, 30])),
                decision("CancelTimer", timerId=name),
                *markers(1),
            ]
        )

    decisions = [one() for _ in range(rng.randrange(4))]
    if rng.random() < 0.15:
        verb = rng.choice(["Complete", "Fail", "Cancel", "ContinueAsNew"])
        attributes = run_priority(rng) if verb == "ContinueAsNew" else {}
        decisions.append(decision(f"{verb}WorkflowExecution", **attributes))
    return decisions


def random_call(rng, tokens):
    run = {"domain": "d", "workflowId": rng.choice("xy")}
    deciding = {"taskToken": rng.choice(tokens["PollForDecisionTask"][-2:])}
    working = {"taskToken": rng.choice(tokens["PollForActivityTask"][-3:])}
    start = {
        **run,
        "workflowType": WORKFLOW_TYPE,
        "taskStartToCloseTimeout": "15",
        **run_priority(rng),
    }
    weighted = [
        (3, "StartWorkflowExecution", {**start, "executionStartToCloseTimeout": "150"}),
        (1, "SignalWorkflowExecution", {**run, "signalName": "s"}),
        (0.3, "RequestCancelWorkflowExecution", run),
        (0.1, "TerminateWorkflowExecution", run),
        (6, "PollForDecisionTask", {"domain": "d", "taskList": {"name": "deciders"}}),
        (10, "RespondDecisionTaskCompleted", {**deciding, "decisions": random_decisions(rng)}),
        (4, "PollForActivityTask", {"domain": "d", "taskList": {"name": "workers"}}),
        (2, "RecordActivityTaskHeartbeat", {**working, "details": str(rng.random())}),
        (1, "RespondActivityTaskCompleted", working),
        (1, "RespondActivityTaskFailed", working),
        (1, "RespondActivityTaskCanceled", working),
    ]
    return rng.choices(weighted, [weight for weight, *_ in weighted])[0][1:]


def outcome(swf, operation, request):
    try:
        return swf.call(operation, **request)
    except Fault as fault:
        return {"fault": fault.code}


def check_history(events):
    types = [event["eventType"] for event in events]
    assert ids_of(events) == list(range(1, len(events) + 1))
    assert len(events) <= QUOTAS["history_events"]
    assert [kind for kind in types if kind in CLOSE_STATUS_BY_EVENT] == types[-1:]
    waiting = deciding = 0
    starts_and_ends = Counter()
    for index, (kind, event) in enumerate(zip(types, events, strict=True)):
        attributes = attributes_of(event)
        if kind == "DecisionTaskScheduled":
            waiting += 1
        elif kind == "DecisionTaskStarted":
            waiting, deciding = waiting - 1, deciding + 1
        elif kind in ("DecisionTaskCompleted", "DecisionTaskTimedOut"):
            deciding -= 1
        assert waiting in (0, 1) and deciding in (0, 1)
        if kind in WAKING and not waiting:
            assert types[index + 1] in ("DecisionTaskScheduled", types[-1])
        if scheduled_id := attributes.get("scheduledEventId"):
            assert types[scheduled_id - 1] == kind.partition("Task")[0] + "TaskScheduled"
            starts_and_ends[scheduled_id, kind.endswith("Started")] += 1
    assert set(starts_and_ends.values()) <= {1}


@pytest.mark.parametrize("seed", range(20))
def test_restarts_change_nothing_and_histories_are_well_formed(tmp_path, model, seed):
    rng = random.Random(seed)
    store = Store(tmp_path)
    steady, restarted = EngineDriver(**QUOTAS).register(), EngineDriver(store, **QUOTAS).register()
    tokens = {"PollForDecisionTask": ["none"], "PollForActivityTask": ["none"]}
    for step in range(600):
        if step % 200 == 100:
            store.close()
            store = Store(tmp_path)
        if step % 10 == 0:
            restarted.restart(store)
        # Uneven steps keep the deadlines of different calls apart, so their order is fixed.
        steady.now = restarted.now = steady.now + rng.random()
        operation, request = random_call(rng, tokens)
        reply = outcome(steady, operation, request)
        assert outcome(restarted, operation, request) == reply
        assert restarted.engine.next_deadline() == steady.engine.next_deadline()
        if reply.get("taskToken"):
            tokens[operation].append(reply["taskToken"])

    with closing(store):
        for swf in (steady, restarted):
            swf.skip(3600)
        listing = steady.in_domain("ListClosedWorkflowExecutions", startTimeFilter=EVER)
        assert restarted.in_domain("ListClosedWorkflowExecutions", startTimeFilter=EVER) == listing
        assert len(listing["executionInfos"]) > 2
        for execution in (info["execution"] for info in listing["executionInfos"]):
            events, detail = steady.history(execution), steady.describe(execution)
            assert (restarted.history(execution), restarted.describe(execution)) == (events, detail)
            check_history(events)
            check_against_model(model, "History", {"events": events})
            check_against_model(model, "WorkflowExecutionDetail", detail)


def check_against_model(model, shape, reply):
    def with_whole_timestamps(value):
        # botocore's validator takes no float for a timestamp.
        if isinstance(value, dict):
            return {name: with_whole_timestamps(member) for name, member in value.items()}
        if isinstance(value, list):
            return [with_whole_timestamps(item) for item in value]
        return int(value) if isinstance(value, float) else value

    report = ParamValidator().validate(with_whole_timestamps(reply), model.shape_for(shape))
    assert not report.has_errors(), report.generate_report()
