import re
from datetime import date, datetime, timedelta, timezone
from itertools import pairwise

import pytest
from harness import every
from swfsim import timetable
from swfsim.calendar import FAULTS, Calendar
from swfsim.referee import Violation

from luigi_swf._client.control import schedules
from luigi_swf._protocol.schedule import Schedule
from luigi_swf._state.schedule.fold import ScheduleRun

HOUR, DAY = 3600, 86_400
START = "2027-01-01T12:00:30+00:00"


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
    is_serial = every(
        end <= start for (end, _), (start, _) in zip(world.ends, world.starts[1:], strict=False)
    )
    assert is_serial == (overlap != "allow")


def test_a_queue_loses_no_time_however_long_it_grows():
    world = Calendar(START, "0 * * * *", "{hour}", 3 * HOUR, overlap="queue", catch_up=600)
    assert world.run(13.5 * HOUR).fired == [f"2027-01-01T{hour}" for hour in range(13, 18)]


def test_adding_it_again_loses_and_repeats_nothing():
    world = Calendar(START, "0 * * * *", "{hour}")
    world.outage("deciders", 1.5 * HOUR)
    assert world.run(1.2 * HOUR).add("0 * * * *", "new{hour}").definition.args == ["{hour}"]
    world.run(HOUR).add("5,40 * * * *")
    assert world.run(0.6 * HOUR).fired == [
        "new2027-01-01T13",
        "new2027-01-01T14",
        "2027-01-01T1440",
    ]


def test_a_pause_lets_times_pass_but_not_a_trigger():
    world = Calendar(START, "0 * * * *")
    schedules.set_paused(world.backend, "s", True, {})
    schedules.trigger(world.run(1.5 * HOUR).backend, "s", {})
    schedules.set_paused(world.run(HOUR).backend, "s", False, {})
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


def pause(world, seconds):
    schedules.set_paused(world.backend, "s", True, {})
    schedules.set_paused(world.run(seconds).backend, "s", False, {})
    return world


@pytest.mark.parametrize("seed", range(9))
def test_each_time_has_one_outcome_whatever_people_do(seed):
    assert timetable.simulate(seed).total() > 5


@pytest.mark.parametrize(
    ("owner", "name", "violation"),
    [(ScheduleRun, "_end_period", "one outcome"), (Schedule, "holds_back", "during a pause")],
)
def test_the_simulation_can_fail(monkeypatch, owner, name, violation):
    monkeypatch.setattr(owner, name, lambda *_: False)
    with pytest.raises(Violation, match=violation):
        for seed in range(20):
            timetable.simulate(seed)


@pytest.mark.parametrize("who", ["deciders", "workers"])
def test_a_new_cron_and_zone_keep_the_times_that_were_due(who):
    world = Calendar(START, "0 * * * *")
    world.outage(who, 2.6 * HOUR)
    world.run(2.5 * HOUR).add("15,45 * * * *", zone="Asia/Tokyo")
    assert [each[-4:] for each in world.run(0.5 * HOUR).fired] == ["1300", "1400", "2345"]


def test_a_pause_keeps_the_queue():
    world = Calendar(START, "0 * * * *", "{hour}", 3 * HOUR, overlap="queue", catch_up=600)
    pause(world.run(3.5 * HOUR), 0.7 * HOUR)
    assert world.run(6.5 * HOUR).fired == [f"2027-01-01T{hour}" for hour in (13, 14, 15, 17)]


def test_outcomes_beyond_those_that_are_read_are_still_listed():
    world = Calendar(START, "0 * * * *", "{hour}").run(12.5 * HOUR)
    run = schedules.read(world.backend, "s")
    read = schedules.described(world.backend, run, world.now, 5)["outcomes"]
    older = schedules.older_outcomes(run, 5)
    assert [each["result"] for each in older] == ["started"] * 5
    assert older[0]["time"] == read[-1]["time"] - HOUR
    run.schedule.latest[0], run.schedule.definition.args = "My_Job_1_ab", ["My", "My_Job", "1"]
    assert schedules.family(run.schedule) == "My_Job"


