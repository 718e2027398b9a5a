"""Give a fork the clean start and the tidy end that a process of its own would have."""

import gc
import io
import multiprocessing.process
import multiprocessing.util
import threading
import weakref
from contextlib import suppress
from typing import Any

_WRITERS = frozenset({io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom})
_open_files: "weakref.WeakSet[Any]" = weakref.WeakSet()
_process: Any = multiprocessing.process
_util: Any = multiprocessing.util


def flush_files() -> None:
    """Keep buffered text from being doubled by a fork, or lost at its end."""
    # The host freezes its objects, so this sees only those made since.
    _open_files.update(each for each in gc.get_objects() if type(each) in _WRITERS)
    for file in list(_open_files):
        with suppress(OSError, ValueError):
            file.flush()


def disown_processes() -> None:
    """Managers and pools that the pipeline started at import belong to the host."""
    _process._children = set()
    _util._finalizer_registry.clear()
    _util._run_after_forkers()


def wait_for_helpers() -> None:
    """Let threads and processes that the task left running finish, as Python does at exit."""
    if threading.active_count() > 1:
        threading._shutdown()  # type: ignore[attr-defined]
    if _process._children or _util._finalizer_registry:
        _util._exit_function()
