"""The host's or a child's end of a job's channel to the worker."""

import os
import signal
import threading
import time
from types import FrameType

from luigi_swf._pipeline.reporting import Cancelled
from luigi_swf._pipeline.transport import private
from luigi_swf._protocol.lineage import Lineage
from luigi_swf.worker.host import channel, fork_hygiene
from luigi_swf.worker.host.channel import Heartbeat, Message, ResourcesKept, Running, StatusUpdate

_QUIET_SECONDS = 0.05
_PROGRESS_SECONDS = (2, 60)


class Link:
    """Sends a job's messages to the worker. It is also the task's `reporting.Reporter`."""

    def __init__(self, descriptor: int) -> None:
        self._socket = descriptor
        self._lock = threading.RLock()
        self._last_sent: dict[str, float] = {}
        self._unsent: dict[str, Message] = {}
        self._cancel_seen = False
        self._began = self._progress_at = time.monotonic()

    def send(self, *messages: Message) -> None:
        data = b"".join(map(channel.encode, messages))
        with self._lock:
            while data:
                data = data[os.write(self._socket, data) :]

    def greet(self, greeting: Message) -> None:
        """Tell the worker every private value too, those to come as well."""
        self.send(greeting, channel.PrivateValues(list(private.secrets.texts)))
        private.announce_to(lambda texts: self.send(channel.PrivateValues(list(texts))))

    def lineage(self, tasks: list[str], everything: bool = False) -> Lineage:
        self.send(channel.LineageWanted(tasks, everything))
        answer = channel.receive(self._socket)
        return answer if isinstance(answer, Lineage) else Lineage(problem="the job has ended")

    def planned(self, tasks: int) -> None:
        """Report planning's progress, ever more seldom, since each report is a signal."""
        now, (shortest, longest) = time.monotonic(), _PROGRESS_SECONDS
        if now > self._progress_at + min(max(shortest, (now - self._began) / 4), longest):
            self._progress_at = now
            self.send(channel.PlannedSoFar(tasks))

    def finish(self, outcome: channel.JobResult) -> None:
        self.send(*self._unsent.values(), outcome)

    def wait_for_go(self) -> bool:
        """Return False if the worker has given the job up."""
        return os.read(self._socket, 1) == channel.GO

    def wait_for_the_end(self) -> None:
        while os.read(self._socket, 1024):
            pass

    def running(self, timeout: float, stops_itself: bool) -> None:
        self.send(Running(timeout, stops_itself))

    def has_run(self) -> None:
        if not fork_hygiene.has_helpers():
            fork_hygiene.flush_files()
            self.send(channel.HasRun())

    def left_no_record(self) -> None:
        self.send(channel.LeftNoRecord())

    def heartbeat(self) -> bool:
        was_sent = self._send_seldom("heartbeat", Heartbeat())
        return self.cancel_requested() if was_sent else self._cancel_seen

    def status(self, kind: str, text: str) -> None:
        self._send_seldom(kind, StatusUpdate(kind, text))

    def keep_only(self, resources: dict[str, float]) -> None:
        self.send(ResourcesKept(resources))

    def cancel_requested(self) -> bool:
        """Tell whether the worker has asked us to stop.

        After `GO`, the worker writes nothing to a child but a cancel request.
        """
        self._cancel_seen = self._cancel_seen or channel.is_readable(self._socket)
        return self._cancel_seen

    def on_sigterm(self, number: int, frame: FrameType | None) -> None:
        if self.cancel_requested():
            raise Cancelled
        signal.signal(number, signal.SIG_DFL)  # It came from someone else.
        os.kill(os.getpid(), number)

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
