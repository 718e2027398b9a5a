import pytest
from local.swf_driver import (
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

CLOSERS = [f"{verb}WorkflowExecution" for verb in ("Complete", "Fail", "Cancel", "ContinueAsNew")]


def test_triggers_share_one_task_that_waits_for_the_started_one(swf):
    first = swf.poll_decision()
    swf.signal()
    swf.signal()
    assert swf.poll_decision()["taskToken"] == ""
    assert len(swf.all_of("DecisionTaskScheduled")) == 2
    swf.respond(first)
    assert swf.pending("Decision", "deciders") == 1
    assert swf.poll_decision()["previousStartedEventId"] == first["startedEventId"]


def test_scheduling_starting_markers_and_timers_do_not_wake_the_decider(swf):
    swf.decide(schedule(), timer(), *markers(1), decision("CancelTimer", timerId="t"))
    swf.on_task("RecordActivityTaskHeartbeat", swf.poll_activity())
    assert swf.poll_decision()["taskToken"] == ""


@pytest.mark.parametrize("closer", CLOSERS)
def test_a_close_over_unseen_events_is_rejected(swf, closer):
    task = swf.poll_decision()
    swf.signal()
    swf.respond(task, decision(closer))
    assert swf.all_of(f"{closer}Failed") == [
        {"cause": "UNHANDLED_DECISION", "decisionTaskCompletedEventId": 6}
    ]
    swf.decide({"decisionType": closer})
    assert swf.describe()["executionInfo"]["executionStatus"] == "CLOSED"


def test_a_close_drops_open_work_without_events(swf):
    swf.decide(schedule("running"), schedule("queued"), timer())
    running = swf.poll_activity()
    swf.signal()
    swf.decide(decision("FailWorkflowExecution", reason="why"))
    assert swf.last_types(2) == ["DecisionTaskCompleted", "WorkflowExecutionFailed"]
    assert swf.poll_activity()["taskToken"] == ""
    assert swf.engine.next_deadline() is None
    with refused("UnknownResourceFault"):
        swf.on_task("RespondActivityTaskCompleted", running)


@pytest.mark.parametrize(
    ("decisions", "code", "message"),
    [
        ([decision("CompleteWorkflowExecution"), timer()], "ValidationException", "last"),
        ([{"decisionType": "StartTimer"}], "ValidationException", "startTimerDecisionAttributes"),
        ([{**timer(), "decisionType": "RecordMarker"}], "ValidationException", "does not belong"),
        ([{"decisionType": "Dance"}], "ValidationException", "Dance"),
        (
            [timer(), schedule(input="x" * 32_769)],
            "ValidationException",
            "decisions[1].scheduleActivityTaskDecisionAttributes.input has 32769 characters",
        ),
        (
            [schedule(str(index), input="x" * 32_000) for index in range(32)],
            "ValidationException",
            "the limit is 1000000",
        ),
        (
            [decision("ScheduleLambdaFunction", id="c", name="c")],
            "UnsupportedOperationException",
            "ScheduleLambdaFunction",
        ),
    ],
)
def test_a_malformed_batch_is_refused_whole_and_the_token_stays_usable(
    swf, decisions, code, message
):
    task = swf.poll_decision()
    with refused(code, message):
        swf.respond(task, *decisions)
    swf.respond(task)
    assert swf.last_types(2) == ["DecisionTaskStarted", "DecisionTaskCompleted"]


@pytest.mark.parametrize(
    ("decisions", "cause"),
    [
        ([schedule(activityType={"name": "x", "version": "1"})], "ACTIVITY_TYPE_DOES_NOT_EXIST"),
        ([schedule(activityType={"name": "old", "version": "1"})], "ACTIVITY_TYPE_DEPRECATED"),
        ([schedule(activityType={"name": "bare", "version": "1"})], "DEFAULT_TASK_LIST_UNDEFINED"),
        ([schedule(), schedule()], "ACTIVITY_ID_ALREADY_IN_USE"),
        ([schedule("a"), schedule("b"), schedule("c")], "OPEN_ACTIVITIES_LIMIT_EXCEEDED"),
        ([decision("RequestCancelActivityTask", activityId="a")], "ACTIVITY_ID_UNKNOWN"),
        ([timer(), timer()], "TIMER_ID_ALREADY_IN_USE"),
        ([timer("a"), timer("b"), timer("c")], "OPEN_TIMERS_LIMIT_EXCEEDED"),
        ([decision("CancelTimer", timerId="t")], "TIMER_ID_UNKNOWN"),
        (
            [decision("ContinueAsNewWorkflowExecution", workflowTypeVersion="2")],
            "WORKFLOW_TYPE_DOES_NOT_EXIST",
        ),
    ],
)
def test_a_rejected_decision_becomes_an_event_and_wakes_the_decider(decisions, cause):
    swf = EngineDriver(open_activities=2, open_timers=2).register()
    swf.in_domain("RegisterActivityType", name="bare", version="1")
    swf.in_domain("RegisterActivityType", name="old", version="1")
    swf.in_domain("DeprecateActivityType", activityType={"name": "old", "version": "1"})
    swf.start()
    swf.decide(*decisions)
    assert swf.last_types(2) == [decisions[-1]["decisionType"] + "Failed", "DecisionTaskScheduled"]
    assert attributes_of(swf.history()[-2])["cause"] == cause


def test_continue_as_new_takes_the_types_defaults_and_not_the_old_runs():
    swf = EngineDriver().register()
    old = swf.start(taskStartToCloseTimeout="7", tagList=["old"], taskPriority="3")
    swf.decide(decision("ContinueAsNewWorkflowExecution", input="state", tagList=["new"]))
    task = swf.poll_decision()
    (continued,) = swf.all_of("WorkflowExecutionContinuedAsNew")
    assert task["workflowExecution"] == {"workflowId": "w", "runId": continued["newExecutionRunId"]}
    assert attributes_of(task["events"][0]) == {
        "input": "state",
        "tagList": ["new"],
        "workflowType": WORKFLOW_TYPE,
        "taskList": {"name": "deciders"},
        "childPolicy": "TERMINATE",
        "taskStartToCloseTimeout": "300",
        "executionStartToCloseTimeout": "3600",
        "continuedExecutionRunId": old["runId"],
        "parentInitiatedEventId": 0,
    }
    assert swf.describe(old)["executionInfo"]["closeStatus"] == "CONTINUED_AS_NEW"
    with refused("UnknownResourceFault"):
        swf.signal(runId=old["runId"])
    swf.signal()
    assert swf.history(task["workflowExecution"])[3]["eventType"] == "WorkflowExecutionSignaled"


def test_a_timed_out_task_is_replaced_and_does_not_count_as_seen(swf):
    late = swf.poll_decision()
    swf.skip(300)
    assert swf.last_types(2) == ["DecisionTaskTimedOut", "DecisionTaskScheduled"]
    assert swf.poll_decision()["previousStartedEventId"] == 0
    with refused("UnknownResourceFault", "scheduledEventId = 2"):
        swf.respond(late)


@pytest.mark.parametrize("reverse", [False, True])
def test_pages_run_from_the_previous_start_to_this_one_and_claim_no_task(swf, reverse):
    swf.decide(*markers(4))
    swf.signal()
    swf.start("other")
    options = {"maximumPageSize": 4, "reverseOrder": reverse, "startAtPreviousStartedEvent": True}
    pages = [swf.poll_decision(**options)]
    swf.signal()
    while token := pages[-1].get("nextPageToken"):
        pages.append(swf.poll_decision(**options, nextPageToken=token))
    ids = [event_id for page in pages for event_id in ids_of(page["events"])]
    assert ids == sorted(range(3, 12), reverse=reverse)
    assert [page["taskToken"] for page in pages] == [pages[0]["taskToken"]] * 3
    assert swf.pending("Decision", "deciders") == 1


def test_a_polls_page_token_fits_nothing_else_and_lasts_a_day(swf):
    token = swf.poll_decision(maximumPageSize=1)["nextPageToken"]
    with refused("ValidationException", "Invalid token"):
        swf.in_domain("GetWorkflowExecutionHistory", execution=swf.execution, nextPageToken=token)
    with refused("ValidationException", "Invalid token"):
        swf.poll_decision(nextPageToken="é")
    swf.skip(3600)
    assert ids_of(swf.poll_decision(nextPageToken=token)["events"]) == [2, 3]
    swf.skip(23 * 3600 + 1)
    with refused("ValidationException", "expired"):
        swf.poll_decision(nextPageToken=token)


def test_runs_with_a_higher_priority_are_decided_first(swf):
    swf.start("urgent", taskPriority="1")
    assert swf.poll_decision()["workflowExecution"]["workflowId"] == "urgent"


def test_a_redirect_with_a_timeout_ends_at_the_first_timeout(swf):
    swf.decide(taskList={"name": "mine"}, taskListScheduleToStartTimeout="5")
    swf.signal()
    assert swf.pending("Decision", "mine") == 1
    swf.skip(5)
    assert swf.all_of("DecisionTaskTimedOut") == [
        {"timeoutType": "SCHEDULE_TO_START", "scheduledEventId": 6, "startedEventId": 0}
    ]
    assert (swf.pending("Decision", "mine"), swf.pending("Decision", "deciders")) == (0, 1)


def test_a_redirect_without_a_timeout_is_permanent(swf):
    swf.decide(taskList={"name": "mine"})
    swf.signal()
    swf.poll_decision("mine")
    swf.skip(300)
    assert swf.pending("Decision", "mine") == 1


def test_timers_fire_in_order_and_next_timer_ignores_timeouts(swf):
    assert (swf.engine.next_timer(), swf.engine.next_deadline()) == (None, swf.now + 3600)
    swf.decide(timer("late", 20), timer("soon", 10), schedule(scheduleToStartTimeout="5"))
    assert (swf.engine.next_timer(), swf.engine.next_deadline()) == (swf.now + 10, swf.now + 5)
    swf.skip(20)
    assert [fired["timerId"] for fired in swf.all_of("TimerFired")] == ["soon", "late"]
