"""Have the host fork for a group's next tasks while the current one runs.

A fork that already has its job copies a tenth fewer pages than a spare, which must read it.
"""

import threading
from collections import deque
from itertools import takewhile

from luigi_swf.worker.host import channel
from luigi_swf.worker.host.channel import MOST_SPARES, Order, OrdersAhead
from luigi_swf.worker.host_process import ChildPipes, HostProcess

_RESERVE = 2
# For all of a worker's slots together, since each fork keeps four of its descriptors open.
_room = threading.Semaphore(3 * MOST_SPARES)


class ForksAhead:
    def __init__(self, order: Order, size: int) -> None:
        self._whole, self._size = order, size
        self._host: HostProcess | None = None
        self._forks: deque[ChildPipes] = deque()  # for the tasks after the current one

    def start(self, host: HostProcess, position: int) -> ChildPipes | None:
        """Start a task's fork, if it has one. Call once for each task, in their order."""
        if host is not self._host or not host.streak:
            self.close()
        self._host, pipes = host, self._forks.popleft() if self._forks else None
        if pipes:
            _room.release()
            pipes.send(channel.GO)
        if host.streak and len(self._forks) <= _RESERVE:
            self._order(host, first=position + 1 + len(self._forks))
        return pipes

    def close(self) -> None:
        while self._forks:
            self._forks.pop().close()
            _room.release()

    def _order(self, host: HostProcess, first: int) -> None:
        wanted = range(first, min(first + MOST_SPARES, self._size))
        positions = list(takewhile(lambda _: _room.acquire(blocking=False), wanted))
        if not positions:
            return
        try:
            self._forks += host.order_ahead(
                OrdersAhead(self._whole.job, self._whole.around, positions)
            )
        except OSError:
            _room.release(len(positions))
            raise
