"""Tie a process group's life to a pipe that only the worker writes to."""

import fcntl
import os
import select
import signal
import sys


def hold(descriptor: int) -> None:
    """Have the kernel kill this process group when the pipe closes, whatever it is busy with.

    Only Linux can. Elsewhere the host kills its attempts when it sees the worker go.
    """
    if sys.platform == "linux":
        fcntl.fcntl(descriptor, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)
    poller = select.poll()
    poller.register(descriptor, select.POLLIN)
    if poller.poll(0):
        os._exit(1)
