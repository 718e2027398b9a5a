"""What an execution's tags say about it, since SWF's listings show tags but no input.

A tag may hold only letters, digits, whitespace and `_ . : / = + - @`. So a parameter is written as
`name=value+`, escaped as in a URL but with `@` for `%`. Format 2 wrote JSON, which is still read.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from urllib.parse import quote, unquote

from luigi_swf._protocol.limits import SHOWN_VALUE_CHARS
from luigi_swf._protocol.names import digest
from luigi_swf._text import cut

# SWF allows five tags of 256 characters. The broker's and `again` are the other two.
_PIECES = 3
_PIECE_CHARS = 256 - len("p0=")
_PIECE = re.compile(r"p\d=")
_JSON_PIECE = re.compile(r"params\d=")
_MORE = "..."
_AGAIN = "again="
_VALUE_CHARS = (SHOWN_VALUE_CHARS, 100, 50, 25)


def again(wf_run_id: str) -> str:
    """The tag of the executions that `retry` or `rerun` has started from one launch."""
    return f"{_AGAIN}{digest([wf_run_id])}"


def is_started_again(tags: Sequence[str]) -> bool:
    return any(tag.startswith(_AGAIN) for tag in tags)


def of_params(params: dict[str, str], are_all: bool = True) -> list[str]:
    """Return tags that hold a root's public parameters.

    If they do not fit, long values are cut and then the last dropped.
    """
    room = _PIECES * _PIECE_CHARS - len(_MORE)
    for limit in _VALUE_CHARS:
        kept = {name: cut(value, limit) for name, value in params.items()}
        if len(_written(kept)) <= room:
            break
    while len(text := _written(kept)) > room:
        kept.popitem()
    text += _MORE * (kept != params or not are_all)
    starts = range(0, len(text) or 1, _PIECE_CHARS)
    return [f"p{n}={text[at : at + _PIECE_CHARS]}" for n, at in enumerate(starts)]


def params_in(tags: Sequence[str]) -> dict[str, str] | None:
    """Return the root's parameters, or None if the tags are not ours or come from format 1."""
    with suppress(ValueError, RecursionError):
        if any(map(_PIECE.match, tags)):
            *pairs, rest = _joined(tags, _PIECE).split("+")
            is_ours = rest in ("", _MORE)
            return dict(map(_read_pair, pairs)) if is_ours else None
        found = json.loads(_joined(tags, _JSON_PIECE).removesuffix(_MORE))
        if isinstance(found, dict) and all(isinstance(each, str) for each in found.values()):
            return found
    return None


def hold_all_params(tags: Sequence[str]) -> bool:
    text = _joined(tags, _PIECE) or _joined(tags, _JSON_PIECE)
    return params_in(tags) is not None and not text.endswith(_MORE)


def renewed(tags: Sequence[str]) -> list[str]:
    """Return a run's tags for the next run, with those of format 2 written as SWF allows."""
    others = [tag for tag in tags if not _JSON_PIECE.match(tag)]
    params = params_in(tags) if len(others) < len(tags) else None
    return others if params is None else others + of_params(params, hold_all_params(tags))


def _written(params: dict[str, str]) -> str:
    return "".join(f"{_escaped(name)}={_escaped(value)}+" for name, value in params.items())


def _escaped(text: str) -> str:
    return quote(text, "/:", errors="surrogatepass").replace("~", "%7E").replace("%", "@")


def _read_pair(pair: str) -> tuple[str, str]:
    name, value = (unquote(t.replace("@", "%"), errors="surrogatepass") for t in pair.split("="))
    return name, value


def _joined(tags: Sequence[str], piece: re.Pattern[str]) -> str:
    return "".join(tag.partition("=")[2] for tag in sorted(tags) if piece.match(tag))
