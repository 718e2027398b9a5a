"""Match what a person has typed into a search against a run or a task."""

from collections.abc import Iterable

from luigi_swf._protocol.calls import is_named

# Ids are partly random, so a shorter word turns up in them by chance.
_LEAST_ID_CHARS = 8


def is_in_ids(word: str, ids: Iterable[str]) -> bool:
    return len(word) >= _LEAST_ID_CHARS and any(word in each.lower() for each in ids)


def is_call_of(text: str, family: str, params: dict[str, str]) -> bool:
    """Tell whether the text is `Family(param=value)`, with some of these parameters."""
    return "(" in text and is_named(text, "", family, params)
