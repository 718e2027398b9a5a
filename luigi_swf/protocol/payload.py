"""Turn a message into the text of an SWF field, and back.

A payload is ASCII: JSON with a format version `v`, or `z:` and that JSON compressed when it is
too long to read anyway. One that fits no field travels as numbered pieces.
"""

import base64
import json
import zlib
from typing import Any

from luigi_swf.errors import FormatError
from luigi_swf.protocol.limits import MESSAGE_BYTES, PAYLOAD_CHARS
from luigi_swf.protocol.names import digest

Json = dict[str, Any]

VERSION = 1
_COMPRESSED = "z:"
_READABLE_CHARS = 4_000
_PIECE_CHARS = PAYLOAD_CHARS - 200
compact = json.JSONEncoder(separators=(",", ":")).encode


def encode(message: Json) -> str:
    text = compact({"v": VERSION, **message})
    if len(text) <= _READABLE_CHARS:
        return text
    return _COMPRESSED + base64.b64encode(zlib.compress(text.encode(), 4)).decode()


def decode(text: str | None) -> Json:
    try:
        message = json.loads(_inflated(text or ""))
    except (ValueError, zlib.error, RecursionError):
        message = None
    if not isinstance(message, dict) or not isinstance(message.get("v"), int):
        raise FormatError(f"not written by luigi-swf 1.0 or later: {(text or '')[:60]!r}")
    version = message.pop("v")
    if version > VERSION:
        raise FormatError(
            f"written in format {version}, but this luigi-swf reads up to {VERSION}: upgrade it"
        )
    return message


def _inflated(text: str) -> str | bytes:
    if not text.startswith(_COMPRESSED):
        return text
    return zlib.decompressobj().decompress(base64.b64decode(text[2:]), MESSAGE_BYTES)


def as_text(part: object) -> str:
    """Return a part of a message as JSON text, unless it is that already."""
    return part if isinstance(part, str) else compact(part)


def fits(text: str) -> bool:
    return len(text) <= PAYLOAD_CHARS


class Parcel:
    """A payload cut into pieces that each fit a field."""

    def __init__(self, text: str) -> None:
        self.name = digest([text])
        parts = [text[start : start + _PIECE_CHARS] for start in range(0, len(text), _PIECE_CHARS)]
        self.pieces = [f"{self.name} {n} {len(parts)} {part}" for n, part in enumerate(parts)]


class Parcels:
    """Collects pieces, which may come in any order and more than once."""

    def __init__(self) -> None:
        self._parts: dict[str, dict[int, str]] = {}
        self._sizes: dict[str, int] = {}

    def add(self, piece: str) -> str:
        """Keep a piece and return its parcel's name. Raises ValueError for other text."""
        name, number, size, part = piece.split(" ", 3)
        self._sizes[name] = int(size)
        self._parts.setdefault(name, {})[int(number)] = part
        return name

    def discard(self, name: str) -> None:
        self._parts.pop(name, None)
        self._sizes.pop(name, None)

    def has(self, name: str, number: int) -> bool:
        return number in self._parts.get(name, ())

    def whole(self, name: str) -> str | None:
        parts = self._parts.get(name)
        if not parts or len(parts) < self._sizes[name]:
            return None
        text = "".join(parts[number] for number in sorted(parts))
        return text if digest([text]) == name else None


def cut(text: str, limit: int) -> str:
    """Keep the start of a text. The limit holds in UTF-16 units too."""
    text = _clean(text[: limit + 1])
    if _units(text) <= limit:
        return text
    return text.encode("utf-16-le")[: 2 * (limit - 3)].decode("utf-16-le", "ignore") + "..."


def cut_middle(text: str, limit: int) -> str:
    """Keep mostly the end of a text, where a traceback says what went wrong."""
    text = _clean(text)
    if _units(text) <= limit:
        return text
    head = cut(text, limit // 4) + "\n[cut]\n"
    tail = text.encode("utf-16-le")[-2 * (limit - _units(head)) :]
    return head + tail.decode("utf-16-le", "ignore")


def _clean(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2
