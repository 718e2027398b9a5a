"""Write parameter values as JSON that keeps their types.

None, booleans, integers, finite floats and strings stand for themselves. Any other value is a
list of a tag and its parts. Decoding calls no constructor but those named here.
"""

import base64
import datetime as dt
import enum
import math
import pathlib
import uuid
import zoneinfo
from collections import OrderedDict
from collections.abc import Callable
from decimal import Decimal
from fractions import Fraction
from typing import Any

import luigi
from luigi import date_interval
from luigi.freezing import FrozenOrderedDict

from luigi_swf._pipeline.transport import imports
from luigi_swf._protocol.payload import compact
from luigi_swf.errors import PipelineError


class Unencodable(Exception):
    """The value would not come back as it is."""


PLAIN = frozenset({type(None), bool, int, str})
_COLLECTIONS: dict[str, Any] = {kind.__name__: kind for kind in (tuple, list, set, frozenset)}
_MAPPINGS: dict[str, Any] = {kind.__name__: kind for kind in (dict, OrderedDict, FrozenOrderedDict)}
_TEXTUAL: dict[str, tuple[type, Callable[[str], object]]] = {
    "float": (float, float),
    "complex": (complex, complex),
    "date": (dt.date, dt.date.fromisoformat),
    "Decimal": (Decimal, Decimal),
    "Fraction": (Fraction, Fraction),
    "UUID": (uuid.UUID, uuid.UUID),
    "PosixPath": (pathlib.PosixPath, pathlib.PosixPath),
    "PurePosixPath": (pathlib.PurePosixPath, pathlib.PurePosixPath),
    **{
        kind.__name__: (kind, kind.parse)
        for kind in (
            date_interval.Date,
            date_interval.Week,
            date_interval.Month,
            date_interval.Year,
            date_interval.Custom,
        )
    },
}
_CLOCKS: dict[str, Any] = {"datetime": dt.datetime, "time": dt.time}


def encode(value: Any) -> Any:
    kind = type(value)
    tag = kind.__name__
    if kind in PLAIN or (kind is float and math.isfinite(value)):
        return value
    if _COLLECTIONS.get(tag) is kind:
        return [tag, *map(encode, value)]
    if _MAPPINGS.get(tag) is kind:
        return [tag, *(encode(part) for item in value.items() for part in item)]
    if tag in _TEXTUAL and _TEXTUAL[tag][0] is kind:
        return [tag, str(value)]
    if _CLOCKS.get(tag) is kind:
        return [tag, value.replace(tzinfo=None).isoformat(), _zone(value.tzinfo), value.fold]
    if kind is dt.timedelta:
        return [tag, value.days, value.seconds, value.microseconds]
    if kind is bytes:
        return [tag, base64.b64encode(value).decode()]
    if issubclass(kind, tuple) and hasattr(kind, "_fields") and imports.is_reachable(kind):
        return ["namedtuple", kind.__module__, kind.__qualname__, *map(encode, value)]
    is_member = issubclass(kind, enum.Enum) and value.name in kind.__members__
    if is_member and imports.is_reachable(kind):
        return ["enum", kind.__module__, kind.__qualname__, value.name]
    if issubclass(kind, type) and issubclass(value, luigi.Task) and imports.is_reachable(value):
        return ["task-class", imports.name_of(value)]
    raise Unencodable(tag)


def as_text(value: Any) -> str | None:
    """Return a value's encoding as JSON text, or None if it has none."""
    try:
        return compact(encode(value))
    except Unencodable:
        return None


def decode(data: Any) -> Any:
    if not isinstance(data, list):
        return data
    tag, *parts = data
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](map(decode, parts))
    if tag in _MAPPINGS:
        items = zip(map(decode, parts[::2]), map(decode, parts[1::2]), strict=True)
        return _MAPPINGS[tag](items)
    if tag in _TEXTUAL:
        return _TEXTUAL[tag][1](parts[0])
    if tag in _CLOCKS:
        return _CLOCKS[tag].fromisoformat(parts[0]).replace(tzinfo=decode(parts[1]), fold=parts[2])
    if tag == "offset":
        return dt.timezone(decode(parts[0]), *parts[1:])
    if tag == "zone":
        return zoneinfo.ZoneInfo(parts[0])
    if tag == "timedelta":
        return dt.timedelta(*parts)
    if tag == "bytes":
        return base64.b64decode(parts[0])
    if tag == "enum":
        kind = imports.locate(parts[0], parts[1])
        if not isinstance(kind, enum.EnumMeta):
            raise PipelineError(f"{parts[0]}.{parts[1]} is not an enum")
        return kind[parts[2]]
    if tag == "namedtuple":
        kind = imports.locate(parts[0], parts[1])
        if not (isinstance(kind, type) and issubclass(kind, tuple)):
            raise PipelineError(f"{parts[0]}.{parts[1]} is not a named tuple")
        return tuple.__new__(kind, map(decode, parts[2:]))
    if tag == "task-class":
        return imports.task_class(parts[0])
    raise PipelineError(f"a parameter has the unknown type {tag!r}")


def _zone(zone: dt.tzinfo | None) -> Any:
    if zone is None:
        return None
    if type(zone) is dt.timezone:
        offset = zone.utcoffset(None)
        is_named = zone.tzname(None) != dt.timezone(offset).tzname(None)
        return ["offset", encode(offset), *([zone.tzname(None)] if is_named else [])]
    if type(zone) is zoneinfo.ZoneInfo and zone.key:
        return ["zone", zone.key]
    raise Unencodable(type(zone).__name__)
