"""Give a fork the clean start and the tidy end that a process of its own would have."""

import functools
import gc
import http.client
import io
import multiprocessing.process
import multiprocessing.util
import os
import signal
import sys
import threading
import warnings
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_WRITERS = frozenset({io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom})
_open_files: dict[int, Callable[[], Any]] = {}  # weak references, by id
_connections: Any = weakref.WeakValueDictionary()
_process: Any = multiprocessing.process
_util: Any = multiprocessing.util


def fork() -> int:
    if sys.version_info < (3, 12):
        return os.fork()
    with warnings.catch_warnings():
        # Python warns of any thread, and `fork_safety` has found these harmless.
        warnings.simplefilter("ignore", DeprecationWarning)
        pid = os.fork()
    return pid


def set_own_handler(number: int, handler: Callable[..., object]) -> None:
    """Set a signal's handler in this process, but not in its forks.

    Python drops a handled signal that reaches a fork as it starts, or as it is about to block. A
    pool that sent it would then wait for that fork for ever.
    """
    masks = threading.local()

    def block() -> None:
        masks.before = signal.pthread_sigmask(signal.SIG_BLOCK, {number})

    def unblock() -> None:
        signal.pthread_sigmask(signal.SIG_SETMASK, masks.before)

    def reset() -> None:
        if signal.getsignal(number) is handler:
            signal.signal(number, signal.SIG_DFL)
        unblock()

    signal.signal(number, handler)
    os.register_at_fork(before=block, after_in_parent=unblock, after_in_child=reset)


def flush_files() -> None:
    """Keep buffered text from being doubled by a fork, or lost at its end."""
    # The host freezes its objects, so this sees only those made since.
    for each in gc.get_objects():
        if type(each) in _WRITERS:
            _open_files[id(each)] = weakref.ref(each)
    for key in list(_open_files):
        if (file := _open_files[key]()) is None:
            del _open_files[key]
        else:
            with suppress(OSError, ValueError):
                file.flush()


def watch_connections() -> None:
    """Keep track of HTTP connections. boto3, requests and urllib all make theirs this way."""
    cls: Any = http.client.HTTPConnection
    construct = cls.__init__

    @functools.wraps(construct)
    def watched(self: Any, *args: Any, **kwargs: Any) -> None:
        construct(self, *args, **kwargs)
        _connections[id(self)] = self

    cls.__init__ = watched


def disown() -> None:
    """Let go of what belongs to the host: its managers and pools, and its idle connections."""
    for connection in list(_connections.values()) if _connections else ():
        response = connection._HTTPConnection__response
        # This closes only the fork's copy. The connection opens anew when it is next used.
        if connection.sock and (response is None or response.isclosed()):
            http.client.HTTPConnection.close(connection)
    _process._children = set()
    _util._finalizer_registry.clear()
    if _util._afterfork_registry:
        _util._run_after_forkers()


def reseed() -> None:
    """Seed numpy anew, as Python does `random` in a fork, unless the pipeline has set a seed."""
    generator = getattr(sys.modules.get("numpy.random.mtrand"), "_rand", None)
    if generator and getattr(generator._bit_generator, "_seed_seq", None) is not None:
        generator.seed()


def has_helpers() -> bool:
    return threading.active_count() > 1 or bool(_process._children or _util._finalizer_registry)


def wait_for_helpers() -> None:
    """Let threads and processes that the task left running finish, as Python does at exit."""
    if threading.active_count() > 1:
        threading._shutdown()  # type: ignore[attr-defined]
    if _process._children or _util._finalizer_registry:
        _util._exit_function()
