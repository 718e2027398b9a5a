"""Start, share and retire hosts."""

import os
import random
import sys
import threading
import time
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from luigi_swf.worker.host_process import HostProcess

_IDLE_SECONDS = 60
_IDLE_HOSTS = 4
_CLOSING_SECONDS = 3


class HostPool:
    """One host serves one workflow, so each new workflow sees the code that is deployed now."""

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
    def use(self, key: str) -> Iterator[HostProcess]:
        with self._changed:
            host = self._hosts.get(key)
            if host is None or not host.is_usable:
                self._drop(key)
                host = self._hosts[key] = self._spare or self._start(key)
                self._spare = None
            host.users += 1
            self._users += 1
        try:
            yield host
        finally:
            with self._changed:
                host.users -= 1
                host.idle_since = time.monotonic()
                if not host.users and self._hosts.get(key) is not host:
                    host.close()
                self.drop_idle()
                self._users -= 1
                self._changed.notify_all()

    def drop_idle(self) -> None:
        with self._changed:
            idle = sorted((h.idle_since, key) for key, h in self._hosts.items() if not h.users)
            for rank, (since, key) in enumerate(reversed(idle)):
                is_stale = time.monotonic() > since + _IDLE_SECONDS
                if rank >= _IDLE_HOSTS or is_stale or self._hosts[key].is_retired:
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
