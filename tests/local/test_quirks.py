import pytest
from local.swf_driver import EngineDriver

from luigi_swf.local.engine import Engine
from luigi_swf.local.faults import Fault
from luigi_swf.local.quirks import Quirks

RUN = {"domain": "d", "workflowId": "w"}
TYPE = {"name": "t", "version": "1"}
LIST = {"domain": "d", "taskList": {"name": "l"}}


@pytest.fixture
def swf(store):
    swf = EngineDriver()
    swf.engine = Engine(store, lambda: swf.now, quirks=Quirks.like_aws(seed=1))
    swf.call("RegisterDomain", name="d", workflowExecutionRetentionPeriodInDays="1")
    for kind in ("Workflow", "Activity"):
        swf.call(f"Register{kind}Type", domain="d", **TYPE)
    with pytest.raises(Fault, match="Unknown type"):
        start(swf)
    swf.skip(1)
    swf.execution = {"workflowId": "w", "runId": start(swf)["runId"]}
    return swf


def start(swf):
    timeouts = {"executionStartToCloseTimeout": "99", "taskStartToCloseTimeout": "9"}
    given = {**RUN, **LIST, **timeouts, "workflowType": TYPE, "childPolicy": "ABANDON"}
    return swf.call("StartWorkflowExecution", **given)


def views(swf):
    """Return all that many reads say."""
    seen = set()
    for _ in range(40):
        for status in ("Open", "Closed"):
            every = {"domain": "d", "startTimeFilter": {"oldestDate": 0}}
            seen.add((status, swf.call(f"Count{status}WorkflowExecutions", **every)["count"]))
        run = {"domain": "d", "execution": swf.execution}
        try:
            seen.add(
                swf.call("DescribeWorkflowExecution", **run)["executionInfo"]["executionStatus"]
            )
            seen.add(swf.call("GetWorkflowExecutionHistory", **run)["events"][-1]["eventId"])
        except Fault as fault:
            seen.add(fault.code)
    return seen


def test_reads_lag_by_up_to_a_second(swf):
    fresh = {("Open", 1), ("Closed", 0), "OPEN", 2}
    swf.skip(0.5)
    assert views(swf) == fresh | {("Open", 0), "UnknownResourceFault"}
    swf.skip(0.5)
    assert views(swf) == fresh
    swf.call("TerminateWorkflowExecution", **RUN)
    closed = {("Open", 0), ("Closed", 1), "CLOSED", 3}
    swf.skip(0.5)
    assert views(swf) == fresh | closed
    swf.skip(0.5)
    assert views(swf) == closed


def test_order_is_best_effort_and_a_cancel_needs_a_request(swf):
    kinds = ("scheduleToStart", "scheduleToClose", "startToClose", "heartbeat")
    given = {
        "activityType": TYPE,
        "taskList": LIST["taskList"],
        **{f"{k}Timeout": "NONE" for k in kinds},
    }
    decisions = [
        {
            "decisionType": "ScheduleActivityTask",
            "scheduleActivityTaskDecisionAttributes": {**given, "activityId": str(n)},
        }
        for n in range(40)
    ]
    token = swf.call("PollForDecisionTask", **LIST)["taskToken"]
    swf.call("RespondDecisionTaskCompleted", taskToken=token, decisions=decisions)
    tasks = [swf.call("PollForActivityTask", **LIST) for _ in decisions]
    order = [int(each["activityId"]) for each in tasks]
    assert order != sorted(order) == list(range(40))
    with pytest.raises(Fault, match="nobody has requested"):
        swf.call("RespondActivityTaskCanceled", taskToken=tasks[0]["taskToken"])
