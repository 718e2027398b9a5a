"""Tie a process's life to a pipe that only the worker writes to."""

import fcntl
import os
import signal
import sys

from luigi_swf.worker.host.channel import is_readable


def hold(descriptor: int) -> None:
    """Have the kernel kill this process group when the pipe closes, whatever it is busy with.

    Only Linux can. Elsewhere the host kills its attempts when it sees the worker go.
    """
    if sys.platform == "linux":
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
        watch(descriptor, -os.getpid())
    elif is_readable(descriptor):
        os._exit(1)


def watch(descriptor: int, owner: int) -> None:
    """Have a signal, by default SIGIO, sent to a process or a group when the pipe closes."""
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, owner)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)
    if is_readable(descriptor):
        os._exit(1)