def test_many_pauses_do_not_grow_a_schedule():
    world = Calendar(START, "0 0 1 1 *")
    for _ in range(100):
        pause(world, 10).run(10)
    assert len(world.runs) > 2
    assert not Schedule.decode(world.runs[-1][0].attributes["input"]).periods


def test_a_firing_that_waited_for_a_worker_is_built_anew_after_the_pause():
    world = Calendar(START, "0 13 * * *", "{date}")
    world.outage("workers", 1.2 * HOUR)
    schedules.set_paused(world.run(1.19 * HOUR).backend, "s", True, {})
    assert not world.run(HOUR).add("0 13 * * *", "new{date}").outcomes
    note = schedules.described(world.backend, schedules.read(world.backend, "s"), world.now, 0)
    assert note["note"] == "The run for 2027-01-01 13:00 UTC waits for the end of the pause"
    schedules.set_paused(world.backend, "s", False, {})
    assert world.run(60).fired == ["new2027-01-01"]


def test_times_that_a_long_pause_makes_too_old_say_so():
    world = Calendar(START, "0 * * * *", catch_up=3 * HOUR)
    world.outage("workers", 2.6 * HOUR)
    pause(world.run(2.5 * HOUR), 5 * HOUR).run(60)
    assert world.outcomes() == ["missed"] * 2 and world.alerts[-2:] == world.outcomes("reason")
    assert every(text.endswith("pause ended") for text in world.outcomes("reason"))


def test_a_trigger_goes_before_a_failing_launch_and_ends_its_backoff():
    world = Calendar(START, "0 13 * * *")
    world.broken_for = "2027-01-01T1300"
    schedules.trigger(world.run(2 * HOUR).backend, "s", {})
    assert world.run(5).fired == ["2027-01-01T1400"]
    world.run(HOUR).broken_for = None
    schedules.trigger(world.backend, "s", {})
    assert world.run(5).fired[1:] == ["2027-01-01T1500", "2027-01-01T1300"]


@pytest.mark.parametrize(("nonce", "outcomes"), [("b", ["failed", "started"]), ("a", ["started"])])
def test_a_trigger_while_an_earlier_one_is_failing(nonce, outcomes):
    world = Calendar(START, "0 0 1 1 *")
    world.is_broken = True
    schedules.trigger(world.backend, "s", {}, "a")
    world.run(HOUR).is_broken = False
    schedules.trigger(world.backend, "s", {}, nonce)
    assert world.run(5).outcomes() == outcomes


def test_a_trigger_too_many_has_an_outcome():
    world = Calendar(START, "0 0 1 1 *")
    for _ in range(51):
        schedules.trigger(world.backend, "s", {})
    assert world.outcomes("reason") == ["50 triggers were waiting"]


def test_firings_that_are_too_late_for_their_day_are_told_once_for_it():
    world = Calendar(START, "0 22,23,0 * * *", "{hour}")
    world.too_late = {"2027-01-01T22", "2027-01-01T23"}
    world.outage("deciders", 12.5 * HOUR)
    assert world.run(13 * HOUR).outcomes() == ["missed", "missed", "started"]
    assert world.alerts == ["The run for 2027-01-01 22:00 was missed: its day has passed"]


@pytest.mark.parametrize(
    ("cron", "zone", "walls"),
    [
        ("30 23 * * *", "America/Nuuk", ["2027-03-27T2330", "2027-03-28T2330"]),
        ("0 2,3 * * *", "Europe/Berlin", ["2027-03-28T0200", "2027-03-28T0300"]),
    ],
)
def test_placeholders_name_a_time_that_the_clocks_skip(cron, zone, walls):
    world = Calendar("2027-03-27T12:00:30+00:00", cron, zone=zone)
    assert world.run(2 * DAY).fired[:2] == walls


def test_an_outcome_says_that_a_clock_change_made_it_the_same_task():
    world = Calendar("2027-10-30T23:30:00+00:00", "0 * * * *", "{hour}", zone="Europe/Berlin")
    assert world.run(3 * HOUR).fired == ["2027-10-31T02", "2027-10-31T02", "2027-10-31T03"]
    reason = "the clocks went back, so both runs for 2027-10-31 02:00 are one task"
    assert world.outcomes("reason") == [None, reason, None]
