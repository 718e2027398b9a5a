"""Read `Family(param=value)`, as people name tasks."""

import re
from collections.abc import Iterable

from luigi_swf._protocol.limits import SHOWN_VALUE_CHARS
from luigi_swf._text import cut

CALL = re.compile(r"([^\s(]+)\s*(?:\((.*)\))?", re.DOTALL)


def is_named(text: str, task_id: str, family: str, params: dict[str, str]) -> bool:
    call = CALL.fullmatch(text := text.strip())
    is_called = call and call[1] == family and has_arguments(params, call[2] or "")
    return text == task_id or bool(is_called)


def has_arguments(params: dict[str, str], text: str) -> bool:
    """Tell whether what stands in the brackets of `Family(param=value)` fits these parameters."""
    given = arguments(text, params)
    return given is not None and all(
        params[name].strip() in (cut(each, SHOWN_VALUE_CHARS) for each in (value, unquoted(value)))
        for name, value in given.items()
    )


def arguments(text: str, known: Iterable[str]) -> dict[str, str] | None:
    """Split at the task's own parameter names, because values may hold commas and `=`."""
    choices = "|".join(map(re.escape, known)) or "(?!)"
    before, *parts = re.split(rf"(?:^|,)\s*({choices})\s*=", text.strip())
    if before:
        return None
    return {name: value.strip() for name, value in zip(parts[::2], parts[1::2], strict=True)}


def unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" else text
