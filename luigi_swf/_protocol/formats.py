"""The stored formats, and which fields of a message belong to each.

An execution keeps the format that it was launched with, so every message is written in a given
format. A message is a dataclass. Its field names are the stored names, and a field that holds its
default is left out, so the defaults are part of the format too. CONTRIBUTING.md says how to change
one.
"""

from dataclasses import MISSING, field, fields
from functools import cache
from typing import Any, TypeVar, cast

from luigi_swf.errors import FormatError

Value = TypeVar("Value")

NEWEST_FORMAT = 2


def since(format: int, default: Value) -> Value:
    """Declare a field that older formats lack. It is left out of their messages."""
    metadata = {"since": format}
    if isinstance(default, list | dict):
        return field(default_factory=type(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def to_json(message: Any, format: int) -> dict[str, Any]:
    """Return a message's fields, one level deep, without those that hold their default."""
    return {
        name: value
        for name, default in stored_fields(message.__class__, format).items()
        if (value := getattr(message, name)) != default
    }


def from_json(cls: type[Value], data: dict[str, Any]) -> Value:
    try:
        return cls(**data)
    except TypeError as error:
        if unknown := data.keys() - stored_fields(cast(Any, cls), NEWEST_FORMAT).keys():
            raise FormatError(f"{cls.__name__} has the unknown field {min(unknown)!r}") from None
        raise FormatError(f"{cls.__name__} is incomplete: {error}") from None


@cache
def stored_fields(cls: Any, format: int) -> dict[str, Any]:
    """Return the names and defaults of the fields that a message has in a format."""
    return {
        each.name: each.default if each.default_factory is MISSING else each.default_factory()
        for each in fields(cls)
        # A message's format is stored once, as the payload's "v".
        if each.name != "format" and each.metadata.get("since", 1) <= format
    }
