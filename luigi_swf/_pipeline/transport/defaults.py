"""Hold parameter defaults steady for a whole run. `_protocol/pins.py` explains the keys.

`default=date.today()` is worked out at import, so it differs between machines and over midnight.
But a default that was read from the environment may be a secret. So a value enters the history
only if a task of the workflow shows it anyway, or if it is a date. Of a text that the code builds
from the clock, only the dates in it are published.
"""

import datetime as dt
import json
import os
import re
import time
from collections.abc import Iterable
from functools import cache, lru_cache
from typing import Any, NamedTuple

import luigi
from luigi.date_interval import DateInterval
from luigi.task import flatten

from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.transport import imports, origins, parameters, values
from luigi_swf._protocol.limits import TASK_VALUE_CHARS, YEAR_SECONDS
from luigi_swf._protocol.payload import Json, compact
from luigi_swf._protocol.pins import FORMER, LASTING

_DATE = re.compile(r"(?<!\d)(20\d\d)[-/_.]?(0[1-9]|1[0-2])(?:[-/_.:T ]?\d\d){0,4}(?:\.\d+)?")
_NEAR_MONTHS = 13

_held: Json = {}
_held_by_name: dict[str, Json] = {}  # the same, by default and then by the rest of the key
_pinned: set[type] = set()
_own_values: dict[int, Any] = {}  # what this machine worked out, by the id of the Parameter


class _Default(NamedTuple):
    key: str
    name: str
    param: Any

    @property
    def value(self) -> Any:
        return luigi_internals.default_of(self.param)

    @property
    def origin(self) -> origins.Origin:
        # `@inherits` puts one Parameter into many classes. The first to have it declared it.
        bases = (base for cls in luigi_internals.task_classes() for base in cls.__mro__)
        owner = next(base for base in bases if vars(base).get(self.name) is self.param)
        return origins.named(owner.__module__, f"{owner.__qualname__}.{self.name}")

    def is_used_by(self, task: luigi.Task) -> bool:
        return parameters.is_same(task.param_kwargs[self.name], self.value)


def to_carry(tasks: Iterable[luigi.Task]) -> Json:
    """Return the pins that these tasks call for, and that the workflow lacks."""
    for cls in list(luigi_internals.task_classes()):
        pin(cls)
    used = set()
    for task in tasks:
        for each in _of_class(type(task)):
            if each.key not in used and each.is_used_by(task):
                used.add(each.key)
    candidates = {
        each.key: each for cls in luigi_internals.task_classes() for each in _of_class(cls)
    }
    shown = [candidates[key].value for key in used if key in candidates]
    carried: Json = {}
    for key, default in candidates.items():
        if key not in _held:
            value = default.value
            is_shown = key in used or any(
                value is each and _has_own_identity(each) for each in shown
            )
            carried |= _pins(default, is_shown)
    return {key: value for key, value in carried.items() if key not in _held}


def left_alone(task: luigi.Task, names: Iterable[str]) -> list[str]:
    """Among these parameters, name those that have their default."""
    same = {each.name for each in _of_class(type(task)) if each.is_used_by(task)}
    return [name for name in names if name in same]


def from_the_clock() -> set[Any]:
    """Return the Parameters whose default reads the clock, or is a date that is not written out."""
    found = set()
    for default in (each for cls in luigi_internals.task_classes() for each in _of_class(cls)):
        value, source = default.value, default.origin
        years = re.findall(r"\d{4}", str(value))[:1] if _is_date(value) else ()
        if source.reads_clock or not source.literal_words.issuperset(years):
            found.add(default.param)
    return found


def hold(pins: Json) -> None:
    """Use these defaults for every task that is constructed from now on."""
    if pins.keys() - _held.keys():
        _held.update(pins)
        for key, value in pins.items():
            name = key.partition(FORMER)[0].partition(LASTING)[0]
            _held_by_name.setdefault(name, {})[key.removeprefix(name)] = value
        _pinned.clear()


def pin(cls: type[luigi.Task]) -> None:
    """Put the held defaults into a class."""
    if cls in _pinned:
        return
    _pinned.add(cls)
    for default in _of_class(cls):
        own = _own_values.setdefault(id(default.param), default.value)
        held = _held_for(default)
        if "" in held:
            luigi_internals.set_default(default.param, values.decode(held[""]))
            continue
        for suffix, lasting in held.items():
            if suffix.startswith(LASTING):
                kept = _kept(default, own, suffix.removeprefix(LASTING), lasting)
                if kept is not own:
                    luigi_internals.set_default(default.param, kept)


def outdated() -> frozenset[tuple[str, str]]:
    """Return the name and the former value, as JSON, of each default that a retry has changed."""
    return _outdated(len(_held), len(luigi_internals.task_classes()))


@lru_cache(maxsize=1)
def _outdated(pin_count: int, class_count: int) -> frozenset[tuple[str, str]]:
    found = set()
    for cls in list(luigi_internals.task_classes()) if any(FORMER in key for key in _held) else ():
        for default in _of_class(cls):
            formers = {compact(v) for k, v in _held_for(default).items() if k.startswith(FORMER)}
            if formers:
                pin(cls)
            formers -= {values.as_text(default.value)}
            found |= {(default.name, text) for text in formers}
    return frozenset(found)


