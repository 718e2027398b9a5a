"""Prepare text for people to read: mask secrets, cut it short, and make it safe to print."""

import json
import re
import threading
from collections.abc import Iterable, Iterator, Mapping

MASK = "***"
_SHORT = 4
_DISTINCTIVE = 8
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_DRAWING = re.compile(r"([\r\n]|\x1b\[[0-9;?]{0,40}[mKJAFGhl])")


def printable(text: str) -> str:
    """Spell out escapes and other control characters. Tabs and line breaks stay."""
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def as_last_drawn(text: str) -> str:
    """Drop colours, and keep only the last state of each line that a progress bar redraws."""
    lines, row, is_at_start = [""], 0, False
    for index, part in enumerate(_DRAWING.split(text)):
        if not index % 2:
            if part:
                lines[row], is_at_start = part if is_at_start else lines[row] + part, False
        elif part == "\n":
            row, is_at_start = row + 1, True
            lines += [""] * (row == len(lines))
        elif part == "\r" or part.endswith("G"):
            is_at_start = True
        elif part[-1] in "AF":
            rows_up = int(part[2:-1]) if part[2:-1].isdecimal() else 1
            row, is_at_start = max(0, row - rows_up), True
    return "\n".join(lines)


def one_line(text: str) -> str:
    return printable(" ".join(line.strip() for line in text.splitlines() if line.strip()))


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def duration(seconds: float) -> str:
    """For example "4.2 s", "1 min 15 s" or "26 h"."""
    if seconds < 59.95:
        return f"{max(0, seconds):.1f} s"
    if seconds < 3599.5:
        parts = dict(zip(("min", "s"), divmod(round(seconds), 60), strict=True))
    else:
        parts = dict(zip(("h", "min"), divmod(round(seconds / 60), 60), strict=True))
    return " ".join(f"{count} {unit}" for unit, count in parts.items() if count)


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


class Secrets:
    """The values of private parameters, in every spelling that a text might hold."""

    def __init__(self) -> None:
        self.texts: set[str] = set()
        self._adding = threading.Lock()

    def add(self, texts: Iterable[str]) -> None:
        """Safe while another thread masks."""
        with self._adding:
            self.texts = self.texts.union(texts)

    def mask(self, text: str) -> str:
        for secret in sorted((each for each in self.texts if each in text), key=len, reverse=True):
            if len(secret) >= _SHORT:
                text = text.replace(secret, MASK)
            else:
                text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", MASK, text)
        return text


def spellings(value: object) -> set[str]:
    """Return the forms in which a value, or a telling part of it, shows up in messages."""
    if value is None or isinstance(value, bool) or value in ("", (), [], {}):
        return set()
    texts = {str(value), *_parts(value)}
    escaped = {escape(text)[1:-1] for text in texts for escape in (repr, ascii, json.dumps)}
    return {text for text in texts | escaped if text.strip()}


def _parts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        if len(value) >= _SHORT:
            yield value
        # Logs are masked line by line.
        yield from (line for raw in value.splitlines() if len(line := raw.strip()) >= _DISTINCTIVE)
    elif isinstance(value, Mapping | list | tuple | set | frozenset):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _parts(item)
