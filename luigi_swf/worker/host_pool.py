"""Start, share and retire hosts."""

import itertools
import math
import os
import random
import resource
import sys
import threading
import time
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf.worker.host_process import HostProcess

_FIRST_CHECK_SECONDS = 5
_LONGEST_CHECK_SECONDS = 600
_IDLE_SECONDS = 60
_CLOSING_SECONDS = 3
_PAUSE_SECONDS = 0.01
_DESCRIPTORS_PER_HOST = 3
# Where Linux tells a container's limit, with version 2 and version 1 of control groups.
_MEMORY_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class HostPool:
    """A worker's hosts. Each serves one workflow, so a new one sees the code deployed now.

    A host holds what planning left on the tasks, so it stays while its workflow is open, unless the
    idle ones take too much memory or too many descriptors.
    """

    def __init__(
        self, environment: Mapping[str, str] | None = None, cwd: str = "", warm: bool = False
    ) -> None:
        """With `warm`, which suits a single workflow, the first host starts loading at once."""
        self._environment = dict(environment or os.environ)
        self._cwd = cwd or os.getcwd()
        self._path = [*sys.path, self._cwd]
        upwards = (Path(self._cwd), *Path(self._cwd).parents)
        self._link = next((each for each in upwards if each.is_symlink()), None)
        self.first_target = os.path.realpath(self._link) if self._link else ""
        self._folders: dict[str, str] = {}  # for the next host, if not the link's target
        self._hosts: dict[str, HostProcess] = {}
        self._ending: list[HostProcess] = []  # reused ones, which finish what tasks left running
        self._changed = threading.Condition()
        self._users = 0
        self._seed = str(random.randrange(2**32)) if warm else None
        self._spare = self._start("") if warm else None

    def __enter__(self) -> "HostPool":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def use(self, key: str, info: WorkerInfo, alone: bool = False) -> Iterator[HostProcess]:
        """With `alone`, no other job has the host meanwhile, so a workflow may get several."""
        with self._changed:
            if alone:
                keys = (f"{key} {number}" for number in itertools.count())
                key = next(k for k in keys if k not in self._hosts or not self._hosts[k].users)
            host = self._hosts.get(key)
            if host is None or not host.is_usable:
                self._drop(key)
                self._make_room(key)
                host = self._hosts[key] = self._spare or self._start(key)
                self._spare = None
            host.info = info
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
                    self._end(host)
                self._users -= 1
                self._changed.notify_all()

    def replace(self, host: HostProcess, folder: str) -> None:
        """Have the workflow's next host start in this folder."""
        with self._changed:
            self._folders |= {key: folder for key, each in self._hosts.items() if each is host}
            host.is_retired = True

    def drop_idle(self, is_open: Callable[[WorkerInfo], bool]) -> None:
        """End the hosts whose workflows have closed. A long idle one is asked about seldom."""
        self._close_ending()
        with self._changed:
            idle = {key: host for key, host in self._hosts.items() if not host.users}
        for key, host in idle.items():
            now = time.monotonic()
            if now < host.next_check or host.users or host.info is None:
                continue
            host.next_check = now + min(now - host.idle_since, _LONGEST_CHECK_SECONDS)
            if now > host.idle_since + _IDLE_SECONDS:
                host.lineages.free_memory()
            if not is_open(host.info):
                with self._changed:
                    if self._hosts.get(key) is host:
                        self._drop(key)

    def close(self, give_up: threading.Event | None = None) -> None:
        """End every host, giving users that were told to abort a moment to kill their attempts.

        Wait for what tasks have left running in reused hosts, until `give_up` is set.
        """
        with self._changed:
            self._changed.wait_for(lambda: not self._users, _CLOSING_SECONDS)
            for key in list(self._hosts):
                self._drop(key)
            if self._spare:
                self._spare.close()
                self._spare = None
        give_up = give_up or threading.Event()
        try:
            while self._ending and not give_up.wait(_PAUSE_SECONDS):
                self._close_ending()
        finally:
            self._close_ending(everything=True)

    def _make_room(self, newcomer: str) -> None:
        """Drop the hosts that a retry has outdated, and idle ones that there is no room for."""
        workflow, generation, *_ = newcomer.split(" ")
        for key in list(self._hosts):
            if key.startswith(f"{workflow} ") and int(key.split(" ")[1]) < int(generation):
                self._drop(key)
        idle = [key for key, host in self._hosts.items() if not host.users]
        if len(idle) <= 1:
            return
        # Workflows take turns, so the host that has been idle longest may be the next to be needed.
        random.shuffle(idle)
        room, most = _memory() // 4, _most_idle_hosts()
        for rank, key in enumerate(idle):
            room -= _own_bytes(self._hosts[key].pid)
            if rank and (room < 0 or rank >= most):
                self._drop(key)

    def _start(self, key: str) -> HostProcess:
        # One seed for the whole workflow keeps the order of sets the same on every worker.
        seed = self._seed or str(zlib.crc32(key.partition(" ")[0].encode()))
        # A deploy may turn the link, and a late import must still find this host's release.
        target = os.path.realpath(self._link) if self._link else ""
        folder = self._folders.pop(key, "") or target

        def pinned(entry: str) -> str:
            path = Path(os.path.realpath(os.path.join(self._cwd, entry)))
            # A virtual environment inside a release has to stay with its interpreter.
            is_inside = target and path.is_relative_to(target) and "-packages" not in str(path)
            return str(folder / path.relative_to(target) if is_inside else path)

        environment = dict(self._environment)
        for name in {"PWD", "PYTHONPATH"} & environment.keys() if target else ():
            environment[name] = os.pathsep.join(map(pinned, environment[name].split(os.pathsep)))
        host = HostProcess(seed, environment, [*map(pinned, self._path)], pinned(os.curdir))
        host.release_folder = folder
        return host

    def _drop(self, key: str) -> None:
        """Forget a host. If it is in use, its last user closes it."""
        if (host := self._hosts.pop(key, None)) and not host.users:
            self._end(host)

    def _end(self, host: HostProcess) -> None:
        if host.is_reused:
            host.ask_to_end()
            self._ending.append(host)
        else:
            host.close()

    def _close_ending(self, everything: bool = False) -> None:
        with self._changed:
            for host in [each for each in self._ending if everything or each.has_died]:
                self._ending.remove(host)
                host.close()


def _most_idle_hosts() -> float:
    """Leave over a quarter of our descriptors to the jobs that run."""
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    return math.inf if limit < 0 else (0.75 * limit - 64) / _DESCRIPTORS_PER_HOST


def _memory() -> int:
    import psutil

    limits = [psutil.virtual_memory().total]
    for path in _MEMORY_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limits)


def _own_bytes(pid: int) -> int:
    """Leave out the libraries, which all hosts share."""
    import psutil

    with suppress(psutil.Error):
        used = psutil.Process(pid).memory_info()
        return used.rss - getattr(used, "shared", 0)
    return 0
