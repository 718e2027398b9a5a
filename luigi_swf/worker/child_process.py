"""The worker's end of one child of a host."""

import os
import select
import signal
import socket
from collections.abc import Iterator
from contextlib import suppress

from luigi_swf._protocol.job import Job
from luigi_swf.worker.host import channel, descendants
from luigi_swf.worker.host.channel import Message, Order
from luigi_swf.worker.host_process import HostProcess
from luigi_swf.worker.output import Output

_CHUNK_BYTES = 1 << 16
_DRAIN_CHUNKS = 64


class ChildProcess:
    def __init__(self, host: HostProcess, job: Job, order: Order, output: Output) -> None:
        self.pid: int | None = None
        self._host = host
        self._output = output
        self._received = bytearray()
        classes = frozenset((each["ref"] or {}).get("class") for each in job.refs.values())
        self._sort = (job.kind, order.around.run_id, classes)
        self._pipes = host.submit(channel.encode(order), self._sort)
        self._channel, self._streams = self._pipes.channel, self._pipes.streams
        self._poller = select.poll()
        for descriptor in (self._channel.fileno(), *self._streams):
            self._poller.register(descriptor, select.POLLIN)

    def messages(self, timeout: float) -> Iterator[Message]:
        """Wait for messages and output. The last message is an Outcome."""
        ready = [descriptor for descriptor, _ in self._poller.poll(max(0, timeout) * 1000)]
        chunks = self._read_output(ready)
        # A private value is announced before it can be printed, so read the channel second.
        messages = self._read_channel()
        for stream, data in chunks:
            self._output.take(stream, data)
        yield from messages

    def request_cancel(self, interrupt: bool) -> None:
        with suppress(OSError):
            self._channel.send(channel.CANCEL_REQUEST)
            if interrupt and self.pid:
                os.kill(self.pid, signal.SIGTERM)

    def kill_with_descendants(self) -> None:
        """Reach also the children that have left the attempt's process group."""
        if self.pid is None:
            self._host.is_retired = True  # It is stuck in the pipeline's code.
        else:
            descendants.kill(self._host.pid, [self.pid])

    def close(self) -> None:
        """End whatever is left of the attempt's process group, and collect its last output."""
        if self.pid:
            with suppress(OSError):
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
            case channel.Started():
                self.pid = message.pid
                if message.suits_spares:
                    self._host.spare_sorts.add(self._sort)
            case channel.PrivateValues():
                self._output.secrets.texts.update(message.texts)
        return message
