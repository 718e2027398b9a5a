"""Turn a message into JSON values, and back.

A message is a dataclass. Its field names are the stored names, and a field that holds its default
is left out, so the defaults are part of the format too. CONTRIBUTING.md says how to change one.
"""

from dataclasses import MISSING, fields
from functools import cache
from typing import Any, TypeVar, cast

from luigi_swf.errors import FormatError

Value = TypeVar("Value")

# We write only this format. `older.py` reads the others.
NEWEST_FORMAT = 3


def to_json(message: Any) -> dict[str, Any]:
    """Return a message's fields, one level deep, without those that hold their default."""
    return {
        name: value
        for name, default in stored_fields(message.__class__).items()
        if (value := getattr(message, name)) != default
    }


def from_json(cls: type[Value], data: dict[str, Any]) -> Value:
    try:
        return cls(**data)
    except TypeError as error:
        if unknown := data.keys() - stored_fields(cast(Any, cls)).keys():
            raise FormatError(f"{cls.__name__} has the unknown field {min(unknown)!r}") from None
        raise FormatError(f"{cls.__name__} is incomplete: {error}") from None


@cache
def stored_fields(cls: Any) -> dict[str, Any]:
    """Return the names and defaults of a message's fields."""
    return {
        each.name: each.default if each.default_factory is MISSING else each.default_factory()
        for each in fields(cls)
        if each.name != "format"  # It is stored once, as the payload's "v".
    }
