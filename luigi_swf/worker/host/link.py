"""The host's or a child's end of a job's channel to the worker."""

import os
import signal
import threading
import time
from json.encoder import encode_basestring_ascii as quoted
from types import FrameType

from luigi_swf._pipeline import private
from luigi_swf._pipeline.reporting import Cancelled
from luigi_swf._protocol.lineage import Lineage
from luigi_swf._protocol.results import PLAIN_REPORT
from luigi_swf.worker.host import channel
from luigi_swf.worker.host.channel import Heartbeat, Message, ResourcesKept, Running, StatusUpdate

_QUIET_SECONDS = 0.05
_PROGRESS_SECONDS = (2, 60)


class Link:
    """Implements `reporting.Reporter`."""

    def __init__(self, descriptor: int) -> None:
        self._socket = descriptor
        self._lock = threading.RLock()
        self._last_sent: dict[str, float] = {}
        self._unsent: dict[str, Message] = {}
        self._local_output = b""  # It goes with the outcome, so that the worker wakes once.
        self._cancel_seen = False
        self._began = self._progress_at = time.monotonic()

    def send(self, *messages: Message) -> None:
        self._write(b"".join(map(channel.encode, messages)))

    def greet(self, greeting: bytes) -> None:
        """Tell the worker every private value too, those to come as well."""
        if private.secrets.texts:
            greeting += channel.encode(channel.PrivateValues(list(private.secrets.texts)))
        self._write(greeting)
        private.listener = lambda texts: self.send(channel.PrivateValues(list(texts)))

    def lineage(self, tasks: list[str], everything: bool = False) -> Lineage:
        self.send(channel.LineageWanted(tasks, everything))
        answer = channel.receive(self._socket)
        return answer if isinstance(answer, Lineage) else Lineage(problem="the job has ended")

    def planned(self, tasks: int) -> None:
        """Each report is a signal to the workflow, so they come ever more seldom."""
        now, (shortest, longest) = time.monotonic(), _PROGRESS_SECONDS
        if now > self._progress_at + min(max(shortest, (now - self._began) / 4), longest):
            self._progress_at = now
            self.send(channel.PlannedSoFar(tasks))

    def finish(self, outcome: channel.JobResult) -> None:
        is_plain = isinstance(outcome, channel.Finished) and outcome.report is PLAIN_REPORT
        if is_plain and not self._unsent:
            self._write(self._local_output + channel.PLAIN_SUCCESS)
        else:
            self._write(self._local_output)
            self.send(*self._unsent.values(), outcome)

    def wait_for_the_end(self) -> None:
        while os.read(self._socket, 1024):
            pass

    def running(self, timeout: float, stops_itself: bool) -> None:
        self.send(Running(timeout, stops_itself))

    def heartbeat(self) -> bool:
        was_sent = self._send_seldom("heartbeat", Heartbeat())
        return self.cancel_requested() if was_sent else self._cancel_seen

    def status(self, kind: str, text: str) -> None:
        self._send_seldom(kind, StatusUpdate(kind, text))

    def keep_only(self, resources: dict[str, float]) -> None:
        self.send(ResourcesKept(resources))

    def local_output(self, folder: str, path: str) -> None:
        self._local_output = (channel.LOCAL_OUTPUT % (quoted(folder), quoted(path))).encode()

    def cancel_requested(self) -> bool:
        """The only thing that the worker writes to a child is a cancel request."""
        self._cancel_seen = self._cancel_seen or channel.is_readable(self._socket)
        return self._cancel_seen

    def on_sigterm(self, number: int, frame: FrameType | None) -> None:
        if self.cancel_requested():
            raise Cancelled
        signal.signal(number, signal.SIG_DFL)  # It came from someone else.
        os.kill(os.getpid(), number)

    def _write(self, data: bytes) -> None:
        with self._lock:
            while data:
                data = data[os.write(self._socket, data) :]

    def _send_seldom(self, kind: str, message: Message) -> bool:
        """Send what a loop may report very often, and tell whether it went now."""
        now = time.monotonic()
        if now < self._last_sent.get(kind, -1) + _QUIET_SECONDS:
            self._unsent[kind] = message
            return False
        self._last_sent[kind] = now
        self._unsent.pop(kind, None)
        self.send(message)
        return True
