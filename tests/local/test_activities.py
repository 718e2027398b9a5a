import pytest
from local.swf_driver import decision, refused, schedule

CANCEL = decision("RequestCancelActivityTask", activityId="a")


def test_tasks_go_out_by_priority_then_age_and_only_on_their_list(swf):
    swf.decide(
        schedule("low", taskPriority="-1"),
        schedule("first"),
        schedule("elsewhere", taskList={"name": "other"}, taskPriority="99"),
        schedule("second"),
        schedule("high", taskPriority="10"),
    )
    assert swf.pending("Activity", "workers") == 4
    order = [swf.poll_activity().get("activityId") for _ in range(5)]
    assert order == ["high", "first", "second", "low", None]
    assert swf.pending("Activity", "workers") == 0


def test_control_stays_in_the_history_and_empty_strings_are_kept(swf):
    swf.decide(schedule(input="", control="note"))
    task = swf.poll_activity()
    assert task["input"] == "" and "control" not in task
    assert swf.all_of("ActivityTaskScheduled")[0]["control"] == "note"


@pytest.mark.parametrize(
    ("setting", "started", "timeout_type", "due"),
    [
        ("scheduleToStartTimeout", False, "SCHEDULE_TO_START", 10),
        ("scheduleToCloseTimeout", False, "SCHEDULE_TO_CLOSE", 10),
        ("scheduleToCloseTimeout", True, "SCHEDULE_TO_CLOSE", 10),
        ("startToCloseTimeout", True, "START_TO_CLOSE", 12),
        ("heartbeatTimeout", True, "HEARTBEAT", 15),
    ],
)
def test_each_timeout_counts_from_its_own_moment(swf, setting, started, timeout_type, due):
    swf.decide(schedule(**{setting: "10"}))
    swf.skip(2)
    task = swf.poll_activity() if started else None
    swf.skip(3)
    if task:
        swf.on_task("RecordActivityTaskHeartbeat", task, details="half")
    swf.skip(due - 5.5)
    assert swf.all_of("ActivityTaskTimedOut") == []
    swf.skip(0.5)
    progress = {"startedEventId": 6, "details": "half"} if started else {"startedEventId": 0}
    assert swf.all_of("ActivityTaskTimedOut") == [
        {"timeoutType": timeout_type, "scheduledEventId": 5, **progress}
    ]
    assert swf.last_types(1) == ["DecisionTaskScheduled"]
    assert swf.poll_activity()["taskToken"] == ""


def test_a_timeout_of_the_other_phase_does_not_apply(swf):
    swf.decide(
        schedule("started", scheduleToStartTimeout="1"),
        schedule("queued", heartbeatTimeout="1", startToCloseTimeout="1"),
    )
    swf.poll_activity()
    swf.skip(100)
    assert swf.describe()["openCounts"]["openActivityTasks"] == 2


@pytest.mark.parametrize(
    "operation",
    [
        "RecordActivityTaskHeartbeat",
        "RespondActivityTaskCompleted",
        "RespondActivityTaskFailed",
        "RespondActivityTaskCanceled",
    ],
)
def test_a_late_worker_is_refused_and_cannot_touch_the_retry(swf, operation):
    swf.decide(schedule(heartbeatTimeout="10"))
    late = swf.poll_activity()
    swf.now += 10
    with refused("UnknownResourceFault", "Unknown activity, scheduledEventId = 5"):
        swf.on_task(operation, late)
    swf.decide(schedule())
    assert swf.poll_activity()["activityId"] == "a"
    with refused("UnknownResourceFault"):
        swf.on_task(operation, late)


def test_cancelling_a_queued_task_closes_it_at_once(swf):
    swf.decide(schedule(), CANCEL)
    assert swf.last_types(3) == [
        "ActivityTaskCancelRequested",
        "ActivityTaskCanceled",
        "DecisionTaskScheduled",
    ]
    assert swf.poll_activity()["taskToken"] == ""


def test_cancel_and_close_can_share_a_batch(swf):
    swf.decide(schedule(), CANCEL, decision("CancelWorkflowExecution"))
    assert swf.last_types(2) == ["ActivityTaskCanceled", "WorkflowExecutionCanceled"]


def test_a_running_task_learns_of_a_cancel_from_its_heartbeat(swf):
    swf.decide(schedule())
    task = swf.poll_activity()
    assert swf.on_task("RecordActivityTaskHeartbeat", task) == {"cancelRequested": False}
    swf.signal()
    swf.decide(CANCEL)
    assert swf.last_types(1) == ["ActivityTaskCancelRequested"]
    assert swf.on_task("RecordActivityTaskHeartbeat", task) == {"cancelRequested": True}
    swf.on_task("RespondActivityTaskCanceled", task, details="stopped")
    assert swf.all_of("ActivityTaskCanceled") == [
        {
            "details": "stopped",
            "scheduledEventId": 5,
            "startedEventId": 6,
            "latestCancelRequestedEventId": 11,
        }
    ]


def test_a_worker_may_cancel_unasked(swf):
    swf.decide(schedule())
    swf.on_task("RespondActivityTaskCanceled", swf.poll_activity())
    assert swf.last_types(2) == ["ActivityTaskCanceled", "DecisionTaskScheduled"]


def test_a_token_of_another_kind_is_invalid(swf):
    for task in (swf.poll_decision(), {"taskToken": "nonsense"}):
        with refused("ValidationException", "Invalid token"):
            swf.on_task("RespondActivityTaskCompleted", task)
