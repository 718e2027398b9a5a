"""Notice when this process may have created or removed a file, here or in remote storage."""

import os
import sys
from functools import cache
from typing import Any

_ALWAYS = frozenset(
    {"os.remove", "os.rename", "os.rmdir", "os.link", "os.symlink", "os.system", "subprocess.Popen"}
)
_READS = (b"GET ", b"HEAD ")
_count = 0


def count() -> int:
    """Return a number that grows with each such call, from the first time that it is asked."""
    _watch()
    return _count


@cache
def _watch() -> None:
    sys.addaudithook(_note)


def _note(event: str, args: tuple[Any, ...]) -> None:
    global _count
    if event == "http.client.send":
        _count += not (isinstance(args[1], bytes) and args[1].startswith(_READS))
    elif event == "os.mkdir" or (event == "open" and args[2] & os.O_CREAT):
        _count += not os.path.exists(args[0])
    else:
        _count += event in _ALWAYS
