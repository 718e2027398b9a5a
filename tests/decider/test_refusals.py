"""A refused decision meets a timer or a clear failure, never a loop."""

import math
from itertools import pairwise

import pytest
from swfsim.pipeline import task
from swfsim.reading import mail, order, reason
from swfsim.service import DOMAIN, client_error
from swfsim.shapes import chain, fan_out
from swfsim.world import World

from luigi_swf._protocol import names
from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.limits import Limits
from luigi_swf._swf import registration
from luigi_swf.local import decisions as engine_decisions
from luigi_swf.local.wire import pick

FORBIDDEN = "OPERATION_NOT_PERMITTED"
SHORT = Limits(history_events=600)
DAY = 86_400
JOIN_TIMER = "wake~3"


@pytest.fixture
def refuse(monkeypatch):
    """Make the engine reject a type of decision so many times, once the broker has answered."""

    def install(kind, cause, times=math.inf):
        real = engine_decisions._ACTIONS[kind]

        def act(batch, attributes):
            nonlocal times
            if batch.run.workflow_id == names.BROKER or attributes.get("timerId") == JOIN_TIMER:
                return real(batch, attributes)
            times -= 1
            if times < 0:
                return real(batch, attributes)
            subject = pick(attributes, "activityType", "activityId", "timerId", "markerName")
            batch.record(f"{kind}Failed", {**subject, "cause": cause})
            batch.wakes_decider = True

        monkeypatch.setitem(engine_decisions._ACTIONS, kind, act)

    return install


def troubled(tasks, **settings):
    return World(tasks, may_be_fatal=True, audit_rate=0.1, most_events=5_000, **settings)


def gaps(world, kind):
    return [round(b.time - a.time) for a, b in pairwise(world.events(f"{kind}Failed"))]


@pytest.mark.parametrize(
    "cause", ["ACTIVITY_CREATION_RATE_EXCEEDED", "OPEN_ACTIVITIES_LIMIT_EXCEEDED"]
)
def test_a_schedule_refusal_that_passes_is_waited_out(refuse, cause):
    refuse("ScheduleActivityTask", cause, times=9)
    world = troubled([task("a")]).run()
    assert world.status == "Completed"
    assert gaps(world, "ScheduleActivityTask") == [1, 2, 4, 8, 16, 32, 60, 60]


@pytest.mark.parametrize(
    "cause",
    [
        "ACTIVITY_TYPE_DOES_NOT_EXIST",
        "ACTIVITY_TYPE_DEPRECATED",
        "ACTIVITY_ID_ALREADY_IN_USE",
        "DEFAULT_TASK_LIST_UNDEFINED",
        "DEFAULT_SCHEDULE_TO_CLOSE_TIMEOUT_UNDEFINED",
        "DEFAULT_SCHEDULE_TO_START_TIMEOUT_UNDEFINED",
        "DEFAULT_START_TO_CLOSE_TIMEOUT_UNDEFINED",
        "DEFAULT_HEARTBEAT_TIMEOUT_UNDEFINED",
        FORBIDDEN,
    ],
)
def test_a_schedule_refusal_that_needs_a_fix_fails_clearly(refuse, cause):
    refuse("ScheduleActivityTask", cause)
    world = troubled([task("a")]).run()
    assert f"activity type luigi-swf.plan: {cause}" in reason(world)
    assert gaps(world, "ScheduleActivityTask") == [1, 2, 4, 8, 16]


def test_a_type_that_was_deleted_is_registered_again():
    world = World(chain(2, seconds=10)).run(5)
    named = {"domain": DOMAIN, "activityType": {"name": "Job", "version": "1"}}
    world.swf.deprecate_activity_type(**named)
    world.swf.delete_activity_type(**named)
    assert world.run().status == "Completed"
    assert world.event_counts["ScheduleActivityTaskFailed"] == 1


