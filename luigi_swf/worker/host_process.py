"""The worker's end of one host: start it, and ask it for children."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, closing, suppress
from typing import TYPE_CHECKING

from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf._text import Secrets
from luigi_swf.worker.host.channel import (
    AHEAD,
    END,
    JOB,
    Order,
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
from luigi_swf.worker.host.main import main
main(int(control), int(life), seeded)
"""


class ChildPipes:
    """The descriptors that connect the worker with one child of a host."""

    def __init__(self) -> None:
        with ExitStack() as undo:
            self.channel, theirs = map(undo.enter_context, socket.socketpair())
            (stdout, stdout_end), (stderr, stderr_end), (life, self.lifeline) = (
                _pipe(undo) for _ in range(3)
            )
            undo.pop_all()
        self.streams = {stdout: "stdout", stderr: "stderr"}
        self.their_ends = [theirs.detach(), stdout_end, stderr_end, life]

    def close(self) -> None:
        os.close(self.lifeline)
        with suppress(OSError):
            self.channel.shutdown(socket.SHUT_RDWR)  # This also ends a `_send_all`.
        self.channel.close()
        for descriptor in (*self.streams, *self.their_ends):
            os.close(descriptor)


def _pipe(undo: ExitStack) -> tuple[int, int]:
    ends = os.pipe()
    for descriptor in ends:
        undo.callback(os.close, descriptor)
    return ends


def _send_soon(channel: socket.socket, data: bytes) -> None:
    """Send without blocking, though a busy host may not read for a while."""
    # If the host has died, the channel closes and says so.
    with suppress(ConnectionError):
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
        self.is_reused = False  # tasks have run in its own process
        self.release_folder = ""  # if the worker follows a link
        self.info: WorkerInfo | None = None  # of its latest job
        self.next_check = 0.0  # when to ask whether its workflow is still open
        self.secrets = Secrets()  # the private values that the host or a child has announced
        self._lineages: Lineages | None = None
        self.has_said_why = False  # that it starts new interpreters
        self.was_ready = False  # it had to do nothing for its latest child but fork
        self._lock = threading.Lock()
        seeded = "" if "PYTHONHASHSEED" in environment else seed
        with ExitStack() as undo:
            self._control, theirs = map(undo.enter_context, socket.socketpair())
            life, self._lifeline = _pipe(undo)
            output, output_end = _pipe(undo)
            self._process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, str(theirs.fileno()), str(life), seeded, *path],
                stdin=subprocess.DEVNULL,
                stdout=output_end,
                stderr=output_end,
                pass_fds=(theirs.fileno(), life),
                env={"PYTHONHASHSEED": seed, **environment},
                cwd=cwd,
                start_new_session=True,
            )
            undo.pop_all()
        theirs.close()
        os.close(life)
        os.close(output_end)
        self.streams = {output: "stderr"}  # for what it prints between jobs, until one passes it on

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
        """Tell whether SIGTERM has ended it, which never comes from us."""
        return self._process.poll() == -signal.SIGTERM

    def submit(self, order: Order) -> ChildPipes:
        pipes = ChildPipes()
        _send_soon(pipes.channel, encode(order))
        self._send(JOB, [pipes])
        return pipes

    def order_ahead(self, orders: OrdersAhead) -> list[ChildPipes]:
        """Have forks made for jobs whose turn will come soon."""
        with ExitStack() as undo:
            forks = [undo.enter_context(closing(ChildPipes())) for _ in orders.positions]
            ours, theirs = socket.socketpair()
            with ours:
                _send_soon(ours, encode(orders))
                self._send(AHEAD, forks, theirs.detach())
            undo.pop_all()
        return forks

    def _send(self, order: bytes, forks: list[ChildPipes], *more: int) -> None:
        descriptors = [*(each for fork in forks for each in fork.their_ends), *more]
        for fork in forks:
            fork.their_ends = []
        with suppress(OSError):
            socket.send_fds(self._control, [order], descriptors)
        for descriptor in descriptors:
            os.close(descriptor)

    def ask_to_end(self) -> None:
        with suppress(OSError):
            self._control.send(END)

    def kill(self) -> None:
        """Kill the host. Its attempts live on, since each has a process group of its own."""
        self.is_retired = True
        if self._process.poll() is None:
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGKILL)

    def close(self) -> None:
        self.kill()
        self._process.wait()
        self._control.close()
        for descriptor in (self._lifeline, *self.streams):
            os.close(descriptor)
