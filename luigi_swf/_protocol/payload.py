"""Turn a message into the text of an SWF field, and back.

A payload is ASCII: JSON whose member `v` names its format. One that is too long to read anyway is
stored as `z:` and that JSON compressed.
"""

import base64
import json
import zlib
from typing import Any

from luigi_swf._protocol import older
from luigi_swf._protocol.formats import NEWEST_FORMAT
from luigi_swf._protocol.limits import MESSAGE_BYTES, PAYLOAD_CHARS
from luigi_swf.errors import FormatError

Json = dict[str, Any]

COMPRESSED = "z:"
_READABLE_CHARS = 4_000
compact = json.JSONEncoder(separators=(",", ":")).encode
# What reading a message of the wrong shape can raise.
MALFORMED = (FormatError, LookupError, TypeError, ValueError, AttributeError, OverflowError)


class NewerFormat(FormatError):
    """A later release wrote the payload. A daemon leaves it to one of that release."""


def encode(message: Json) -> str:
    text = compact({"v": NEWEST_FORMAT, **message})
    if len(text) <= _READABLE_CHARS:
        return text
    return COMPRESSED + base64.b64encode(zlib.compress(text.encode(), 4)).decode()


def decode(text: str | None) -> Json:
    return decode_with_format(text)[0]


def decode_with_format(text: str | None) -> tuple[Json, int]:
    try:
        message = json.loads(whole := _inflated(text or ""))
    except (ValueError, zlib.error, RecursionError):
        message = None
    if not isinstance(message, dict) or not isinstance(message.get("v"), int):
        raise FormatError(f"not written by luigi-swf 1.0 or later: {(text or '')[:60]!r}")
    if (moved := older.with_moved_classes(whole, message["v"])) != whole:
        message = json.loads(moved)
    format = message.pop("v")
    if format > NEWEST_FORMAT:
        raise NewerFormat(
            f"written in format {format}, but this luigi-swf reads up to {NEWEST_FORMAT}: "
            "upgrade it"
        )
    try:
        older.upgrade(message, format)
    except (AttributeError, TypeError, ValueError) as error:
        raise FormatError(f"not a payload of format {format}: {error}") from error
    return message, format


def _inflated(text: str) -> str:
    if not text.startswith(COMPRESSED):
        return text
    return zlib.decompressobj().decompress(base64.b64decode(text[2:]), MESSAGE_BYTES).decode()


def as_text(part: object) -> str:
    """Return a part of a message as JSON text, unless it is that already."""
    return part if isinstance(part, str) else compact(part)


def fits(text: str) -> bool:
    return len(text) <= PAYLOAD_CHARS
