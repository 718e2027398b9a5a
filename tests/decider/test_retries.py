import math

import pytest
from swfsim.pipeline import task
from swfsim.reading import jobs, order, reason, scheduled_at, waits
from swfsim.shapes import fan_out
from swfsim.workers import KILL_LAG
from swfsim.world import World

from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.plan import MUTEX, Options

DAY = 86_400
LOCK = ((MUTEX + "lock", 1),)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ({}, [0, 0, 0, 0, 0]),
        ({"retry_delay": 7}, [7, 7, 7, 7, 7]),
        ({"retry_delay": 10, "retry_backoff": 3, "retry_max_delay": 200}, [10, 30, 90, 200, 200]),
        ({"retry_delay": 1000, "retry_backoff": 2}, [1000, 2000, 3600, 3600, 3600]),
        ({"retry_delay": 0.4, "retry_backoff": 2}, [1, 1, 2, 4, 7]),  # timers take whole seconds
    ],
)
def test_waits_between_attempts(policy, expected):
    world = World([task("a", retries=5, script=["fail"] * 5, **policy)]).run()
    assert world.status == "Completed"
    assert waits(world, "a") == expected
    assert [job.attempt for _, job in jobs(world)] == [1, 2, 3, 4, 5, 6]


def test_endless_retries_back_off_to_the_cap():
    flaky = task("a", retries=None, retry_delay=1, retry_backoff=2, script=["fail"] * 15)
    world = World([flaky]).run()
    assert waits(world, "a") == [2**n for n in range(12)] + [3600] * 3


def test_a_delay_beyond_any_float_is_the_cap():
    options = Options("Job", retries=None, retry_delay=1, retry_backoff=2)
    assert options.delay_after(5000) == 3600


def test_a_wait_of_weeks_survives_restarts_and_holds_no_mutex():
    policy = {"retries": 1, "retry_delay": 21 * DAY, "retry_max_delay": 21 * DAY}
    flaky = task("a", script=["fail"], holds=LOCK, priority=1, **policy)
    world = World([task("root", "a", "b"), flaky, task("b", holds=LOCK)])
    for _ in range(3):
        world.run(6 * DAY).deciders.restart()
        world.signal("hello")
    assert order(world) == ["a", "b"]
    assert world.run().status == "Completed"
    assert waits(world, "a") == [21 * DAY]


def test_a_spent_budget_fails_the_workflow_after_the_other_branches():
    tasks = [task("root", "a", "b"), task("a", retries=2, script=["fail"] * 9)]
    world = World([*tasks, task("b", "c"), task("c", seconds=500)]).run()
    assert order(world) == ["a", "c", "a", "a", "b"]
    assert reason(world) == "Task(s) failed: a"
    assert world.end.attributes["details"] == "a: ValueError: boom"


def test_a_final_failure_ignores_the_budget():
    world = World([task("a", retries=None, script=["final"])]).run()
    assert (order(world), world.status) == (["a"], "Failed")


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"start_to_close": 30, "script": ["hang"] * 9}, "swf_start_to_close_timeout (30 s)"),
        ({"heartbeat": 30, "script": ["mute"] * 9}, "swf_heartbeat_timeout (30 s)"),
    ],
)
def test_a_timeout_spends_a_retry_once_the_worker_has_killed_the_task(settings, named):
    world = World([task("a", retries=1, **settings)]).run()
    first, second = scheduled_at(world, "a")
    assert 30 <= second - first <= 30 + KILL_LAG + 0.1
    assert named in world.end.attributes["details"]


@pytest.mark.parametrize("limit", [{"start_to_close": 30}, {"heartbeat": 30}])
def test_a_lost_worker_or_poll_costs_a_task_with_a_timeout_no_retry(limit):
    world = World([task("a", script=["lose"], **limit)]).run(0.05)
    world.faults._rates["vanished-poll"] = 1
    world.run(1).faults._rates.clear()
    root = world.run().state().graph.root
    assert (world.status, root.tries.failures, root.tries.losses) == ("Completed", 0, 2)


