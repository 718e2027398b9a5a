"""Tie a process's life to a pipe that only the worker writes to."""

import fcntl
import os
import signal
import sys

from luigi_swf.worker.host.channel import is_readable


def hold(descriptor: int) -> None:
    """Have the kernel kill this process group when the pipe closes, whatever it is busy with.

    Only Linux can. Elsewhere the host kills its attempts when it sees the worker go. If it has
    gone already, the caller's first message to it fails.
    """
    if sys.platform == "linux":
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGKILL)
        _signal_on_close(descriptor, -os.getpid())


def let_go(descriptor: int) -> None:
    """Undo `hold`, in a process that is to outlive its job."""
    fcntl.fcntl(descriptor, fcntl.F_SETFL, 0)


def watch(descriptor: int) -> None:
    """Have SIGIO sent to this process when the pipe closes."""
    _signal_on_close(descriptor, os.getpid())
    if is_readable(descriptor):
        os._exit(1)


def _signal_on_close(descriptor: int, owner: int) -> None:
    fcntl.fcntl(descriptor, fcntl.F_SETOWN, owner)
    fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)
