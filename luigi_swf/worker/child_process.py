"""The worker's end of one order to a host, and of the child that the host may start for it."""

import logging
import os
import select
import signal
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING

from luigi_swf._protocol.lineage import Lineage
from luigi_swf._text import one_line
from luigi_swf.worker import late_output, sweeper
from luigi_swf.worker.host import channel, descendants
from luigi_swf.worker.host.channel import Message
from luigi_swf.worker.host_process import ChildPipes, HostProcess
from luigi_swf.worker.output import Output, printer

if TYPE_CHECKING:
    import psutil

logger = logging.getLogger("luigi_swf")
_CHUNK_BYTES = 1 << 16
_DRAIN_CHUNKS = 64
_PAUSE_SECONDS = 0.01
_DYING_SECONDS = 10


class ChildProcess:
    def __init__(
        self, host: HostProcess, pipes: ChildPipes, workflow_id: str, output: Output
    ) -> None:
        self.host = host
        self.pid: int | None = None
        self.is_taken = False  # the host or a child has begun on it
        self.has_begun = False  # a child has been told to
        self.step, self.step_began = "", 0.0  # the host's latest `Step`
        self._is_in_host = False  # the host itself is working on it
        self._workflow_id = workflow_id
        self._output = output
        output.secrets = host.secrets
        self._received = bytearray()
        self._pipes = pipes
        self._channel, self._streams = self._pipes.channel, self._pipes.streams
        self._poller = select.poll()
        for descriptor in (self._channel.fileno(), *self._streams):
            self._poller.register(descriptor, select.POLLIN)

    @property
    def is_the_host(self) -> bool:
        """Whether the host does the job in its own process, and so stays after it."""
        return self.pid == self.host.pid

    def messages(self, timeout: float) -> Iterator[Message]:
        """Wait for messages and output. The last message is a JobResult."""
        ready = []
        if self._output.is_full:
            time.sleep(min(timeout, _PAUSE_SECONDS))
        else:
            ready = [descriptor for descriptor, _ in self._poller.poll(max(0, timeout) * 1000)]
        chunks = self._read_output(ready)
        # A private value is announced before it can be printed, so read the channel second.
        messages = self._read_channel()
        for stream, data in chunks:
            self._output.take(stream, data)
        yield from messages

    def begin(self) -> None:
        """Let the child begin, once it has said who it is."""
        if self.is_the_host:
            self.host.is_reused = True
            sweeper.set_busy(self.host.pid, True)
        self.step, self.is_taken, self.has_begun = "", True, True
        with suppress(ConnectionError):
            self._channel.send(channel.GO)

    def request_cancel(self, interrupt: bool) -> None:
        with suppress(OSError):
            self._channel.send(channel.CANCEL_REQUEST)
            if interrupt and self.pid:
                os.kill(self.pid, signal.SIGTERM)

    def answer(self, find: Callable[[], Lineage]) -> None:
        """Answer the host from a thread, so that heartbeats go on while the history is read."""
        connection = self._channel.dup()

        def send() -> None:
            with connection, suppress(OSError):
                connection.sendall(channel.encode(find()))

        threading.Thread(target=send, daemon=True).start()

    def terminate(self, deadline: float) -> None:
        """As Luigi does, send SIGTERM to the task, and once it has ended to what it started."""
        family = descendants.find(self.host.pid, [self.pid]) if self.pid else []
        own = [each for each in family if each.pid == self.pid]
        for group in (own, [each for each in family if each.pid != self.pid]):
            if time.monotonic() >= deadline:
                break
            descendants.send(group, signal.SIGTERM)
            while time.monotonic() < deadline and not descendants.are_gone(group):
                list(self.messages(0))
                time.sleep(_PAUSE_SECONDS)
        descendants.send(family, signal.SIGKILL)

    def kill_with_descendants(self, is_childless: bool = False) -> None:
        """Return once all are dead, also the children that have left the process group."""
        if self.pid is None:
            if self._is_in_host:
                self.host.kill()
            return
        self.host.is_retired |= self.is_the_host
        with suppress(OSError):
            os.killpg(self.pid, signal.SIGSTOP)  # The search may take a while.
        # A process that the kernel holds for longer than this will run no more code of its own.
        deadline, family, pause = time.monotonic() + _DYING_SECONDS, None, _PAUSE_SECONDS / 20
        while time.monotonic() < deadline:
            with suppress(OSError):  # We may be out of descriptors for a moment.
                family = family or self._kill(self.pid, is_childless)
                if descendants.are_gone(family):
                    return
            time.sleep(pause := min(1.5 * pause, _PAUSE_SECONDS))

    def _kill(self, pid: int, is_childless: bool) -> list["psutil.Process"]:
        family = descendants.find(self.host.pid, [pid], is_childless)
        with suppress(OSError):  # All at once, since its leader's death wakes a stopped group.
            os.killpg(pid, signal.SIGKILL)
        descendants.send(family, signal.SIGKILL)
        return family

    def close(self) -> None:
        """End whatever is left of the attempt's process group, and collect its last output."""
        with suppress(OSError):
            if self.is_the_host:
                sweeper.set_busy(self.host.pid, False)
            elif self.pid:
                os.killpg(self.pid, signal.SIGKILL)
        self._read_channel()
        self._poller.unregister(self._channel)
        for _ in range(_DRAIN_CHUNKS):
            chunks = self._read_output([descriptor for descriptor, _ in self._poller.poll(0)])
            if not chunks:
                break
            for stream, data in chunks:
                self._output.take(stream, data)
        self._output.flush()
        with suppress(OSError, RuntimeError):
            for streams in (self._streams, self.host.streams):
                late_output.pass_on(streams, self.host.secrets, self._output.fields)
        self._pipes.close()

    def _read_output(self, ready: list[int]) -> list[tuple[str, bytes]]:
        chunks = []
        for descriptor in self._streams.keys() & ready:
            if data := os.read(descriptor, _CHUNK_BYTES):
                chunks.append((self._streams[descriptor], data))
            else:
                self._poller.unregister(descriptor)
        return chunks

    def _read_channel(self) -> list[Message]:
        messages: list[Message] = []
        for _ in range(_DRAIN_CHUNKS):
            try:
                data = self._channel.recv(_CHUNK_BYTES, socket.MSG_DONTWAIT)
            except BlockingIOError:
                break
            except ConnectionError:
                data = b""
            if not data:
                return [*messages, channel.Exited(None)]
            self._received += data
            if b"\n" in data:
                *lines, self._received = self._received.split(b"\n")
                messages += filter(None, map(self._parse, filter(None, lines)))
            if len(data) < _CHUNK_BYTES:
                break
        return messages

    def _parse(self, line: bytearray) -> Message | None:
        try:
            message = channel.decode(line)
        except ValueError:
            return None  # It was killed in the middle of a line.
        match message:
            case channel.Taken():
                self.is_taken = self._is_in_host = True
            case channel.Step():
                self.step, self.step_began = message.name, time.monotonic()
            case channel.Started():
                self.pid, self._is_in_host = message.pid, False
                self.host.was_ready = message.was_ready
                self._say_once(message.why_not_forked)
            case channel.PrivateValues():
                self.host.secrets.add(message.texts)
        return message

    def _say_once(self, why: str) -> None:
        if why and not self.host.has_said_why:
            self.host.has_said_why = True
            text = (
                f"Each attempt of {self._workflow_id} gets a new interpreter, which is slower than "
                f"a fork and calls requires() on the whole plan again: {why}. If its tasks can "
                "share one, as under Luigi's single worker, set swf_wf_reuse_process = True"
            )
            printer.put(partial(logger.warning, "%s", one_line(text)))
