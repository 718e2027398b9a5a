import pytest
from swfsim.pipeline import task
from swfsim.reading import jobs, mail
from swfsim.shapes import chain, fan_out
from swfsim.world import World

from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.limits import Limits

QUICK = {"family": "Quick", "may_group": True, "seconds": 0.001}


def sizes(world):
    return [len(job.tasks) for _, job in jobs(world)]


def test_a_large_quick_family_shares_few_activities():
    world = World(fan_out(2_000, **QUICK), workers=2).run()
    assert (world.status, set(world.pipeline.runs.values())) == ("Completed", {1})
    assert len(sizes(world)) < 120


@pytest.mark.parametrize(
    ("width", "more"), [(99, {}), (300, {"seconds": 2}), (300, {"may_group": False})]
)
def test_other_families_have_an_activity_for_each_task(width, more):
    world = World(fan_out(width, **QUICK | more)).run()
    assert sizes(world) == [1] * (width + 1)


@pytest.mark.parametrize(("script", "done"), [([], 300), (["fail"], 199)])
def test_a_quick_chain_is_grouped_and_stops_at_a_failure(script, done):
    tasks = chain(300, **QUICK)
    tasks[100].script = script
    world = World(tasks).run()
    assert list(world.pipeline.runs) == [each.id for each in tasks[::-1]][: done + len(script)]
    assert (world.state().counts()["done"], len(sizes(world)) < 20) == (done, True)


def test_a_fleet_is_filled_before_any_task_has_finished():
    world = World(fan_out(600, **QUICK | {"seconds": 3_600}), workers=500).run(20)
    assert len(world.pipeline.runs) == 500


def test_groups_follow_priorities():
    tasks = fan_out(600, **QUICK)
    for each in tasks[400:]:
        each.priority = 5
    world = World(tasks, workers=1).run()
    ran = list(world.pipeline.runs)
    assert max(sizes(world)) > 20 and set(ran[:201]) == {each.id for each in tasks[400:]}


def test_each_task_of_a_group_has_its_own_outcome_and_notification():
    tasks = fan_out(400, notify=("failure", "success"), **QUICK)
    tasks[301].script = ["fail"]
    world = World(tasks, workers=2).run()
    assert (world.status, set(world.pipeline.runs.values())) == ("Failed", {1})
    assert world.state().counts() == {"done": 399, "failed": 1, "blocked": 1}
    assert sorted(mail(world)) == sorted(
        ("failure" if each.id == "leaf300" else "success", each.id) for each in tasks[1:]
    )


def test_a_slow_task_holds_up_neither_the_rest_nor_the_dependants_of_those_before_it():
    tasks = [*fan_out(400, **QUICK), task("after", "leaf299")]
    tasks[0].deps.append("after")
    tasks[301].seconds = 1_000
    world = World(tasks, workers=2).run(30)
    assert any(job.tasks.index("leaf300") for _, job in jobs(world) if "leaf300" in job.tasks)
    assert world.state().counts() == {"done": 400, "running": 1, "waiting": 1}


@pytest.mark.parametrize(
    "output",
    [
        {"has_own_outputs": True},
        {},
        {"has_marker": True},
        {"has_own_outputs": True, "has_marker": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("events", [25_000, 300])
def test_a_lost_worker_repeats_only_the_task_that_it_was_running(output, events):
    tasks = fan_out(400, **output, **QUICK)
    tasks[301].script = ["lose"]
    settings, limits = Settings(lost_timeout=20), Limits(history_events=events)
    world = World(tasks, workers=2, settings=settings, limits=limits).run()
    assert (world.status, world.referee.totals["surveys"]) == (
        "Completed",
        "has_own_outputs" in output,
    )
    assert {name: n for name, n in world.pipeline.runs.items() if n > 1} == {"leaf300": 2}


def test_a_task_that_only_looks_complete_does_not_vouch_for_the_one_before_it():
    tasks = fan_out(400, **QUICK)
    tasks[1].also_makes, tasks[301].script = "leaf301", ["lose"]
    world = World(tasks, workers=2).run()
    assert {name: n for name, n in world.pipeline.runs.items() if n != 1} == {"leaf300": 2}
    assert (world.status, len(world.pipeline.runs), world.pipeline.partial) == (
        "Completed",
        401,
        set(),
    )


def test_a_late_success_is_not_taken_for_the_next_task_which_a_heartbeat_has_named():
    faults = {"unanswered-heartbeat": 1}
    world = World(fan_out(200, **QUICK), workers=1, fault_rates=faults)
    while not world.faults.injected:
        world.run(0.1)
    faults["late-report"] = 1  # Any earlier, and the family would look too slow for groups.
    assert (world.run().status, len(world.pipeline.runs)) == ("Completed", 201)


def test_a_half_written_output_stays_in_doubt_although_the_outputs_before_it_are_gone():
    tasks = fan_out(400, has_own_outputs=True, **QUICK)
    tasks[301].script = ["lose"]
    world = World(tasks, workers=1).run(60)
    world.pipeline.outputs.intersection_update(world.pipeline.partial)
    world.pipeline.has_lost_outputs = True
    while not world.referee.totals["surveys"]:
        world.run(0.01)
    state = world.state()
    assert world.pipeline.partial >= {"leaf300"} and not state.graph.by_id["leaf300"].tries.attempts
    assert state.graph.by_id["leaf300"] in state.perhaps_begun()


def test_a_closed_workflow_counts_all_of_a_running_group_as_perhaps_begun():
    tasks = fan_out(400, has_own_outputs=True, **QUICK)
    tasks[301].script = ["lose"]
    world = World(tasks, workers=2).run(60)
    assert "leaf300" in {node.id for node in world.state().perhaps_begun()}
    world.cancel()
    assert world.run().status == "Canceled"
    assert "leaf300" in {node.id for node in world.state().perhaps_begun()}
