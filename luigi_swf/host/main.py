"""Take jobs from the worker and fork for each. The host has one thread, so that forking is safe.

For each job the worker passes four descriptors: a channel, on which the job comes as one line,
pipes for stdout and stderr, and a lifeline.
"""

import gc
import json
import os
import select
import signal
import socket
import sys
from contextlib import suppress
from typing import Any, NoReturn

from luigi_swf.host import fork, lifeline
from luigi_swf.pipeline import failures, launching
from luigi_swf.pipeline.session import Session
from luigi_swf.protocol.messages import Envelope, Job


class Host:
    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._session: Session | None = None
        self._children: dict[int, socket.socket] = {}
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
                    message, descriptors, _, _ = socket.recv_fds(self._control, 1, 4)
                    if not message:
                        return
                    self._start(descriptors)
        finally:
            for pid in self._children:
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)

    def _start(self, descriptors: list[int]) -> None:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        channel, pipes = socket.socket(fileno=descriptors[0]), descriptors[1:]
        envelope = Envelope(**json.loads(_read_line(channel)))
        job, failure = Job.decode(envelope.job), None
        self._session = self._session or Session(job, envelope)
        try:
            self._session.prepare(job, envelope)
        except BaseException as error:
            failure = failures.describe(error)
        # Set after the pipeline's code has run, as that may have set its own.
        signal.signal(signal.SIGCHLD, _ignore)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        sys.stdout.flush()
        sys.stderr.flush()
        # Keeps the collector in a fork from touching, and so copying, the host's pages.
        gc.freeze()
        pid = os.fork()
        if not pid:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            for other in (self._control, self._woken, self._waker, *self._children.values()):
                other.close()
            fork.run(self._session, job, envelope, channel, pipes, failure)
        self._children[pid] = channel
        for descriptor in pipes:
            os.close(descriptor)

    def _reap(self) -> None:
        for pid in list(self._children):
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                message = json.dumps({"exit": os.waitstatus_to_exitcode(status)})
                with self._children.pop(pid) as channel, suppress(OSError):
                    channel.send(f"\n{message}\n".encode(), socket.MSG_DONTWAIT)


def _read_line(channel: socket.socket) -> bytes:
    """Read the job, and leave whatever follows it for the fork."""
    line = b""
    while not line.endswith(b"\n"):
        waiting = channel.recv(1 << 16, socket.MSG_PEEK)
        if not waiting:
            raise SystemExit("the worker went away")
        line += channel.recv(waiting.find(b"\n") + 1 or len(waiting))
    return line


def _ignore(*_: object) -> None:
    """Python writes to the wake-up descriptor only for a signal that has a handler."""


def main(control: int, life: int) -> NoReturn:
    for descriptor in (control, life):
        os.set_inheritable(descriptor, False)
    lifeline.hold(life)
    launching.inside_host = True
    stdout: Any = sys.stdout
    stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    Host(socket.socket(fileno=control)).serve()
    # Threads that the pipeline started at import must not keep us.
    os._exit(0)