def test_a_deprecated_type_fails_the_workflow_once_running_tasks_have_ended():
    tasks = [task("root", "slow", "old"), task("slow", seconds=500), task("old", family="Old")]
    world = troubled(tasks)
    registration.register_activity_type(world.swf, DOMAIN, "Old", "1")
    world.swf.deprecate_activity_type(domain=DOMAIN, activityType={"name": "Old", "version": "1"})
    assert "Old: ACTIVITY_TYPE_DEPRECATED" in reason(world.run())
    assert world.pipeline.outputs == {"slow"}


def test_a_decider_that_may_not_register_uses_the_types_that_exist(monkeypatch):
    world = World([task("a")])
    for name in (names.PLAN_TYPE, "Job"):
        registration.register_activity_type(world.swf, DOMAIN, name, "1")

    def denied(*arguments):
        raise client_error("RegisterActivityType", "AccessDeniedException")

    monkeypatch.setattr(registration, "register_activity_type", denied)
    assert world.run().status == "Completed"


def test_a_refused_notification_does_not_change_the_outcome(refuse):
    world = troubled([task("a", seconds=10)], settings=Settings(notify=["success"])).run(5)
    refuse("ScheduleActivityTask", FORBIDDEN)
    assert world.run().status == "Completed"
    assert "1 given up" in world.state().notes.latest[-1]


@pytest.mark.parametrize("cause", ["TIMER_CREATION_RATE_EXCEEDED", "OPEN_TIMERS_LIMIT_EXCEEDED"])
def test_a_refused_timer_is_met_with_slow_answers(refuse, cause):
    refuse("StartTimer", cause, times=5)
    world = troubled([task("a", retries=1, retry_delay=100, script=["fail"])]).run()
    assert (world.status, gaps(world, "StartTimer")) == ("Completed", [1, 2, 3, 4])


def test_a_timer_refusal_does_not_slow_the_answers_that_follow(refuse):
    refuse("StartTimer", "TIMER_CREATION_RATE_EXCEEDED")
    *rest, last = chain(50, seconds=0.1)
    world = troubled([*rest, task(last.id, retries=1, retry_delay=1, script=["fail"])]).run()
    assert (world.status, world.elapsed < 15) == ("Completed", True)


@pytest.mark.parametrize("cause", [FORBIDDEN, "TIMER_ID_ALREADY_IN_USE"])
@pytest.mark.parametrize("needs_timer", ["fail", "lose"])
def test_a_forbidden_timer_fails_clearly_and_still_tells_people(refuse, cause, needs_timer):
    refuse("StartTimer", cause)
    tasks = [task("a", retries=1, retry_delay=100, script=[needs_timer])]
    world = troubled(tasks, settings=Settings(notify=["failure"])).run()
    assert f"to start a timer: {cause}" in reason(world)
    assert (world.event_counts["StartTimerFailed"], mail(world)) == (1, [("failure", "a")])


def test_throttling_without_timers_does_not_loop(refuse):
    refuse("StartTimer", FORBIDDEN)
    refuse("ScheduleActivityTask", "ACTIVITY_CREATION_RATE_EXCEEDED")
    world = troubled([task("a")], settings=Settings(notify=["failure"])).run()
    assert "IAM policy" in reason(world)
    assert world.event_counts["ScheduleActivityTaskFailed"] == 7


def test_a_timer_that_cannot_be_cancelled_does_no_harm(refuse):
    refuse("CancelTimer", FORBIDDEN)
    long = task("long", retries=1, retry_delay=900, script=["fail"])
    short = task("short", retries=1, retry_delay=10, script=["fail"], seconds=5)
    world = World([task("root", "long", "short"), long, short]).run()
    assert order(world) == ["long", "short", "short", "long", "root"]
    assert world.event_counts["CancelTimerFailed"] == 1


def test_a_cancel_that_may_not_interrupt_waits_for_the_task(refuse):
    refuse("RequestCancelActivityTask", FORBIDDEN)
    world = World(chain(2, seconds=500)).run(5)
    world.cancel()
    assert (world.run().status, order(world)) == ("Canceled", ["link1"])
    assert world.event_counts["RequestCancelActivityTaskFailed"] == 1


