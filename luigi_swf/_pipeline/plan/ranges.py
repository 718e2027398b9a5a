"""Tell when one of Luigi's Range tasks has left days out, which it does without a word."""

import shlex
from collections.abc import Iterable
from contextlib import suppress
from datetime import datetime
from functools import cache
from typing import Any

from luigi_swf._pipeline import dates, luigi_internals
from luigi_swf._protocol.names import BACKFILL_COMMAND
from luigi_swf._text import plural

_notes: dict[str, str] = {}  # by task id


@cache
def watch() -> None:
    """Listen to every Range task from now on, so that storage need not be asked again."""
    luigi_internals.on_range_checked(_note)


def notes(task_ids: Iterable[str] | None = None) -> list[str]:
    """Return what these Range tasks have left out, or all that this process has seen."""
    return [_notes[each] for each in (_notes if task_ids is None else task_ids) if each in _notes]


def _note(task: Any, missing: list[datetime], window_start: datetime) -> None:
    with suppress(Exception):  # A pipeline's own kind of Range may count something else.
        if text := _left_out(task, missing, window_start):
            _notes[task.task_id] = text


def _left_out(task: Any, missing: list[datetime], window_start: datetime) -> str:
    start = dict(task.get_params())["start"]
    unit, causes, unseen = dates.unit_of(start) or "date", [], []
    if task.start:
        stop = task.parameter_to_datetime(task.stop) if task.stop else window_start
        unseen = task.finite_datetimes(
            task.parameter_to_datetime(task.start), min(stop, window_start)
        )
    if (extra := len(missing) - task.task_limit) > 0:
        causes.append(f"{plural(extra, f'missing {unit}')} beyond its task_limit")
    if unseen:
        causes.append(f"{plural(len(unseen), unit)} too old for it to look at")
    if not causes:
        return ""
    whole = [*unseen, *missing]
    first, last = (start.serialize(task.datetime_to_parameter(whole[n])) for n in (0, -1))
    family = task.of_cls.get_task_family()
    words = ["--from", first, "--to", last, *["--param", task.param_name] * bool(task.param_name)]
    command = shlex.join([*words, "--module", task.of_cls.__module__, family])
    flags = " (add its of_params as flags)" if task.of_params else ""
    return (
        f"{task.get_task_family()} of {family} has left out {', and '.join(causes)}. "
        f"To do them all{flags}: {BACKFILL_COMMAND} {command}"
    )
