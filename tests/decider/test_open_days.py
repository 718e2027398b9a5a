"""`--at-once`, on simulated workflows. A task's id is its day, a dot and a name."""

import random

import pytest
from harness import every
from swfsim.pipeline import task
from swfsim.reading import jobs, order, scheduled_at
from swfsim.world import World

from luigi_swf._client.days import Days
from luigi_swf._protocol.launch import BackfillSettings
from luigi_swf._protocol.limits import Limits


def backfill(tasks, at_once, newest_first=False, **settings):
    days = [each.id for each in tasks if each.id.endswith(".day")]
    root = task("root", *(days[::-1] if newest_first else days), wrapper=True)
    launch = {"backfill": BackfillSettings("date", "day", newest_first, at_once)}
    return World([root, *tasks], launch=launch, workers=30, **settings)


def day(number, *needs, script=(), **settings):
    parts = [task(f"{number}.a", script=list(script)), task(f"{number}.b", seconds=3)]
    return [task(f"{number}.day", *(each.id for each in parts), *needs, **settings), *parts]


def begun(world):
    return list(dict.fromkeys(int(n.split(".")[0]) for n in order(world) if "." in n))


def most_at_once(world, since=0):
    """Count the days between the scheduling of their first task and that of their last."""
    times = {}
    for time, job in jobs(world):
        if "." in job.tasks[0] and time >= since:
            times.setdefault(job.tasks[0].split(".")[0], []).append(time)
    spans = [(min(each), max(each)) for each in times.values()]
    return max(sum(first <= time <= last for first, last in spans) for time, _ in spans)


@pytest.mark.parametrize("newest_first", [False, True])
def test_days_begin_in_order_and_share_a_task(newest_first):
    days = [each for n in range(9) for each in day(n, "shared", complete=n == 4)]
    world = backfill([*days, task("shared")], 3, newest_first).run()
    assert (world.status, most_at_once(world), order(world).count("shared")) == ("Completed", 3, 1)
    expected = sorted([0, 1, 2, 3, 5, 6, 7, 8], reverse=newest_first)
    assert begun(world) == expected


@pytest.mark.parametrize("newest_first", [False, True])
def test_a_day_begins_after_the_day_that_it_needs(newest_first):
    days = [each for n in range(8) for each in day(n, *[f"{n - 1}.day"] * bool(n))]
    world = backfill(days, 2, newest_first).run()
    assert (world.status, most_at_once(world)) == ("Completed", 2)
    assert [n for n in order(world) if n.endswith("day")] == [f"{n}.day" for n in range(8)]


@pytest.mark.parametrize("at_once", [1, 3])
def test_a_day_that_yields_the_day_before_gives_up_its_place(at_once):
    days = [each for n in range(7) for each in day(n, yields=[[f"{n - 1}.day"]] * bool(n))]
    assert backfill(days, at_once, newest_first=True).run().status == "Completed"


def test_failed_days_stop_no_others_and_are_retried_a_few_at_a_time():
    days = [each for n in range(12) for each in day(n, script=["fail"] * (n < 6))]
    world = backfill([*days, task("12.day", seconds=500)], 2).run(100)
    counts = Days(world.state()).counts
    assert counts == {"done": 6, "running": 1, "failed": 6}
    world.signal("retry", "\n".join(f"{n}.a" for n in range(6)))
    assert (world.run().status, most_at_once(world, since=50)) == ("Completed", 1)


def test_a_day_that_is_marked_done_frees_its_place_or_never_takes_one():
    stuck = task("stuck", seconds=500)
    world = backfill([*day(0, "stuck"), *day(1), *day(2), stuck], 1).run(20)
    world.signal("mark-done", "0.day\n1.day")
    assert (world.run().status, begun(world)) == ("Completed", [0, 2])
    assert scheduled_at(world, "2.day")[0] < 40


def test_the_open_days_carry_over_a_rollover():
    days = [each for n in range(40) for each in day(n)]
    world = backfill(
        days, 3, limits=Limits(history_events=300), fault_rates={"decider-restart": 0.1}
    ).run()
    assert (world.status, len(world.runs) > 2, most_at_once(world)) == ("Completed", True, 3)


def tangle(seed):
    """Days that require and yield each other in a random order, and share tasks on other lists."""
    rng, tasks = random.Random(seed), []
    for number in rng.sample(range(8), 8):
        for name in ("a", "b", "day"):
            earlier = [each.id for each in tasks]
            deps = rng.sample(earlier, min(len(earlier), rng.randrange(3)))
            yields = [rng.sample(earlier, 1)] if earlier and rng.random() < 0.3 else []
            how = {"task_list": rng.choice("xy"), "script": ["fail"] * (rng.random() < 0.03)}
            tasks.append(task(f"{number}.{name}", *deps, yields=yields, **how))
    return backfill(sorted(tasks, key=lambda each: each.id), rng.randint(1, 3))


def test_no_tangle_of_days_comes_to_a_stop():
    assert every(tangle(seed).run(5000).status in ("Completed", "Failed") for seed in range(25))
