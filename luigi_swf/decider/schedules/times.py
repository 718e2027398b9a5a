"""Cron expressions, time zones, and the times that a command line names."""

import re
from collections.abc import Iterator
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from cronsim import CronSim

from luigi_swf._protocol.schedule import Definition

PLACEHOLDERS = ("date", "yesterday", "hour", "minute")


def after(definition: Definition, time: float) -> Iterator[float]:
    """Yield the scheduled times that are later than this one."""
    for moment in CronSim(definition.cron, local(definition, time)):
        # Around a clock change, two wall times can be one moment, or the next be an earlier one.
        if moment.timestamp() > time:
            yield (time := moment.timestamp())


def local(definition: Definition, time: float) -> datetime:
    return datetime.fromtimestamp(time, ZoneInfo(definition.zone))


def shown(definition: Definition, time: float) -> str:
    return local(definition, time).strftime("%Y-%m-%d %H:%M %Z")


def filled_in(definition: Definition, time: float) -> list[str]:
    """Return the command line for one time, in the formats of Luigi's parameters."""
    moment = local(definition, time)
    values = {
        "date": f"{moment:%Y-%m-%d}",
        "yesterday": f"{moment.date() - timedelta(days=1)}",
        "hour": f"{moment:%Y-%m-%dT%H}",
        "minute": f"{moment:%Y-%m-%dT%H%M}",
    }
    pattern = re.compile(rf"\{{({'|'.join(PLACEHOLDERS)})\}}")
    return [pattern.sub(lambda match: values[match[1]], word) for word in definition.args]
