"""Find out, by trying, whether a fork of the host would work.

A fork has only one of the host's threads, so it would wait for ever on a pool such as polars'.
And it shares the host's connections with every other fork, so they would get each other's replies.
Many libraries prepare for a fork, though: numpy stops its threads, and others start theirs again.
"""

import os
import select
import signal
import socket
import stat
import sys
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from luigi_swf.worker.host import fork_hygiene

_TRIAL_SECONDS = 10


class ForkSafety:
    def __init__(self) -> None:
        self._seen: object = None
        self._why_not_fork = ""

    def why_not_fork(self, choice: bool | None, ours: Collection[int]) -> str:
        """Say why the host must not fork now, if it must not. `ours` are the host's own sockets."""
        if sys.platform != "linux":
            return "forking is unsafe on this system"
        if choice is not None:
            return "" if choice else "swf_wf_fork is False"
        if (_threads(), _sockets(ours)) != self._seen:
            self._why_not_fork = _try_fork(ours) if len(_threads()) > 1 or _sockets(ours) else ""
            self._seen = _threads(), _sockets(ours)
        return self._why_not_fork


def _try_fork(ours: Collection[int]) -> str:
    reading, writing = os.pipe()
    if not (pid := fork_hygiene.fork()):
        _report(writing, ours)
    os.close(writing)
    with open(reading, "rb", buffering=0) as pipe:
        poller = select.poll()
        poller.register(pipe, select.POLLIN)
        answer = pipe.read(1000).decode() if poller.poll(1000 * _TRIAL_SECONDS) else ""
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    if not answer:
        return "a trial fork hung or crashed"
    count, _, peer = answer.partition(" ")
    # A thread that was told to stop for the fork may take a moment to be gone.
    for pause in (0, 0.002, 0.02):
        time.sleep(pause)
        if (lost := len(_threads()) - int(count)) <= 0:
            return peer and f"the pipeline holds a connection to {peer}, which forks would share"
    names = ", ".join(sorted(set(map(_name, _threads() - {str(os.getpid())})))[:3])
    return (
        f"the pipeline has started {lost} thread{'s' * (lost > 1)} that a fork would lack ({names})"
    )


def _report(pipe: int, ours: Collection[int]) -> NoReturn:
    try:
        fork_hygiene.disown()
        peers = filter(None, map(_peer, _sockets(ours)))
        os.write(pipe, f"{len(_threads())} {next(peers, '')}".encode())
    finally:
        os._exit(0)


def _threads() -> set[str]:
    return set(os.listdir("/proc/self/task"))


def _name(thread: str) -> str:
    with suppress(OSError):
        return Path(f"/proc/self/task/{thread}/comm").read_text(errors="replace").strip()
    return "ended"


def _sockets(ours: Collection[int]) -> dict[int, int]:
    """Return the inode of each socket that the pipeline has opened."""
    found = {}
    for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {0, 1, 2, *ours}:
        with suppress(OSError):
            if stat.S_ISSOCK((status := os.fstat(descriptor)).st_mode):
                found[descriptor] = status.st_ino
    return found


def _peer(descriptor: int) -> str:
    """Name the other end of a connection. A socket that is no connection has none."""
    with suppress(OSError), socket.socket(fileno=os.dup(descriptor)) as each:
        if each.type == socket.SOCK_STREAM:
            peer = each.getpeername()
            return f"{peer[0]}:{peer[1]}" if isinstance(peer, tuple) else repr(peer or "a socket")
    return ""
