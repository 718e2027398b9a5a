"""Pass a worker's slots and metrics port from the daemons that drain to the newest."""

import logging
import os
import time
from typing import TYPE_CHECKING

from luigi_swf._daemon.lifetime import Lifetime
from luigi_swf._daemon.pid_file import PidFile, Pids
from luigi_swf._daemon.slots import Slots

if TYPE_CHECKING:
    from luigi_swf._daemon.metrics import MetricsPort

logger = logging.getLogger("luigi_swf")
_LOOK_SECONDS = 0.25


class Handover:
    def __init__(
        self, pid_file: PidFile, lifetime: Lifetime, slots: Slots, port: "MetricsPort | None"
    ) -> None:
        self._pid_file, self._lifetime, self._slots, self._port = pid_file, lifetime, slots, port
        self._awaited: int | None = None  # has the pid file, while this daemon serves beside it
        slots.taken = None

    def may_serve_beside(self, pids: Pids, count: int) -> bool:
        """Tell a waiting daemon whether one of its `count` slots is free."""
        self._slots.taken = self._pid_file.slots_of_others()
        self._share_port(self._slots.taken is not None)
        if not self._slots.free(count):
            return False
        logger.info("Serving the free slots while pid %d drains", pids.running)
        self._awaited = pids.running
        return True

    def step(self) -> None:
        """Keep up with the other daemons. Call it often while serving."""
        if self._awaited:
            self._keep_waiting()
        if self._lifetime.is_draining:
            pids = self._pid_file.tell_draining(self._slots.busy.copy())
            self._share_port(pids == Pids(running=os.getpid()))
            return
        if self._slots.taken != set():
            self._slots.taken = self._pid_file.slots_of_others()
        self._share_port(True)

    def outlast(self) -> None:
        """Keep the pid file while others drain, since its end says that all tasks have ended."""
        while self._pid_file.pids() == Pids(running=os.getpid()) and self._pid_file.draining():
            time.sleep(_LOOK_SECONDS)

    def _keep_waiting(self) -> None:
        pids = self._pid_file.advance()
        if pids.running == os.getpid():
            logger.info("Took over from pid %d", self._awaited)
            self._awaited = None
        elif pids.waiting != os.getpid() or self._lifetime.was_signalled:
            logger.info("No longer waiting: draining the polls and tasks in flight")
            self._lifetime.drain()
            self._awaited = None

    def _share_port(self, is_ours: bool) -> None:
        if self._port and is_ours:
            self._port.open_when_free()
        elif self._port:
            self._port.close()
