"""The worker's end of one host: start it, and ask it for children."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import TYPE_CHECKING

from luigi_swf._protocol.surroundings import Surroundings
from luigi_swf._text import Secrets
from luigi_swf.worker.host.channel import (
    AHEAD,
    JOB,
    MOST_SPARES,
    SPARES,
    OrdersAhead,
    encode,
    is_readable,
)

if TYPE_CHECKING:
    from luigi_swf.worker.lineages import Lineages

# The path comes first, so that no file in the working directory can shadow a library.
_BOOTSTRAP = """\
import sys
control, life, seeded, *sys.path[:] = sys.argv[1:]
sys.argv[:] = ["luigi-swf"]
import os
if seeded: del os.environ["PYTHONHASHSEED"]
from luigi_swf.worker.host import huge_pages, thread_repairs
huge_pages.reserve_arenas()
thread_repairs.make_optional()
from luigi_swf.worker.host.main import main
main(int(control), int(life), seeded)
"""


class ChildPipes:
    """The descriptors that connect the worker with one child of a host."""

    def __init__(self, is_spare: bool = False) -> None:
        self.channel, theirs = socket.socketpair()
        (stdout, stdout_end), (stderr, stderr_end) = os.pipe(), os.pipe()
        life, self.lifeline = os.pipe()
        self.streams = {stdout: "stdout", stderr: "stderr"}
        self.is_spare = is_spare
        self.their_ends = [theirs.detach(), stdout_end, stderr_end, life]

    def send(self, data: bytes) -> None:
        _send_soon(self.channel, data)

    def is_waiting(self) -> bool:
        """A spare says nothing until it has a job, so it is readable only if it has died."""
        return not is_readable(self.channel)

    def close(self) -> None:
        os.close(self.lifeline)
        with suppress(OSError):
            self.channel.shutdown(socket.SHUT_RDWR)  # This also ends a `_send_all`.
        self.channel.close()
        for descriptor in self.streams:
            os.close(descriptor)


def _send_soon(channel: socket.socket, data: bytes) -> None:
    """Never blocks, though a busy host may not read for a while."""
    # If the host has died, the channel closes and says so.
    with suppress(OSError):
        if rest := data[channel.send(data, socket.MSG_DONTWAIT) :]:
            threading.Thread(target=_send_all, args=(channel.dup(), rest), daemon=True).start()


def _send_all(channel: socket.socket, data: bytes) -> None:
    with channel, suppress(OSError):
        channel.sendall(data)


class HostProcess:
    def __init__(
        self, seed: str, environment: Mapping[str, str], path: list[str], cwd: str
    ) -> None:
        self.users = 0
        self.idle_since = time.monotonic()
        self.is_retired = False
        self.around: Surroundings | None = None  # of its latest job
        self.next_check = 0.0  # when to ask whether its workflow is still open
        self.secrets = Secrets()  # the private values that the host or a child has announced
        self._lineages: Lineages | None = None
        self.has_said_why = False  # that it starts new interpreters
        self.streak = 0  # how many jobs in a row have needed nothing done in the host
        self._spares: deque[ChildPipes] = deque()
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
    def lineages(self) -> "Lineages":
        # This imports botocore, and a local run's host and server should be starting meanwhile.
        from luigi_swf.worker.lineages import Lineages

        with self._lock:
            self._lineages = self._lineages or Lineages()
            return self._lineages

    @property
    def is_usable(self) -> bool:
        return not self.is_retired and not self.has_died

    @property
    def has_died(self) -> bool:
        # The host never writes to this socket, and it closes a moment before the host is dead.
        return is_readable(self._control)

    @property
    def was_terminated(self) -> bool:
        """We never send it SIGTERM."""
        return self._process.poll() == -signal.SIGTERM

    def submit(self, line: bytes, may_use_spare: bool) -> ChildPipes:
        """Hand an order to the host, or to a spare fork.

        While attempts need nothing done in the host, it forks ahead and several at a time. That
        takes the fork off the job's path, and has the host's pages copied once for all of them.
        A chain takes 13% less time for it.
        """
        with self._lock:
            self.streak = self.streak if may_use_spare else 0
            # Any other job may change the host, and spares forked before it would miss that.
            while self._spares and not (self.streak and self._spares[0].is_waiting()):
                self._spares.popleft().close()
            pipes = self._spares.popleft() if self._spares else ChildPipes()
            pipes.send(line)
            if not pipes.is_spare:
                self._send(JOB, [pipes])
            if len(self._spares) <= 1 and (count := min(self.streak // 2, MOST_SPARES)):
                spares = [ChildPipes(is_spare=True) for _ in range(count)]
                self._send(SPARES, spares)
                self._spares += spares
            return pipes

    def order_ahead(self, orders: OrdersAhead) -> list[ChildPipes]:
        """Have forks made for jobs whose turn will come soon. Each starts when it is sent `GO`."""
        forks, (ours, theirs) = (
            [ChildPipes(is_spare=True) for _ in orders.positions],
            socket.socketpair(),
        )
        with ours, self._lock:
            _send_soon(ours, encode(orders))
            self._send(AHEAD, forks, theirs.detach())
        return forks

    def _send(self, order: bytes, forks: list[ChildPipes], *more: int) -> None:
        descriptors = [*(each for fork in forks for each in fork.their_ends), *more]
        with suppress(OSError):
            socket.send_fds(self._control, [order], descriptors)
        for descriptor in descriptors:
            os.close(descriptor)

    def kill(self) -> None:
        """Its attempts live on, since each has a process group of its own."""
        self.is_retired = True
        if self._process.poll() is None:
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        for spare in self._spares:
            spare.close()
        self.kill()
        self._process.wait()
        self._control.close()
        os.close(self._lifeline)
