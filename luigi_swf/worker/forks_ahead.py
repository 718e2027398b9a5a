"""Have the host fork for a group's next tasks while the current one runs.

That takes the fork off each task's path, and has the host's pages copied once for all of them.
"""

import threading
from collections import deque
from contextlib import suppress
from itertools import takewhile

from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf.worker.host.channel import MOST_AHEAD, OrdersAhead
from luigi_swf.worker.host_process import ChildPipes, HostProcess

_RESERVE = 2
# For all of a worker's slots together, since each fork keeps four of its descriptors open.
_room = threading.Semaphore(2 * MOST_AHEAD + 2 * _RESERVE)


class ForksAhead:
    def __init__(self, job: str, info: WorkerInfo, size: int) -> None:
        self._job, self._info, self._size = job, info, size
        self._host: HostProcess | None = None
        self._forks: deque[ChildPipes] = deque()  # for the tasks after the current one

    def take(self, host: HostProcess, position: int) -> ChildPipes | None:
        """Return a task's fork, if it has one. Call once for each task, in their order."""
        if host is not self._host or not host.was_ready:
            self.close()
        self._host = host
        if host.was_ready and len(self._forks) <= _RESERVE:
            self._order(host, first=position + len(self._forks))
        if not self._forks:
            return None
        _room.release()
        return self._forks.popleft()

    def close(self) -> None:
        while self._forks:
            self._forks.pop().close()
            _room.release()

    def _order(self, host: HostProcess, first: int) -> None:
        wanted = range(first, min(first + MOST_AHEAD, self._size))
        positions = list(takewhile(lambda _: _room.acquire(blocking=False), wanted))
        forks = []
        with suppress(OSError, RuntimeError):  # These tasks then get their forks in turn.
            orders = OrdersAhead(self._job, self._info, positions)
            forks = host.order_ahead(orders) if positions else []
        self._forks += forks
        for _ in positions[len(forks) :]:
            _room.release()
