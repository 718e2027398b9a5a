"""Cron expressions, time zones, and the times that a command line names."""

from collections.abc import Iterator
from datetime import datetime, timedelta
from itertools import takewhile
from typing import NamedTuple
from zoneinfo import ZoneInfo

from cronsim import CronSim

from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.schedule import PLACEHOLDER, Definition, Schedule

_DAY = 86_400


class Due(NamedTuple):
    time: float
    wall: str  # as in "2027-03-28 02:00", even if the clocks skip that
    is_repeat: bool = False  # the clocks have gone back, and this wall time was due before


def pending(schedule: Schedule, time: float = 0) -> Iterator[Due]:
    """Yield the times after this one that have yet to be taken up, oldest first."""
    time, definition = max(time, schedule.cursor), schedule.definition
    for period in schedule.periods:
        yield from within(period, time)
    if not schedule.is_paused:
        yield from after(definition.cron, definition.zone, max(time, schedule.since))


def within(period: Json, time: float) -> Iterator[Due]:
    later = after(period["cron"], period["zone"], max(time, period["since"]))
    return takewhile(lambda due: due.time <= period["until"], later)


def after(cron: str, zone: str, time: float) -> Iterator[Due]:
    """Yield an expression's times that are later than this one."""
    # Begin before any clock change that this time is part of.
    start = datetime.fromtimestamp(time - 60, ZoneInfo(zone))
    shift = start.replace(fold=1).timestamp() - start.replace(fold=0).timestamp()
    last = 0.0
    for due in _from_wall(cron, start.replace(fold=0) - timedelta(seconds=shift)):
        # A firing is known by its time, so those that a gap puts at one moment are set apart.
        last = max(due.time, round(last + 0.001, 3))
        if last > time:
            yield due._replace(time=last)


def _from_wall(cron: str, start: datetime) -> Iterator[Due]:
    """Treat clock changes as Debian's cron does. So would cronsim, but it loses the wall time."""
    is_fixed = not any(field.startswith("*") for field in cron.split()[:2])
    repeats: list[Due] = []
    for naive in CronSim(cron, start.replace(tzinfo=None)):
        moment, wall = naive.replace(tzinfo=start.tzinfo), naive.isoformat(" ", "minutes")
        while is_fixed and _is_skipped(moment):
            moment += timedelta(minutes=1)
        if _is_skipped(moment):
            continue
        first, second = moment.timestamp(), moment.replace(fold=1).timestamp()
        while repeats and repeats[0].time < first:
            yield repeats.pop(0)
        yield Due(first, wall)
        if second > first and not is_fixed:
            repeats.append(Due(second, wall, is_repeat=True))


def _is_skipped(moment: datetime) -> bool:
    return moment.replace(fold=1).timestamp() < moment.timestamp()


def next_repeat(definition: Definition, now: float) -> Due | None:
    """Find the first wall time of the coming year that is due twice."""
    for day in range(int(now), int(now) + 366 * _DAY, _DAY):
        if len({local(definition, time).utcoffset() for time in (day - _DAY, day + _DAY)}) > 1:
            period = {"cron": definition.cron, "zone": definition.zone, "since": day}
            for due in within({**period, "until": day + _DAY}, now):
                if due.is_repeat:
                    return due
    return None


def at(definition: Definition, time: float) -> Due:
    """For a time that no cron expression gave."""
    return Due(time, f"{local(definition, time):%Y-%m-%d %H:%M}")


def local(definition: Definition, time: float) -> datetime:
    return datetime.fromtimestamp(time, ZoneInfo(definition.zone))


def shown(definition: Definition, time: float) -> str:
    return local(definition, time).strftime("%Y-%m-%d %H:%M %Z")


def filled_in(definition: Definition, wall: str) -> list[str]:
    """Return the command line for one time, in the formats of Luigi's parameters."""
    moment, day = datetime.fromisoformat(wall), timedelta(days=1)
    values = {
        "date": f"{moment:%Y-%m-%d}",
        "yesterday": f"{moment - day:%Y-%m-%d}",
        "month": f"{moment:%Y-%m}",
        "last_month": f"{moment.replace(day=1) - day:%Y-%m}",
        "hour": f"{moment:%Y-%m-%dT%H}",
        "minute": f"{moment:%Y-%m-%dT%H%M}",
    }
    return [PLACEHOLDER.sub(lambda match: values[match[1]], word) for word in definition.args]
