"""Start, share and retire hosts."""

import os
import random
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress

from luigi_swf._protocol.surroundings import Surroundings
from luigi_swf.worker.host_process import HostProcess

_FIRST_CHECK_SECONDS = 5
_LONGEST_CHECK_SECONDS = 600
_IDLE_SECONDS = 60
_IDLE_BYTES = 2 << 30
_CLOSING_SECONDS = 3


class HostPool:
    """One host serves one workflow, so each new workflow sees the code that is deployed now.

    A host holds what planning left on the tasks, so it stays while its workflow is open, unless
    the idle ones take too much memory.
    """

    def __init__(
        self, environment: Mapping[str, str] | None = None, cwd: str = "", warm: bool = False
    ) -> None:
        """With `warm`, which suits a single workflow, the first host starts loading at once."""
        self._environment = dict(environment or os.environ)
        self._cwd = cwd or os.getcwd()
        self._path = [*sys.path, self._cwd]
        self._hosts: dict[str, HostProcess] = {}
        self._changed = threading.Condition()
        self._users = 0
        self._seed = str(random.randrange(2**32)) if warm else None
        self._spare = self._start("") if warm else None

    def __enter__(self) -> "HostPool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def use(self, key: str, around: Surroundings) -> Iterator[HostProcess]:
        with self._changed:
            host = self._hosts.get(key)
            if host is None or not host.is_usable:
                self._drop(key)
                self._make_room(key)
                host = self._hosts[key] = self._spare or self._start(key)
                self._spare = None
            host.around = around
            host.users += 1
            self._users += 1
        try:
            yield host
        finally:
            with self._changed:
                host.users -= 1
                host.idle_since = time.monotonic()
                host.next_check = host.idle_since + _FIRST_CHECK_SECONDS
                if host.is_retired and self._hosts.get(key) is host:
                    del self._hosts[key]
                if not host.users and self._hosts.get(key) is not host:
                    host.close()
                self._users -= 1
                self._changed.notify_all()

    def drop_idle(self, is_open: Callable[[Surroundings], bool]) -> None:
        """End the hosts whose workflows have closed. A long idle one is asked about seldom."""
        with self._changed:
            idle = {key: host for key, host in self._hosts.items() if not host.users}
        for key, host in idle.items():
            now = time.monotonic()
            if now < host.next_check or host.users or host.around is None:
                continue
            host.next_check = now + min(now - host.idle_since, _LONGEST_CHECK_SECONDS)
            if now > host.idle_since + _IDLE_SECONDS:
                host.lineages.free_memory()
            if not is_open(host.around):
                with self._changed:
                    if self._hosts.get(key) is host:
                        self._drop(key)

    def close(self) -> None:
        """End every host, giving users that were told to abort a moment to kill their attempts."""
        with self._changed:
            self._changed.wait_for(lambda: not self._users, _CLOSING_SECONDS)
            for key in list(self._hosts):
                self._drop(key)
            if self._spare:
                self._spare.close()
                self._spare = None

    def _make_room(self, newcomer: str) -> None:
        """Drop the hosts that a retry has outdated, and the longest idle if memory is short."""
        workflow, generation = newcomer.split(" ")
        for key in list(self._hosts):
            if key.startswith(f"{workflow} ") and int(key.split(" ")[1]) < int(generation):
                self._drop(key)
        idle = sorted(
            ((h.idle_since, k) for k, h in self._hosts.items() if not h.users), reverse=True
        )
        if len(idle) <= 1:
            return
        import psutil

        room = min(_IDLE_BYTES, psutil.virtual_memory().total // 4)
        for rank, (_, key) in enumerate(idle):
            with suppress(psutil.Error):
                room -= psutil.Process(self._hosts[key].pid).memory_info().rss
            if room < 0 and rank:
                self._drop(key)

    def _start(self, key: str) -> HostProcess:
        # One seed for the whole workflow keeps the order of sets the same on every worker.
        seed = self._seed or str(zlib.crc32(key.partition(" ")[0].encode()))
        # A deploy may turn a symlink, and a late import must still find this host's release.
        path = [os.path.realpath(os.path.join(self._cwd, entry)) for entry in self._path]
        return HostProcess(seed, self._environment, path, self._cwd)

    def _drop(self, key: str) -> None:
        """Forget a host. If it is in use, its last user closes it."""
        if (host := self._hosts.pop(key, None)) and not host.users:
            host.close()
