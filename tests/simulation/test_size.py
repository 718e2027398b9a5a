"""Large workflows under AWS's real quotas."""

import sys
from pathlib import Path

import pytest
from swfsim.pipeline import task
from swfsim.shapes import chain, fan_out
from swfsim.world import World

import luigi_swf
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.plan import MUTEX

BILLED = ("ActivityTaskScheduled", "TimerStarted", "WorkflowExecutionSignaled", "MarkerRecorded")


def assert_each_ran_once(world, count):
    assert world.status == "Completed"
    assert (len(world.pipeline.runs), set(world.pipeline.runs.values())) == (count, {1})


def test_a_chain_of_10000():
    world = World(chain(10_000)).run()
    assert_each_ran_once(world, 10_000)
    assert (len(world.runs), world.referee.totals["plan activities"]) == (3, 1)


def test_a_single_yield_of_10000():
    leaves = fan_out(10_000)[1:]
    world = World([task("root", yields=[[leaf.id for leaf in leaves]]), *leaves], workers=50).run()
    assert_each_ran_once(world, 10_001)
    assert (len(world.runs), world.referee.totals["yields"]) == (2, 1)


def test_a_task_that_retries_10000_times():
    world = World([task("a", retries=10_000, script=["fail"] * 10_000)]).run()
    assert (world.status, world.pipeline.runs["a"], len(world.runs)) == ("Completed", 10_001, 3)


def test_a_fan_out_of_5000_under_the_rate_limits_meets_few_refusals():
    tasks = fan_out(5_000, seconds=0.1)
    world = World(tasks, workers=500, quotas={"throttle": True}).run()
    assert_each_ran_once(world, 5_001)
    assert 0 < world.event_counts["ScheduleActivityTaskFailed"] <= 250
    assert world.elapsed < 45


def test_a_fan_out_costs_about_one_billable_unit_a_task():
    world = World(fan_out(2_000), workers=2).run()
    assert sum(world.event_counts[kind] for kind in BILLED) <= 1.05 * 2_000


def own_mutexes(count):
    leaves = [task(f"t{n}", holds=((f"{MUTEX}{n}", 1),)) for n in range(count)]
    return [task("root", *(leaf.id for leaf in leaves)), *leaves]


def lines_run_by_the_decider(world, seconds):
    package, count = Path(luigi_swf.__file__).parent, 0
    folders = (str(package / "decider"), str(package / "_state"))

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace if frame.f_code.co_filename.startswith(folders) else None

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        world.run(seconds)
    finally:
        sys.settrace(before)
    return count


@pytest.mark.parametrize("shape", [chain, fan_out, own_mutexes])
def test_a_warm_decision_costs_the_same_at_3000_tasks_as_at_100(shape):
    worlds = [
        World(shape(count), workers=1, limits=Limits(open_activities=20)).run(5)
        for count in (100, 3_000)
    ]
    small, large = (lines_run_by_the_decider(world, 20) for world in worlds)
    assert large <= 1.1 * small
