from datetime import datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

import pytest

from luigi_swf._protocol.schedule import Definition
from luigi_swf._state.schedule import times

DAY = 86_400
# A past year, whose rules no update of the zones changes.
YEAR = int(datetime.fromisoformat("2025-01-01T00:00+00:00").timestamp())
# They change at midnight, before it, by half an hour, by two hours, or at a quarter to the hour.
ZONES = ["Europe/Berlin", "America/Nuuk", "America/Santiago", "America/Havana", "Africa/Cairo"]
ZONES += ["Australia/Lord_Howe", "Antarctica/Troll", "Pacific/Chatham", "Europe/Dublin"]
FIXED = {
    "30 23 * * *": lambda wall: (wall.hour, wall.minute) == (23, 30),
    "0 0 * * *": lambda wall: (wall.hour, wall.minute) == (0, 0),
    "0,15 1-3 * * *": lambda wall: wall.hour in (1, 2, 3) and wall.minute in (0, 15),
}
WILD = {
    "*/15 * * * *": lambda wall: wall.minute % 15 == 0,
    "0 */2 * * *": lambda wall: wall.minute == 0 and wall.hour % 2 == 0,
}


def watched(cron, zone, start, end):
    """Look at the clock each quarter of an hour, as cron does each minute."""
    step, latest = timedelta(minutes=15), None
    for time in range(start, end + 1, 900):
        wall = datetime.fromtimestamp(time, zone).replace(tzinfo=None)
        if latest and cron in WILD and WILD[cron](wall):
            yield time, f"{wall:%Y-%m-%d %H:%M}", wall <= latest
        latest = latest or wall
        while latest < wall:
            latest += step
            if cron in FIXED and FIXED[cron](latest):
                yield time, f"{latest:%Y-%m-%d %H:%M}", False


def check_clock_changes(name):
    zone, checked = ZoneInfo(name), 0
    for day in range(YEAR, YEAR + 365 * DAY, DAY):
        if len({datetime.fromtimestamp(t, zone).utcoffset() for t in (day, day + DAY)}) == 1:
            continue
        checked, start, end = checked + 1, day - DAY, day + 2 * DAY
        for cron in FIXED | WILD:
            later = times.after(cron, name, start)
            found = list(takewhile(lambda due, end=end: due.time < end + 1, later))
            expected = list(watched(cron, zone, start, end))
            assert expected and [(int(t), *rest) for t, *rest in found] == expected
            # A decider begins anew from each time that it has taken up.
            assert [next(times.after(cron, name, due.time)) for due in found[:-1]] == found[1:]
    return checked


@pytest.mark.parametrize("zone", ZONES)
def test_times_across_clock_changes_are_those_of_a_watched_clock(zone):
    assert check_clock_changes(zone) == 2


def test_a_day_that_a_zone_skips_still_has_its_run():
    start = datetime.fromisoformat("2011-12-29T00:00-10:00").timestamp()
    days = [due.wall[:10] for due in islice(times.after("0 9 * * *", "Pacific/Apia", start), 3)]
    assert days == ["2011-12-29", "2011-12-30", "2011-12-31"]


def test_placeholders():
    words = ["{date} {yesterday}", "{month} {last_month}", "{hour} {minute}", '{"a": 1}']
    assert times.filled_in(Definition("s", "", words, ""), "2027-01-01 02:30") == [
        "2027-01-01 2026-12-31",
        "2027-01 2026-12",
        "2027-01-01T02 2027-01-01T0230",
        '{"a": 1}',
    ]


@pytest.mark.parametrize(
    ("cron", "zone", "wall"),
    [
        ("0 * * * *", "Europe/Berlin", "2025-10-26 02:00"),
        ("* * * * *", "America/Nuuk", "2025-10-25 23:00"),
        ("0 2 * * *", "Europe/Berlin", None),
        ("0 * * * 1-5", "Europe/Berlin", None),
        ("0 * * * *", "UTC", None),
    ],
)
def test_the_next_wall_time_that_is_due_twice(cron, zone, wall):
    found = times.next_repeat(Definition("s", cron, [], "", zone), YEAR)
    assert (found and found.wall) == wall
