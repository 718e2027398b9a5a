"""Read what people type for a schedule, and show schedules as text."""

import re
import shlex
import zoneinfo
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any

from cronsim import CronSim, CronSimError

from luigi_swf._cli import story_text
from luigi_swf._cli.layout import table
from luigi_swf._client.reading.listing import shown_status
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.schedule import PLACEHOLDERS, Definition
from luigi_swf._text import duration, one_line
from luigi_swf.errors import LuigiSwfError

_NICKNAMES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_UNITS = {"": 1, "s": 1, "m": 60, "h": 3600, "d": 86_400}
_ARGS_CHARS = 8_000
_FIELDS: dict[str, tuple[str, Callable[[Any], str]]] = {
    "cron": ("--cron", shlex.quote),
    "zone": ("--tz", str),
    "args": ("task", shlex.join),
    "task_list": ("--task-list", str),
    "overlap": ("--overlap", str),
    "catch_up": ("--catch-up", duration),
    "version": ("--version", str),
    "priority": ("--priority", str),
    "max_running": ("--max-running", str),
    "lost_timeout": ("worker-lost-timeout", duration),
    "stalled_after": ("stalled-after-sec", duration),
}


def name(text: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_][\w.-]{0,99}", text := text.strip(), re.ASCII):
        raise LuigiSwfError(
            f"a schedule's name is up to 100 letters, digits, _, - and ., not {text!r}"
        )
    return text


def cron(text: str) -> str:
    expression = _NICKNAMES.get(text.strip().lower(), " ".join(text.split()))
    if len(expression.split()) != 5:
        raise LuigiSwfError(
            f"--cron takes five fields, in quotes (minute hour day month weekday), not {text!r}"
        )
    try:
        next(CronSim(expression, datetime.now()))
    except CronSimError as error:
        raise LuigiSwfError(f"--cron {text!r}: {str(error).lower()}") from None
    except StopIteration:
        raise LuigiSwfError(f"--cron {text!r} never comes true") from None
    return expression


def zone(text: str) -> str:
    known = {each.lower(): each for each in zoneinfo.available_timezones() - {"localtime"}}
    if (found := known.get(text.strip().lower() or "utc")) is None:
        raise LuigiSwfError(f"--tz takes a zone's name, such as Europe/Berlin, not {text!r}")
    return found


def seconds(text: str) -> float:
    match = re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([smhd]?)", text.strip().lower())
    if not match:
        raise LuigiSwfError(
            f"--catch-up takes seconds, or a time such as 90m, 12h or 7d, not {text!r}"
        )
    return float(match[1]) * _UNITS[match[2]]


def check_args(words: list[str]) -> None:
    if sum(map(len, words)) + len(words) > _ARGS_CHARS:
        raise LuigiSwfError(f"a schedule's command line may have {_ARGS_CHARS:,} characters")
    for found in re.findall(r"\{ *[A-Za-z_]+ *\}", " ".join(words)):
        if found[1:-1] not in PLACEHOLDERS:
            choices = ", ".join(f"{{{each}}}" for each in PLACEHOLDERS)
            raise LuigiSwfError(
                f"{found} is not a time that a schedule fills in: those are {choices}"
            )


def changes(old: Definition, new: Definition) -> Iterator[str]:
    for field, (label, show) in _FIELDS.items():
        if (values := (getattr(old, field), getattr(new, field)))[0] != values[1]:
            before, after = ("none" if each is None else show(each) for each in values)
            yield one_line(f"{label}: {before} -> {after}")


def listing(schedules: list[Json]) -> str:
    rows = [("SCHEDULE", "CRON", "NEXT", "LAST", "OUTCOME")]
    for each in schedules:
        last: Json = each["outcomes"][0] if each["outcomes"] else {"time": None, "result": "-"}
        outcome = _time(each, last["time"]), shown_status(last["result"])
        rows.append((each["name"], each["cron"], _next(each), *outcome))
    notes = [one_line(f"{each['name']}: {each['note']}") for each in schedules if each["note"]]
    return "\n".join([table(rows), *notes])


def details(schedule: Json) -> Iterator[str]:
    rows = {
        "Schedule": schedule["name"],
        "Cron": f"{schedule['cron']} ({schedule['tz']})",
        "Task": shlex.join(schedule["args"]),
        "Task list": schedule["task_list"],
        "Overlap": schedule["overlap"],
        "Catch-up": duration(schedule["catch_up"]),
        "Next": _next(schedule),
        "Note": schedule["note"],
    }
    yield from (f"{label:<10} {one_line(text)}" for label, text in rows.items() if text)
    if outcomes := schedule["outcomes"]:
        yield ""
        runs = [
            (_time(schedule, o["time"]), shown_status(o["result"]), _about(o)) for o in outcomes
        ]
        yield table([("TIME", "OUTCOME", "WORKFLOW OR REASON"), *runs])
    if schedule["changes"]:
        yield from ("", "Latest changes")
        yield from story_text.lines(schedule["changes"], clock=lambda time: _time(schedule, time))


def _about(outcome: Json) -> str:
    return ": ".join(filter(None, (outcome["workflow_id"], outcome["reason"])))


def _next(schedule: Json) -> str:
    return "paused" if schedule["paused"] else _time(schedule, schedule["next"])


def _time(schedule: Json, time: float | None) -> str:
    if time is None:
        return "-"
    return f"{datetime.fromtimestamp(time, zoneinfo.ZoneInfo(schedule['tz'])):%Y-%m-%d %H:%M %Z}"
