"""Take jobs from the worker and fork for each. The host has one thread, so that forking is safe."""

import gc
import os
import select
import signal
import socket
import sys
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from typing import NoReturn

from luigi_swf._pipeline.session import Session
from luigi_swf.worker.host import child, descendants, fork_hygiene, lifeline
from luigi_swf.worker.host.channel import DESCRIPTORS, JOB, MOST_SPARES, Exited, encode
from luigi_swf.worker.host.new_interpreter import StartupState


class Host:
    def __init__(self, control: socket.socket, seed: str) -> None:
        self._startup = StartupState(seed)
        self._control = control
        self._session: Session | None = None
        self._children: dict[int, int] = {}
        self._killed: deque[tuple[int, float]] = deque(maxlen=1000)
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)

    def serve(self) -> None:
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        poller.register(self._woken, select.POLLIN)
        try:
            while True:
                ready = dict(poller.poll())
                if self._woken.fileno() in ready:
                    self._woken.recv(4096)
                    self._reap()
                if self._control.fileno() in ready:
                    most = DESCRIPTORS * MOST_SPARES
                    request, descriptors, _, _ = socket.recv_fds(self._control, 1, most)
                    if not request:
                        return
                    self._obey(request, descriptors)
        except Exception:
            traceback.print_exc()
        finally:
            self.end()

    def end(self, *_: object) -> NoReturn:
        """The worker has gone. Leave nothing that could run beside the retries of its attempts."""
        try:
            signal.signal(signal.SIGIO, signal.SIG_IGN)
            # Their own lifelines may have ended them a moment before ours ended us.
            just_killed = [pid for pid, when in self._killed if when > time.monotonic() - 1]
            descendants.kill(os.getpid(), {*self._children, *just_killed})
            for pid in self._children:
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
        finally:
            os.killpg(os.getpid(), signal.SIGKILL)
            os._exit(1)

    def _obey(self, request: bytes, descriptors: list[int]) -> None:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        assignment = None
        if request == JOB:
            job, order = child.read_order(descriptors[0])
            self._session = self._session or Session(job, order.around)
            assignment = child.assign(self._session, job, order)
            # Set after the pipeline's code has run, as that may have set its own.
            signal.signal(signal.SIGCHLD, _ignore)
            signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        assert self._session
        startup = self._startup if threading.active_count() > 1 else None
        fork_hygiene.flush_files()
        # Keeps the collector in a fork from touching, and so copying, the host's pages.
        gc.freeze()
        while descriptors:
            (channel, *pipes), descriptors = descriptors[:DESCRIPTORS], descriptors[DESCRIPTORS:]
            if not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                ours = (self._control.detach(), self._woken.detach(), self._waker.detach())
                for other in (*ours, *self._children.values(), *descriptors):
                    os.close(other)
                child.run(self._session, channel, pipes, assignment, startup)
            self._children[pid] = channel
            for descriptor in pipes:
                os.close(descriptor)

    def _reap(self) -> None:
        for pid in list(self._children):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                if status:
                    self._killed.append((pid, time.monotonic()))
                message = encode(Exited(os.waitstatus_to_exitcode(status)))
                with socket.socket(fileno=self._children.pop(pid)) as channel, suppress(OSError):
                    channel.send(message, socket.MSG_DONTWAIT)


def _ignore(*_: object) -> None:
    """Python writes to the wake-up descriptor only for a signal that has a handler."""


def main(control: int, life: int, seed: str) -> None:
    for descriptor in (control, life):
        os.set_inheritable(descriptor, False)
    host = Host(socket.socket(fileno=control), seed)
    # A signal reaches us even in the middle of the pipeline's import.
    signal.signal(signal.SIGIO, host.end)
    if sys.platform == "linux":
        lifeline.watch(life, os.getpid())
    child.set_up_interpreter()
    host.serve()
