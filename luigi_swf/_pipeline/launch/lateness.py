"""Tell whether a late firing would run for another time than its own."""

import datetime as dt
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

import luigi
from luigi.cmdline_parser import CmdlineParser
from luigi.task import flatten
from luigi.tools.range import RangeBase

from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.transport import defaults
from luigi_swf._protocol.payload import Json

# Nothing is asked whether it is complete, so the graph may have no end.
_MOST_TASKS = 200
_DAY, _HOUR = "%F", "%F %H"


def why_missed(root: luigi.Task, due: Json) -> str | None:
    """Say why it is too late to launch this root, or return None.

    Call while the root's command line is in force.
    """
    is_overtaken = due["next"] is not None and time.time() >= due["next"]
    is_new_day, is_new_hour = (_has_changed(unit, due) for unit in (_DAY, _HOUR))
    if not (is_new_hour or is_overtaken):
        return None
    for cause, param in causes(root, due["is_named"], _MOST_TASKS):
        if is_new_day:
            return f"its day has passed, and {cause}"
        is_past = is_overtaken or isinstance(param, luigi.DateHourParameter)
        if param and is_past and not _is_daily(param):
            return f"its time has passed, and {cause}"
    return None


def causes(root: luigi.Task, is_named: bool, most_tasks: int = 0) -> Iterator[tuple[str, Any]]:
    """Yield each way in which it takes its time from the clock, with the Parameter if it has one.

    `is_named` says that the command line has a placeholder.
    """
    if isinstance(root, RangeBase):
        return  # It makes up for past times by itself.
    fix = "pass the time with a placeholder such as {date}"
    for label, param in _defaults_used(most_tasks):
        yield f"{label} is left to a default from the clock: {fix}", param
    if not is_named:
        yield f"the command line does not tell the task its day: {fix}", None


def _has_changed(unit: str, due: Json) -> bool:
    """Tell whether the day or hour has changed since the firing was due, in any of three zones.

    The code may read the clock in this machine's zone, in the schedule's, or in UTC.
    """
    return any(
        dt.datetime.fromtimestamp(due["time"], zone).strftime(unit)
        != dt.datetime.fromtimestamp(time.time(), zone).strftime(unit)
        for zone in (None, ZoneInfo(due["zone"]), dt.timezone.utc)
    )


def _is_daily(param: Any) -> bool:
    is_dated = isinstance(param, luigi.DateParameter | luigi.DateIntervalParameter)
    return is_dated or type(luigi_internals.default_of(param)) is dt.date


def _defaults_used(most_tasks: int) -> list[tuple[str, Any]]:
    """Find the clock's defaults that the root, the first tasks below it or a Config is left to."""
    clocked = defaults.from_the_clock()
    if not clocked:
        return []
    with luigi_internals.values_not_given() as asked:
        parser: Any = CmdlineParser.get_instance()
        tasks = [parser.get_task_obj()]
        for task in islice(tasks, most_tasks):  # The list grows meanwhile.
            with suppress(Exception):  # Planning reports it, if it ever gets this far.
                tasks += [each for each in flatten(task.requires()) if isinstance(each, luigi.Task)]
    # A Config may first be built in run().
    for cls in luigi_internals.task_classes():
        if issubclass(cls, luigi.Config):
            asked += [(cls.get_task_family(), *each) for each in cls.get_params()]
    return [
        (f"{family}.{name}", param)
        for family, name, param in dict.fromkeys(asked)
        if param in clocked and luigi_internals.falls_to_default(param, family, name)
    ]
