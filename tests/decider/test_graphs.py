import json
import math
import random

import pytest
from swfsim.pipeline import task
from swfsim.reading import jobs, order, reason, scheduled_at
from swfsim.shapes import chain, fan_out
from swfsim.world import World

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.job import Job, JobKind, RunJob
from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.plan import RESOURCE


def test_stacked_diamonds_are_planned_once_and_run_once():
    tasks = []
    for level in range(60):
        below = f"top{level + 1}"
        tasks += [task(f"top{level}", f"left{level}", f"right{level}")]
        tasks += [task(f"left{level}", below), task(f"right{level}", below)]
    world = World([*tasks, task("top60")]).run()
    assert (world.status, len(order(world)), len(jobs(world, JobKind.PLAN))) == (
        "Completed",
        181,
        1,
    )


def test_nothing_runs_below_a_complete_task_and_a_wrapper_without_work_gets_no_attempt():
    tasks = [task("root", "done", wrapper=True), task("done", "below", complete=True)]
    world = World([*tasks, task("below")]).run()
    assert (world.status, order(world)) == ("Completed", [])


def test_planning_is_handed_to_each_tasks_own_list():
    tasks = [task("root", "a", "b"), task("a", "c", task_list="gpu"), task("b", task_list="gpu")]
    world = World([*tasks, task("c")]).run()
    plans = [(job.task_list, job.tasks) for _, job in jobs(world, JobKind.PLAN)]
    assert plans == [("default", ["root"]), ("gpu", ["a", "b"]), ("default", ["c"])]


@pytest.mark.parametrize(
    "back",
    [{"deps": ["a"]}, {"deps": ["a"], "task_list": "gpu"}, {"yields": [["a"]]}],
    ids=["required", "across lists", "yielded"],
)
def test_a_cycle_fails_at_once_and_is_named(back):
    settings = dict(back)
    second = task("b", *settings.pop("deps", ()), family="B", **settings)
    tasks = [task("a", "b", family="A", params={"n": "1"}), second]
    world = World(tasks, settings=Settings(retry_window=900), may_be_fatal=True).run()
    cycles = ("A(n=1) -> B() -> A(n=1)", "B() -> A(n=1) -> B()")
    assert reason(world).removeprefix("Dependency cycle: ") in cycles
    assert world.elapsed < 1


def test_too_many_tasks_fail_clearly():
    world = World(fan_out(50), limits=Limits(tasks=50), may_be_fatal=True).run()
    assert (reason(world), order(world)) == ("The workflow has more than 50 tasks (max-tasks)", [])


def test_a_requires_that_never_settles_fails_its_task():
    world = World([task("a"), *(task(f"d{n}") for n in range(20))], may_be_fatal=True)
    done = world.pipeline.outputs
    world.pipeline.requires = lambda name: [f"d{len(done)}"] if name == "a" else []
    assert "requires() gave a new answer 10 times" in world.run().end.attributes["details"]


def test_a_requires_that_changes_once_for_each_retry_is_fine():
    flaky = task("a", retries=None, script=["fail"] * 15)
    world = World([flaky, *(task(f"d{n}") for n in range(20))])
    runs = world.pipeline.runs
    world.pipeline.requires = lambda name: [f"d{runs['a']}"] if name == "a" else []
    assert (world.run().status, world.referee.totals["replans"]) == ("Completed", 15)


def test_nested_yields_spend_no_retry_and_hold_no_resource():
    holds = ((RESOURCE + "disk", 1),)
    tasks = [task("a", yields=[["b"], ["d"]], holds=holds), task("b", yields=[["c"]], holds=holds)]
    world = World([*tasks, task("c", holds=holds), task("d")]).run()
    assert order(world) == ["a", "b", "c", "b", "a", "d", "a"]
    assert {job.attempt for _, job in jobs(world)} == {1}


def test_the_pieces_of_a_large_plan_are_dropped_once_it_is_read():
    world = World(fan_out(20, bulk=7_000)).run()
    pieces = [event.attributes["input"] for event in world.events("WorkflowExecutionSignaled")]
    assert (world.status, len(pieces) > 3) == ("Completed", True)
    assert world.state().parcels.whole(pieces[0].split()[0]) is None


