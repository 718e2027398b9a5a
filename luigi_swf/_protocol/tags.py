"""What an execution's tags say about it, since SWF's listings show tags but no input."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress

from luigi_swf._protocol import payload
from luigi_swf._protocol.limits import SHOWN_VALUE_CHARS
from luigi_swf._protocol.names import digest
from luigi_swf._text import cut

# SWF allows five tags of 256 characters. The broker's and `again` are the other two.
_PIECES = 3
_PIECE_CHARS = 256 - len("params0=")
_PIECE = re.compile(r"params\d=")
_MORE = "..."
_AGAIN = "again="
_VALUE_CHARS = (SHOWN_VALUE_CHARS, 100, 50, 25)


def again(wf_run_id: str) -> str:
    """The tag of the executions that `retry` or `rerun` has started from one launch."""
    return f"{_AGAIN}{digest([wf_run_id])}"


def is_started_again(tags: Sequence[str]) -> bool:
    return any(tag.startswith(_AGAIN) for tag in tags)


def of_params(params: dict[str, str]) -> list[str]:
    """Return tags that hold a root's public parameters.

    If they do not fit, long values are cut and then the last dropped.
    """
    room = _PIECES * _PIECE_CHARS - len(_MORE)
    for limit in _VALUE_CHARS:
        kept = {name: cut(value, limit) for name, value in params.items()}
        if len(payload.compact(kept)) <= room:
            break
    while len(text := payload.compact(kept)) > room:
        kept.popitem()
    text += _MORE * (kept != params)
    starts = range(0, len(text), _PIECE_CHARS)
    return [f"params{n}={text[at : at + _PIECE_CHARS]}" for n, at in enumerate(starts)]


def params_in(tags: Sequence[str]) -> dict[str, str] | None:
    """Return the root's parameters, or None if the tags are not ours or come from format 1."""
    with suppress(ValueError, RecursionError):
        found = json.loads(_joined(tags).removesuffix(_MORE))
        if isinstance(found, dict) and all(isinstance(each, str) for each in found.values()):
            return found
    return None


def hold_all_params(tags: Sequence[str]) -> bool:
    return _joined(tags).endswith("}")


def _joined(tags: Sequence[str]) -> str:
    return "".join(tag.partition("=")[2] for tag in sorted(tags) if _PIECE.match(tag))
