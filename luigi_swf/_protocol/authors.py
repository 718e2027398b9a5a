"""Who did something, and why. It is the caller's own claim, and nothing depends on it.

An author has a "user" and a "machine", and may have a "reason" and a "via". It is stored as "by"
in a launch and in messages to a schedule or the broker. In a signal that people may also type, and
in a termination's details, it is a payload on the first line.
"""

from contextlib import suppress

from luigi_swf._protocol import payload
from luigi_swf._protocol.limits import REASON_CHARS
from luigi_swf._protocol.payload import Json
from luigi_swf._text import cut
from luigi_swf.errors import FormatError

Author = dict[str, str]  # empty if nobody is named

# With these, a payload of one author is never long enough to be compressed.
_CHARS = {"user": 64, "machine": 100, "via": 20, "reason": REASON_CHARS}


def read(stored: object) -> Author:
    """Return the fields of a stored author that have the right shape. Anyone may send a signal."""
    given = stored if isinstance(stored, dict) else {}
    return {
        name: cut(text, chars)
        for name, chars in _CHARS.items()
        if isinstance(text := given.get(name), str) and text
    }


def line(by: Author) -> str:
    return payload.encode({"by": by})


def split(text: str) -> tuple[Author, str]:
    """Return the author on the first line, if there is one, and the rest."""
    first, _, rest = text.partition("\n")
    with suppress(FormatError):
        if first.startswith("{") and "by" in (message := payload.decode(first)):
            return read(message["by"]), rest
    return {}, text


def change(time: float, kind: str, text: str, by: object = None) -> Json:
    """Return what a schedule or the broker keeps of something that a person has done."""
    return {"time": time, "kind": kind, "text": text, "by": read(by)}
