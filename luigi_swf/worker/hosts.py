"""Start, share and retire hosts."""

import os
import random
import signal
import socket
import subprocess
import sys
import threading
import time
import zlib
from collections import deque
from collections.abc import Hashable, Iterator, Mapping
from contextlib import contextmanager, suppress

from luigi_swf.protocol.orders import JOB, MOST_SPARES, SPARES
from luigi_swf.worker.forks import Fork

_IDLE_SECONDS = 60
_IDLE_HOSTS = 4
_CLOSING_SECONDS = 3
# The path comes first, so that no file in the working directory can shadow a library.
_BOOTSTRAP = """\
import sys
control, life, seeded, *sys.path[:] = sys.argv[1:]
sys.argv[:] = ["luigi-swf"]
import os
if seeded: del os.environ["PYTHONHASHSEED"]
from luigi_swf.host.main import main
main(int(control), int(life), seeded)
"""


class Host:
    def __init__(
        self, seed: str, environment: Mapping[str, str], path: list[str], cwd: str
    ) -> None:
        self.users = 0
        self.idle_since = time.monotonic()
        self.is_retired = False
        self.light_sorts: set[Hashable] = set()
        self._streak = 0
        self._spares: deque[Fork] = deque()
        self._lock = threading.Lock()
        self._control, theirs = socket.socketpair()
        life, self._lifeline = os.pipe()
        seeded = "" if "PYTHONHASHSEED" in environment else seed
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, str(theirs.fileno()), str(life), seeded, *path],
                stdin=subprocess.DEVNULL,
                pass_fds=(theirs.fileno(), life),
                env={"PYTHONHASHSEED": seed, **environment},
                cwd=cwd,
                start_new_session=True,
            )
        finally:
            theirs.close()
            os.close(life)

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def is_usable(self) -> bool:
        return not self.is_retired and self._process.poll() is None

    def submit(self, line: bytes, sort: Hashable) -> Fork:
        """Hand a job to a fork.

        Jobs of a sort that needs nothing done in the host go to spares. Forking those ahead and
        several at a time takes the fork off the job's path, and has the host's pages copied once
        for all of them.
        """
        with self._lock:
            self._streak = self._streak + 1 if sort in self.light_sorts else 0
            # Any other job may change the host, and spares forked before it would miss that.
            while self._spares and not (self._streak and self._spares[0].is_waiting()):
                self._spares.popleft().close()
            is_spare = bool(self._spares)
            fork = self._spares.popleft() if is_spare else Fork()
            # If the host has died, the channel closes and says so.
            with suppress(OSError):
                fork.channel.sendall(line)
            if not is_spare:
                self._send(JOB, [fork])
            if len(self._spares) <= 1 and (count := min(self._streak // 2, MOST_SPARES)):
                spares = [Fork() for _ in range(count)]
                self._send(SPARES, spares)
                self._spares += spares
            return fork

    def _send(self, order: bytes, forks: list[Fork]) -> None:
        descriptors = [each for fork in forks for each in fork.their_ends]
        with suppress(OSError):
            socket.send_fds(self._control, [order], descriptors)
        for descriptor in descriptors:
            os.close(descriptor)

    def close(self) -> None:
        for spare in self._spares:
            spare.close()
        if self._process.poll() is None:
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)
        self._process.wait()
        self._control.close()
        os.close(self._lifeline)


class Hosts:
    """One host serves one workflow, so each new workflow sees the code that is deployed now."""

    def __init__(
        self, environment: Mapping[str, str] | None = None, cwd: str = "", warm: bool = False
    ) -> None:
        """With `warm`, which suits a single workflow, the first host starts loading at once."""
        self._environment = dict(environment or os.environ)
        self._cwd = cwd or os.getcwd()
        self._path = [*sys.path, self._cwd]
        self._hosts: dict[str, Host] = {}
        self._changed = threading.Condition()
        self._users = 0
        self._seed = str(random.randrange(2**32)) if warm else None
        self._spare = self._start("") if warm else None

    def __enter__(self) -> "Hosts":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def use(self, key: str) -> Iterator[Host]:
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

    def _start(self, key: str) -> Host:
        # One seed for the whole workflow keeps the order of sets the same on every worker.
        seed = self._seed or str(zlib.crc32(key.partition(" ")[0].encode()))
        # A deploy may turn a symlink, and a late import must still find this host's release.
        path = [os.path.realpath(os.path.join(self._cwd, entry)) for entry in self._path]
        return Host(seed, self._environment, path, self._cwd)

    def _drop(self, key: str) -> None:
        """Forget a host. If it is in use, its last user closes it."""
        if (host := self._hosts.pop(key, None)) and not host.users:
            host.close()