@cache
def _of_class(cls: type[luigi.Task]) -> list[_Default]:
    """Name each default after the class that declares it. A factory's classes have no such name."""
    found = []
    for name, param in parameters.of_class(cls).items():
        owner = next(base for base in cls.__mro__ if name in vars(base))
        is_ours = owner.__module__.partition(".")[0] != "luigi" and imports.is_reachable(owner)
        has_default = luigi_internals.has_default(param)
        if is_ours and has_default and name not in parameters.private_names(cls):
            found.append(_Default(f"{owner.__module__}:{owner.__qualname__}.{name}", name, param))
    return found


def _held_for(default: _Default) -> Json:
    """Return a default's pins, by what follows its name in their keys."""
    module, _, rest = default.key.partition(":")
    scripts = _held_by_name.get(f"{imports.SCRIPT}:{rest}", {})
    own = _held_by_name.get(default.key, {})
    return own | scripts if module in imports.script_names else own


def _pins(default: _Default, is_shown: bool) -> Json:
    value = default.value
    if (text := values.as_text(value)) is None:
        return {}
    data, is_date = json.loads(text), _is_date(value)
    dates = [] if is_date else [match[0] for match in _dates_in(text)]
    if not (is_shown or is_date or dates or _is_timestamp(value)):
        return {}
    source = default.origin
    is_number = type(value) in (int, float)
    is_time = is_number and source.reads_clock and str(value) not in os.environ.values()
    is_whole = is_date or ((is_shown or is_time) and len(text) <= TASK_VALUE_CHARS)
    lasting: Json = {"clock": source.reads_clock}
    may_show_dates = dates and (is_shown or _is_made_from_the_clock(value, source))
    if may_show_dates and not (is_whole and source.is_random):
        lasting["dates"] = dates
    is_changeable = source.reads_clock or source.is_random or _is_timestamp(value)
    if is_whole and (is_date or dates or is_changeable):
        lasting["whole"] = data
    pins = {default.key: data} if is_whole else {}
    if len(lasting) > 1:
        pins[f"{default.key}{LASTING}{source.fingerprint}"] = lasting
    return pins


def _kept(default: _Default, own: Any, fingerprint: str, lasting: Json) -> Any:
    """Return the value that a lasting pin gives, or `own` if the code has been corrected since."""
    source = default.origin
    if (text := values.as_text(own)) is None:
        return own
    matches = _dates_in(text)
    if not fingerprint:  # from format 1
        is_kept = _is_date(own) or source.reads_clock or source.is_random
        return values.decode(lasting["whole"]) if is_kept else own
    is_unedited = fingerprint == source.fingerprint
    if not is_unedited and not (lasting["clock"] and source.reads_clock):
        return own
    if matches and len(matches) == len(lasting.get("dates", ())):
        for match, date in reversed(list(zip(matches, lasting["dates"], strict=True))):
            text = text[: match.start()] + date + text[match.end() :]
        return values.decode(json.loads(text))
    if "whole" not in lasting:
        return own
    kept = values.decode(lasting["whole"])
    is_time = type(kept) is type(own) and (_is_date(own) or _is_timestamp(own))
    return kept if is_unedited or is_time else own


def _is_made_from_the_clock(value: object, source: origins.Origin) -> bool:
    """Tell whether the code and the environment account for all of a text but its dates.

    If not, it may be a secret from a file, and the clock may only serve a fallback.
    """
    texts = [str(each) for each in flatten(value)]
    words = origins.WORD.findall
    known = source.literal_words.union(words(" ".join(os.environ.values())))
    return source.reads_clock and known.issuperset(words(_DATE.sub(" ", " ".join(texts))))


def _without_environment(text: str) -> str:
    """Blank out the variables that have a date in them, and leave all else in its place."""
    for value in sorted(os.environ.values(), key=len, reverse=True):
        for spelling in {value, json.dumps(value)[1:-1]} if _DATE.search(value) else ():
            text = text.replace(spelling, " " * len(spelling))
    return text


def _has_own_identity(value: object) -> bool:
    """Tell whether `is` means anything for a value. Python shares small numbers and strings."""
    return len(str(value)) >= 8


def _is_date(value: object) -> bool:
    if isinstance(value, list | tuple):
        return bool(value) and all(map(_is_date, value))
    return isinstance(value, dt.date | DateInterval)


def _is_timestamp(value: Any) -> bool:
    is_number = type(value) in (int, float) and 0 < value < 1e20
    return is_number and any(abs(value / 1000**n - time.time()) < YEAR_SECONDS for n in range(4))


def _dates_in(text: str) -> list[re.Match[str]]:
    if not _DATE.search(text):
        return []
    today = dt.date.today()
    return [
        match
        for match in _DATE.finditer(_without_environment(text))
        if abs(12 * (int(match[1]) - today.year) + int(match[2]) - today.month) <= _NEAR_MONTHS
    ]
