"""The descriptors that connect the worker with one fork of a host."""

import os
import socket

from luigi_swf.descriptors import has_news

_JOB_BYTES = 1 << 17


class Fork:
    def __init__(self) -> None:
        self.channel, theirs = socket.socketpair()
        # The whole job must fit, as a busy host may not read it for a while.
        self.channel.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _JOB_BYTES)
        (stdout, stdout_end), (stderr, stderr_end) = os.pipe(), os.pipe()
        life, self.lifeline = os.pipe()
        self.streams = {stdout: "stdout", stderr: "stderr"}
        self.their_ends = [theirs.detach(), stdout_end, stderr_end, life]

    def is_waiting(self) -> bool:
        """A spare says nothing until it has a job, so any news is of its death."""
        return not has_news(self.channel)

    def close(self) -> None:
        os.close(self.lifeline)
        self.channel.close()
        for descriptor in self.streams:
            os.close(descriptor)
