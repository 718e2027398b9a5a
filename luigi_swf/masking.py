"""Keep the values of private parameters out of text that others can read."""

import json
import re
from collections.abc import Iterator, Mapping

MASK = "***"
_SHORT = 4
_DISTINCTIVE = 8


class Secrets:
    def __init__(self) -> None:
        self.texts: set[str] = set()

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
