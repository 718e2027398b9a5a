"""Hold parameter defaults steady for a whole run.

`default=date.today()` is worked out at import, so it differs between machines and over midnight.
Only two sorts of default enter the history, because one that was read from the environment may
be a secret: those that tell the time, and those that a task of the workflow shows anyway.
"""

import datetime as dt
import re
import time
from collections.abc import Iterable
from functools import cache
from typing import Any

import luigi
from luigi.date_interval import DateInterval
from luigi.parameter import _no_value
from luigi.task_register import Register

from luigi_swf._pipeline import imports, parameters, values
from luigi_swf._protocol.limits import YEAR_SECONDS
from luigi_swf._protocol.payload import Json

_LONGEST_CHARS = 300
_MONTH = re.compile(r"(20\d\d)\D?([01]\d)")

_held: Json = {}
_pinned: set[type] = set()


def to_carry(tasks: Iterable[luigi.Task]) -> Json:
    used = set()
    for task in tasks:
        for name, (key, param) in _pinnable(type(task)).items():
            if key not in used and parameters.is_same(task.param_kwargs[name], param._default):
                used.add(key)
    candidates = dict(item for cls in Register._reg for item in _pinnable(cls).values())
    shown = [candidates[key]._default for key in used if key in candidates]
    carried: Json = {}
    for key, param in candidates.items():
        default = param._default
        is_shown = key in used or any(default is value for value in shown if _is_rare(value))
        is_literal = default is None or isinstance(default, bool)
        if not is_literal and (is_shown or _tells_the_time(default)):
            carried |= _encoded(key, default)
    return carried


def hold(carried: Json) -> None:
    """Use these defaults for every task that is constructed from now on."""
    if carried.keys() - _held.keys():
        _held.update(carried)
        _pinned.clear()


def pin(cls: type[luigi.Task]) -> bool:
    """Put the held defaults into a class. Return False if it has them already."""
    if cls in _pinned:
        return False
    _pinned.add(cls)
    for key, param in _pinnable(cls).values():
        module, _, rest = key.partition(":")
        aliases = (key, f"{imports.SCRIPT}:{rest}") if module in imports.script_names else (key,)
        for alias in _held.keys() & aliases:
            param._default = values.decode(_held[alias])
    return True


@cache
def _pinnable(cls: type[luigi.Task]) -> dict[str, tuple[str, Any]]:
    """Name each default after the class that declares it. A factory's classes have no such name."""
    found = {}
    for name, param in parameters.of_class(cls).items():
        owner = next(base for base in cls.__mro__ if name in vars(base))
        is_ours = owner.__module__.partition(".")[0] != "luigi" and imports.is_reachable(owner)
        has_default = param._default is not _no_value
        if is_ours and has_default and name not in parameters.private_names(cls):
            found[name] = (f"{owner.__module__}:{owner.__qualname__}.{name}", param)
    return found


def _encoded(key: str, default: object) -> Json:
    try:
        data = values.encode(default)
    except values.Unencodable:
        return {}
    return {key: data} if len(repr(data)) <= _LONGEST_CHARS else {}


def _is_rare(value: object) -> bool:
    """Python shares small numbers and short strings, so their identity says nothing."""
    return len(str(value)) >= 8


def _tells_the_time(value: Any) -> bool:
    if isinstance(value, dt.date | DateInterval):
        return True
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_tells_the_time, value))
    now, today = time.time(), dt.date.today()
    is_number = isinstance(value, int | float) and 0 < value < 1e20
    if is_number and any(abs(value / 1000**power - now) < YEAR_SECONDS for power in range(4)):
        return True
    months = (12 * int(year) + int(month) for year, month in _MONTH.findall(str(value)))
    return any(abs(month - (12 * today.year + today.month)) <= 1 for month in months)
