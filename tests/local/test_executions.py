import pytest
from local.swf_driver import (
    DAY,
    EVER,
    WORKFLOW_TYPE,
    EngineDriver,
    attributes_of,
    decision,
    ids_of,
    markers,
    refused,
    schedule,
    timer,
)


def listed(swf, status, **request):
    pages = swf.pages(f"List{status}WorkflowExecutions", domain="d", maximumPageSize=2, **request)
    infos = [info for page in pages for info in page["executionInfos"]]
    request.pop("reverseOrder", None)
    assert swf.in_domain(f"Count{status}WorkflowExecutions", **request)["count"] == len(infos)
    return "".join(info["execution"]["workflowId"] for info in infos)


def test_a_workflow_id_is_taken_only_while_its_run_is_open(swf):
    first = swf.execution
    with refused("WorkflowExecutionAlreadyStartedFault"):
        swf.start()
    swf.terminate(reason="enough", childPolicy="ABANDON")
    assert swf.all_of("WorkflowExecutionTerminated") == [
        {"reason": "enough", "childPolicy": "ABANDON", "cause": "OPERATOR_INITIATED"}
    ]
    with refused("UnknownResourceFault"):
        swf.terminate()
    assert swf.start() != first


def test_a_start_needs_a_live_type_and_every_setting(swf):
    bare = {"name": "bare", "version": "1"}
    with refused("UnknownResourceFault", "bare"):
        swf.start("x", workflowType=bare)
    swf.in_domain("RegisterWorkflowType", **bare)
    with refused("DefaultUndefinedFault", "TASK_LIST"):
        swf.start("x", workflowType=bare)
    swf.in_domain("DeprecateWorkflowType", workflowType=WORKFLOW_TYPE)
    with refused("TypeDeprecatedFault"):
        swf.start("x")


def test_a_run_times_out_without_a_last_decision(swf):
    swf.skip(3600)
    assert swf.last_types(1) == ["WorkflowExecutionTimedOut"]
    assert swf.poll_decision()["taskToken"] == ""


def test_describe_reports_open_work_a_cancel_request_and_the_latest_context(swf):
    swf.decide(schedule("a"), schedule("b"), timer(), executionContext="busy")
    swf.in_domain("RequestCancelWorkflowExecution", workflowId="w")
    swf.decide()
    swf.signal()
    detail = swf.describe()
    assert detail["executionInfo"]["cancelRequested"] is True
    assert detail["latestExecutionContext"] == "busy"
    assert detail["openCounts"] == {
        "openActivityTasks": 2,
        "openDecisionTasks": 1,
        "openTimers": 1,
        "openChildWorkflowExecutions": 0,
        "openLambdaFunctions": 0,
    }


@pytest.mark.parametrize("closed", [False, True])
def test_history_pages_both_ways(store, closed):
    swf = EngineDriver(store).register()
    swf.start()
    swf.decide(*markers(1200), decision("CompleteWorkflowExecution") if closed else timer())
    first_page = swf.in_domain("GetWorkflowExecutionHistory", execution=swf.execution)
    assert len(first_page["events"]) == 1000
    for size in (0, 241, 500):
        assert ids_of(swf.history(maximumPageSize=size)) == list(range(1, 1206))
        assert ids_of(swf.history(maximumPageSize=size, reverseOrder=True)) == list(
            range(1205, 0, -1)
        )
    with refused("UnknownResourceFault"):
        swf.history({**swf.execution, "workflowId": "other"})


@pytest.mark.parametrize("status", ["Open", "Closed"])
def test_listing_filters_orders_and_pages(store, status):
    swf = EngineDriver(store).register()
    began = swf.now
    for name in "abcde":
        swf.start(name, tagList=["vowel"] if name in "ae" else [])
        swf.skip(1 if name in "ad" else 0)
    if status == "Closed":
        for name in "abcde":
            swf.terminate(name)

    def names(**request):
        return listed(swf, status, **{"startTimeFilter": EVER, **request})

    assert names() == "edcba"
    assert names(reverseOrder=True) == "abcde"
    assert names(startTimeFilter={"oldestDate": began + 1, "latestDate": began + 1}) == "dcb"
    assert names(tagFilter={"tag": "vowel"}) == "ea"
    assert names(executionFilter={"workflowId": "c"}) == "c"
    assert names(typeFilter={"name": "flow"}) == "edcba"
    assert names(typeFilter={"name": "flow", "version": "2"}) == ""
    assert listed(swf, "Open" if status == "Closed" else "Closed", startTimeFilter=EVER) == ""
    with refused("ValidationException", "only one of"):
        names(tagFilter={"tag": "vowel"}, executionFilter={"workflowId": "c"})


def test_closed_runs_are_listed_by_close_time_and_status(store):
    swf = EngineDriver(store).register()
    swf.start("a")
    swf.start("b")
    swf.terminate("b")
    swf.skip(3600)
    assert listed(swf, "Closed", closeTimeFilter=EVER) == "ab"
    timed_out = {"status": "TIMED_OUT"}
    assert listed(swf, "Closed", closeTimeFilter=EVER, closeStatusFilter=timed_out) == "a"
    with refused("ValidationException", "exactly one of"):
        listed(swf, "Closed")


@pytest.mark.parametrize(("retention", "days"), [("2", 2), ("0", 0), ("NONE", 0)])
def test_a_closed_run_is_erased_after_the_retention(store, retention, days):
    swf = EngineDriver(store).register(retention)
    swf.start()
    swf.terminate()
    if days:
        swf.skip(days * DAY - 1)
        assert len(swf.history()) == 3
        swf.skip(1)
    with refused("UnknownResourceFault"):
        swf.history()
    assert listed(swf, "Closed", startTimeFilter=EVER) == ""


@pytest.mark.parametrize("limit", range(3, 14))
def test_a_full_history_terminates_the_run_whichever_event_fills_it(limit):
    swf = EngineDriver(history_events=limit).register()
    swf.start()
    if (task := swf.poll_decision())["taskToken"]:
        swf.respond(task, schedule("a"), schedule("b"), timer())
    if (task := swf.poll_activity())["taskToken"]:
        swf.on_task("RespondActivityTaskCompleted", task)
    swf.skip(10)
    swf.poll_decision()
    swf.poll_activity()
    history = swf.history()
    assert len(history) == limit
    assert attributes_of(history[-1])["cause"] == "EVENT_LIMIT_EXCEEDED"
    assert swf.engine.next_deadline() is None