def test_bad_signals_harm_nothing_even_if_markers_are_forbidden(refuse):
    refuse("RecordMarker", FORBIDDEN)
    world = World([task("a", seconds=100)])
    for _ in range(10):
        world.run(5).signal("nonsense")
    assert (world.run().status, world.event_counts["RecordMarkerFailed"]) == ("Completed", 10)


@pytest.mark.parametrize("kind", ["RecordMarker", "StartTimer"])
def test_a_checkpoint_that_may_not_be_copied_fails_clearly(refuse, kind):
    limits = Limits(history_events=600, request_bytes=70_000)
    world = troubled(chain(90, bulk=1_000), limits=limits)
    world.deciders.before_closing = lambda: refuse(kind, FORBIDDEN)
    assert FORBIDDEN in reason(world.run())
    assert (len(world.runs), world.event_counts[f"{kind}Failed"] <= 6) == (2, True)


def test_a_throttled_rollover_is_waited_out(refuse):
    kind = "ContinueAsNewWorkflowExecution"
    refuse(kind, "CONTINUE_AS_NEW_WORKFLOW_EXECUTION_RATE_EXCEEDED", times=8)
    world = World(chain(90), limits=SHORT).run()
    assert (world.status, gaps(world, kind)) == ("Completed", [1, 2, 4, 8, 16, 32, 60])


@pytest.mark.parametrize(
    "cause",
    [
        "WORKFLOW_TYPE_DOES_NOT_EXIST",
        "WORKFLOW_TYPE_DEPRECATED",
        "DEFAULT_EXECUTION_START_TO_CLOSE_TIMEOUT_UNDEFINED",
        "DEFAULT_TASK_START_TO_CLOSE_TIMEOUT_UNDEFINED",
        "DEFAULT_TASK_LIST_UNDEFINED",
        "DEFAULT_CHILD_POLICY_UNDEFINED",
        FORBIDDEN,
    ],
)
def test_a_rollover_that_needs_a_fix_fails_clearly_and_still_tells_people(refuse, cause):
    refuse("ContinueAsNewWorkflowExecution", cause)
    world = troubled(fan_out(150), limits=SHORT, settings=Settings(notify=["failure"])).run()
    assert f"as a new run: {cause}" in reason(world)
    assert mail(world) == [("failure", "root")]


@pytest.mark.parametrize(
    ("kind", "status"), [("Complete", "Completed"), ("Fail", "Failed"), ("Cancel", "Canceled")]
)
def test_a_forbidden_close_keeps_its_outcome_until_the_policy_is_fixed(
    refuse, caplog, kind, status
):
    refuse(f"{kind}WorkflowExecution", FORBIDDEN, times=100)
    world = World([task("a", script=["fail"] * (kind == "Fail"))], limits=SHORT)
    if kind == "Cancel":
        world.cancel()
    assert world.run().status == status
    assert gaps(world, f"{kind}WorkflowExecution")[8:12] == [256, 512, 600, 600]
    assert "IAM policy" in world.state().notes.latest[0]
    assert "refuses to close it" in caplog.text


def test_a_decider_that_may_neither_close_nor_wait_tries_again_when_woken(refuse):
    refuse("StartTimer", FORBIDDEN)
    refuse("CompleteWorkflowExecution", FORBIDDEN, times=6)
    world = World([task("a")]).run(DAY)
    assert (world.status, world.event_counts["CompleteWorkflowExecutionFailed"]) == ("Open", 6)
    world.signal("wake")
    assert world.run().status == "Completed"


def test_a_retry_that_races_the_close_is_not_lost():
    world = World([task("a", script=["fail"])]).run(1)
    world.deciders.before_answer = lambda: world.signal("retry", "a")
    assert (world.run().status, order(world)) == ("Completed", ["a", "a"])
    (refusal,) = world.events("FailWorkflowExecutionFailed")
    assert refusal.attributes["cause"] == "UNHANDLED_DECISION"
    assert not world.events("TimerFired")
