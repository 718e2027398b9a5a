"""Take jobs from the worker and fork for each. The host has one thread, so that forking is safe."""

import gc
import json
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

from luigi_swf import strays
from luigi_swf.host import fork, leftovers, lifeline
from luigi_swf.host.afresh import Beginning
from luigi_swf.pipeline.session import Session
from luigi_swf.protocol.orders import DESCRIPTORS, JOB, MOST_SPARES


class Host:
    def __init__(self, control: socket.socket, seed: str) -> None:
        self._beginning = Beginning(seed)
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
                    order, descriptors, _, _ = socket.recv_fds(self._control, 1, most)
                    if not order:
                        return
                    self._obey(order, descriptors)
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
            strays.kill(os.getpid(), {*self._children, *just_killed})
            for pid in self._children:
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
        finally:
            os.killpg(os.getpid(), signal.SIGKILL)
            os._exit(1)

    def _obey(self, order: bytes, descriptors: list[int]) -> None:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        assignment = None
        if order == JOB:
            job, envelope = fork.read_job(descriptors[0])
            self._session = self._session or Session(job, envelope)
            assignment = fork.assign(self._session, job, envelope)
            # Set after the pipeline's code has run, as that may have set its own.
            signal.signal(signal.SIGCHLD, _ignore)
            signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        assert self._session
        afresh = self._beginning if threading.active_count() > 1 else None
        leftovers.flush_files()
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
                fork.run(self._session, channel, pipes, assignment, afresh)
            self._children[pid] = channel
            for descriptor in pipes:
                os.close(descriptor)

    def _reap(self) -> None:
        for pid in list(self._children):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                if status:
                    self._killed.append((pid, time.monotonic()))
                message = json.dumps({"exit": os.waitstatus_to_exitcode(status)})
                with socket.socket(fileno=self._children.pop(pid)) as channel, suppress(OSError):
                    channel.send(f"\n{message}\n".encode(), socket.MSG_DONTWAIT)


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
    fork.set_up_interpreter()
    host.serve()