@pytest.mark.parametrize("limit", [{}, {"heartbeat": 120}])
def test_kills_for_want_of_swf_are_free_and_bring_patience(limit):
    world = World([task("a", script=["cut-off"] * 8, **limit)]).run()
    scheduled = world.events("ActivityTaskScheduled")[1:]
    timeouts = [int(event.attributes["heartbeatTimeout"]) for event in scheduled]
    assert (world.status, world.state().graph.root.tries.failures) == ("Completed", 0)
    assert timeouts == sorted(timeouts) and (timeouts[0], timeouts[-1]) == (120, 32 * 120)


@pytest.mark.parametrize(
    ("losses", "retries", "status"), [(3, 0, "Completed"), (4, 0, "Failed"), (4, 1, "Completed")]
)
def test_three_lost_workers_are_free(losses, retries, status):
    lost = task("a", retries=retries, script=["lose"] * losses)
    world = World([lost], settings=Settings(lost_timeout=40)).run()
    times = scheduled_at(world, "a")
    assert (world.status, len(times)) == (status, 4 + retries)
    assert times[1] - times[0] == pytest.approx(43)


def test_a_plan_that_keeps_getting_lost_is_left_to_the_task():
    world = World([task("a")], fault_rates={"lost-worker": 1}).run()
    assert len(jobs(world, JobKind.PLAN)) == 4
    assert [job.unplanned for _, job in jobs(world)] == [True] * 4
    assert "was lost" in world.end.attributes["details"]


def unserved_after_planning(**settings):
    world = World([task("a", **settings)]).run(0.05)
    world.workers.absent_until["default"] = math.inf
    return world


def test_a_queued_task_waits_without_growing_the_history():
    world = unserved_after_planning().run(10)
    events = world.event_counts.total()
    assert world.run(300 * DAY).event_counts.total() == events
    world.workers.absent_until.clear()
    assert (world.run().status, order(world)) == ("Completed", ["a"])


def test_a_schedule_to_start_timeout_queues_it_again_for_free():
    world = unserved_after_planning(schedule_to_start=60).run(400)
    world.workers.absent_until.clear()
    assert world.run().status == "Completed"
    assert [job.attempt for _, job in jobs(world)] == [1] * 7
    ids = [event.attributes["activityId"] for event in world.events("ActivityTaskScheduled")]
    assert ids[1:4] == ["a", "a~2", "a~3"]


def test_a_job_that_is_handed_back_costs_no_attempt():
    world = World([task("a")], fault_rates={"hand-back": 0.9}).run()
    root = world.state().graph.root
    assert world.faults.injected["hand-back"] > 4
    assert (world.status, root.tries.attempts, root.tries.failures, root.tries.losses) == (
        "Completed",
        1,
        0,
        0,
    )
    assert world.state().notes.latest == ["The worker  left its work to another: it cannot"]


@pytest.mark.parametrize("is_planned", [False, True])
def test_a_workflow_that_no_worker_can_run_fails_in_a_minute_however_many_tasks_wait(is_planned):
    world = World(fan_out(200), settings=Settings(notify=["failure"]), may_be_fatal=True).run(
        0.15 * is_planned
    )
    world.workers.is_sick = True
    assert (
        reason(world.run())
        == "No worker of the task list default can run it (sick on box): no pandas"
    )
    assert 40 <= world.elapsed <= 60


def test_a_sick_worker_fails_nothing_while_another_is_busy():
    world = World([task("a")])
    world.workers.is_sick, world.workers.busy_elsewhere = True, ["sick-1", "healthy-0"]
    world.run(600).workers.is_sick = False
    assert (world.run().status, world.state().graph.root.tries.attempts) == ("Completed", 1)


def test_an_outage_is_no_proof_that_every_worker_is_sick():
    world = World([task("a")])
    world.workers.is_sick = True
    world.run(1).pass_time(100)
    world.run(1).workers.is_sick = False
    assert world.run().status == "Completed"


def test_a_failed_plan_keeps_its_reason():
    world = World([task("a")], fault_rates={"failed-plan": 1}).run()
    assert world.state().notes.latest == ["Planning failed on : crashed"]