def test_a_priority_is_inherited():
    tasks = [task("root", "low", "high"), task("low", priority=1), task("high", "dep", priority=9)]
    world = World([*tasks, task("dep")], launch={"only_list": "local", "slots": 1}).run()
    assert order(world) == ["dep", "high", "low", "root"]


def test_priorities_hold_across_different_mutexes():
    ranks = random.Random(1).sample(range(30), 30)
    leaves = [task(f"p{n}", priority=n, holds=((f"mutex:{n % 7}", 1),)) for n in ranks]
    tasks = [task("root", *(leaf.id for leaf in leaves)), *leaves]
    world = World(tasks, launch={"only_list": "local", "slots": 1}).run()
    assert order(world)[:-1] == [f"p{n}" for n in reversed(range(30))]


def test_batches_respect_their_size():
    world = World(fan_out(7, batch="b", batch_size=3)).run()
    assert [len(job.tasks) for _, job in jobs(world)] == [3, 3, 1, 1]


def test_a_released_resource_lets_the_next_task_start():
    holds = ((RESOURCE + "cpu", 2),)
    first = task("a", holds=holds, keeps={"cpu": 1}, seconds=100)
    tasks = [task("root", "a", "b"), first, task("b", holds=holds)]
    world = World(tasks, settings=Settings(resources={"cpu": 3})).run()
    assert scheduled_at(world, "b") == [pytest.approx(0.11)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"holds": ((RESOURCE + "cpu", 2),)}, "needs 2 of 'cpu', but [resources] allows 1"),
        ({"bulk": 40_000}, "do not fit SWF's input limit"),
        ({"bulk": 40_000, "task_list": "gpu"}, "do not fit SWF's input limit"),
    ],
)
def test_a_task_that_can_never_be_scheduled_fails_alone(settings, message):
    world = World([task("root", "a", "b"), task("a", **settings), task("b")], may_be_fatal=True)
    assert (reason(world.run()), order(world)) == ("Task(s) failed: a", ["b"])
    assert message in world.end.attributes["details"]


@pytest.mark.parametrize(
    ("tolerance", "failures", "status"),
    [
        ({"tolerated_count": 2}, 2, "Completed"),
        ({"tolerated_count": 2}, 3, "Failed"),
        ({"tolerated_fraction": 0.29}, 29, "Completed"),
        ({"tolerated_fraction": 0.29}, 30, "Failed"),
    ],
)
def test_tolerance(tolerance, failures, status):
    tasks = fan_out(100, root=tolerance)
    for leaf in tasks[1 : failures + 1]:
        leaf.script = ["fail"]
    world = World(tasks).run()
    assert world.status == status
    assert world.referee.totals["tolerated failures"] == (failures if status == "Completed" else 0)


def test_the_positions_of_half_of_100000_dependencies_fit_an_input():
    failed = {"digest": sorted(random.Random(1).sample(range(100_000), 50_000))}
    about = {"tasks": ["root"], "refs": {}, "context": {}, "wf_run_id": "run"}
    text = RunJob(host="host", task_list=None, heartbeat=120, failed=failed, **about).encode()
    assert payload.fits(text)
    assert Job.decode(text).failed == failed


def test_a_list_that_nobody_serves_does_not_stall_the_others():
    stuck = [task(f"s{n}", task_list="gpu") for n in range(1_200)]
    gate = task("gate", *(each.id for each in stuck), task_list="gpu")
    tasks = [task("root", "gate", "later"), gate, task("later", yields=[["link0"]], seconds=5)]
    world = World([*tasks, *stuck, *chain(30)]).run(0.15)
    world.workers.absent_until["gpu"] = math.inf
    assert "later" in world.run(1_000).pipeline.outputs
    assert 400 < world.state().activities.by_list["gpu"] <= 900


def test_replies_stay_within_the_request_size():
    world = World(fan_out(100, bulk=20_000)).run()
    sizes = [len(json.dumps(reply)) for reply in world.deciders.replies]
    assert (world.status, 800_000 < max(sizes) <= 900_000) == ("Completed", True)


def test_an_activity_is_named_after_its_task():
    world = World([task("Load_1", family="Load")]).run()
    plan, run = (event.attributes for event in world.events("ActivityTaskScheduled"))
    assert plan["activityType"]["name"] == names.PLAN_TYPE
    assert (run["activityId"], run["activityType"]["name"]) == ("Load_1", "Load")
