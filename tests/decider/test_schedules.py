import re
from datetime import date, datetime, timedelta, timezone
from itertools import pairwise

import pytest
from swfsim.calendar import Calendar

from luigi_swf._client import schedules

HOUR, DAY = 3600, 86_400
START = "2027-01-01T12:00:30+00:00"
FAULTS = dict.fromkeys(("decider-dies", "decider-restart", "lost-reply", "lost-worker"), 0.05)
FAULTS |= {"slow-decision": 0.1, "throttled-call": 0.03}


def test_two_years_of_clock_changes_kills_and_outages():
    # In Berlin 02:30 is missing once a year, and comes twice once a year.
    world = Calendar(START, "30 2 * * *", "{date}", faults=FAULTS, zone="Europe/Berlin")
    for number in range(40):
        length = 3 * DAY if number % 10 == 5 else world.rng.uniform(60, 20 * HOUR)
        who = "workers" if number % 4 == 1 else "deciders"
        world.after(
            number * 18 * DAY + world.rng.uniform(0, DAY),
            lambda w=who, s=length: world.outage(w, s),
        )
    world.run(731 * DAY)
    days = [str(date(2027, 1, 2) + timedelta(n)) for n in range(731)]
    reported = set()
    for text in world.alerts:
        if "missed" in text or "could not" in text:
            named = re.findall(r"\d{4}-\d\d-\d\d", text)
            reported |= {day for day in days if named[0] <= day <= named[-1]}
    assert world.fired == [day for day in days if day not in reported]
    assert 4 <= len(reported) <= 12 and world.faults.injected["decider-dies"] > 100
    prompt = [time for time, day in world.starts if day in ("2027-03-28", "2027-10-31")]
    assert [datetime.fromtimestamp(t, timezone.utc).strftime("%H:%M")[:4] for t in prompt] == [
        "01:0",
        "00:3",
    ]


@pytest.mark.parametrize("start", ["2027-03-27T22:00:30+00:00", "2027-10-30T22:00:30+00:00"])
def test_an_hourly_schedule_fires_every_hour_across_a_clock_change(start):
    world = Calendar(start, "0 * * * *", zone="Europe/Berlin").run(6 * HOUR)
    assert [round(b - a) for (a, _), (b, _) in pairwise(world.starts)] == [HOUR] * 5


@pytest.mark.parametrize("who", ["deciders", "workers"])
@pytest.mark.parametrize("overlap", ["allow", "skip", "queue"])
def test_missed_times_run_oldest_first_and_older_ones_are_reported(who, overlap):
    world = Calendar(START, "0 * * * *", "{hour}", 30, catch_up=3 * HOUR, overlap=overlap)
    world.outage(who, 5.5 * HOUR)
    world.run(6.5 * HOUR)
    assert world.fired == [f"2027-01-01T{hour}" for hour in (15, 16, 17, 18)]
    told = " ".join(text for text in world.alerts if "tried again" not in text)
    assert "13:00" in told and "14:00" in told and "15:00" not in told


@pytest.mark.parametrize("arg", ["{minute}", "RangeDaily"])
@pytest.mark.parametrize(("overlap", "starts"), [("allow", 6), ("skip", 2), ("queue", 3)])
def test_overlap(overlap, starts, arg):
    world = Calendar(START, "0 * * * *", arg, 2.4 * HOUR, overlap=overlap).run(6.1 * HOUR)
    assert len(world.starts) == starts
    is_serial = all(
        end <= start for (end, _), (start, _) in zip(world.ends, world.starts[1:], strict=False)
    )
    assert is_serial == (overlap != "allow")


def test_a_queue_loses_no_time_however_long_it_grows():
    world = Calendar(START, "0 * * * *", "{hour}", 3 * HOUR, overlap="queue", catch_up=600)
    assert world.run(13.5 * HOUR).fired == [f"2027-01-01T{hour}" for hour in range(13, 18)]


def test_adding_it_again_loses_and_repeats_nothing():
    world = Calendar(START, "0 * * * *", "{hour}")
    world.outage("deciders", 1.5 * HOUR)
    assert world.run(1.2 * HOUR).add("0 * * * *", "new{hour}") is False
    world.run(HOUR).add("5,40 * * * *")
    assert world.run(0.6 * HOUR).fired == [
        "new2027-01-01T13",
        "new2027-01-01T14",
        "2027-01-01T1440",
    ]


def test_a_pause_lets_times_pass_but_not_a_trigger():
    world = Calendar(START, "0 * * * *")
    schedules.set_paused(world.backend, "s", True)
    schedules.trigger(world.run(1.5 * HOUR).backend, "s")
    schedules.set_paused(world.run(HOUR).backend, "s", False)
    assert world.run(HOUR).fired == ["2027-01-01T1330", "2027-01-01T1500"] and not world.alerts


def test_a_firing_that_cannot_launch_is_told_once_and_runs_when_it_is_mended():
    world = Calendar(START, "0 13 * * *", "{date}")
    world.is_broken = True
    (alert,) = world.run(HOUR + 60).alerts
    assert "2027-01-01 13:00 UTC cannot be launched" in alert and "no pandas" in alert
    world.run(6 * HOUR).is_broken = False
    assert (world.run(HOUR).fired, len(world.alerts)) == (["2027-01-01"], 1)


def test_a_schedule_that_fails_every_minute_tells_seldom():
    world = Calendar(START, "* * * * *")
    world.is_broken = True
    assert len(world.run(1.5 * HOUR).alerts) == 4 and set(world.outcomes()) == {"failed"}


def test_waiting_in_the_queue_is_no_wait_for_a_worker():
    world = Calendar(START, "0 * * * *", "{hour}", 1.5 * HOUR, overlap="queue").run(5 * HOUR)
    assert (len(world.fired), world.alerts) == (3, [])


@pytest.mark.parametrize(("overlap", "hours"), [("queue", (13, 14)), ("skip", (13, 16))])
def test_the_last_run_may_fill_the_task_list(overlap, hours):
    world = Calendar(START, "0 * * * *", "{hour}", 2.5 * HOUR, overlap=overlap, catch_up=60)
    world.run(1.1 * HOUR).outage("workers", 2.39 * HOUR)
    assert world.run(3 * HOUR).fired == [f"2027-01-01T{hour}" for hour in hours]
    assert not world.alerts


def test_a_short_fault_loses_no_time_of_a_backlog():
    world = Calendar(START, "0 * * * *", "{hour}")
    world.outage("deciders", 3.1 * HOUR)
    world.is_broken = True
    world.run(3.2 * HOUR).is_broken = False
    assert world.run(0.5 * HOUR).fired == [f"2027-01-01T{hour}" for hour in (13, 14, 15)]
