"""An attempt's line to its worker, and the calls with which a task reports through it.

The calls are module-level functions so that a task which holds them can still be pickled.
"""

import json
import os
import signal
import socket
import threading
import time
from types import FrameType
from typing import Any

from luigi_swf.descriptors import has_news
from luigi_swf.pipeline.parameters import secrets
from luigi_swf.protocol import payload

_QUIET_SECONDS = 0.05
_STATUS_CHARS = 400


class Cancelled(BaseException):
    """Raised in a task when its workflow is cancelled. `except Exception` does not catch it."""


class Link:
    def __init__(self, channel: socket.socket) -> None:
        self.resources: dict[str, float] = {}
        self._channel = channel
        self._lock = threading.RLock()
        self._pid = os.getpid()
        self._last_sent: dict[str, float] = {}
        self._unsent: dict[str, object] = {}
        self._cancel_seen = False

    def send(self, **message: Any) -> None:
        with self._lock:
            self._channel.sendall(f"\n{json.dumps(message)}\n".encode())

    def send_seldom(self, kind: str, value: object) -> bool:
        """Send a value that a loop may report very often, and tell whether it went now."""
        now = time.monotonic()
        if now < self._last_sent.get(kind, -1) + _QUIET_SECONDS:
            self._unsent[kind] = value
            return False
        self._last_sent[kind] = now
        self._unsent.pop(kind, None)
        self.send(**{kind: value})
        return True

    def flush(self) -> None:
        if self._unsent:
            self.send(**self._unsent)

    def heartbeat(self) -> bool:
        return self.cancel_requested() if self.send_seldom("beat", True) else self._cancel_seen

    def cancel_requested(self) -> bool:
        """The only thing that the worker ever writes after the job is a cancel request."""
        self._cancel_seen = self._cancel_seen or has_news(self._channel)
        return self._cancel_seen

    def on_sigterm(self, number: int, frame: FrameType | None) -> None:
        if os.getpid() == self._pid and self.cancel_requested():
            raise Cancelled
        # It came from someone else, or this is a child of the task, such as a pool's.
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)


current: Link


def connect(channel: socket.socket) -> Link:
    global current
    current = Link(channel)
    return current


def set_tracking_url(url: object) -> None:
    current.send(tracking_url=_brief(url))


def set_status_message(message: object) -> None:
    current.send_seldom("status", _brief(message))


def set_progress_percentage(percentage: object) -> None:
    current.send_seldom("progress", _brief(percentage))


def decrease_running_resources(amounts: dict[str, float]) -> None:
    held = current.resources
    lower = {name: max(0, held[name] - amount) for name, amount in amounts.items() if name in held}
    if any(amount != held[name] for name, amount in lower.items()):
        held.update(lower)
        current.send(keep=held)


def _brief(value: object) -> str:
    return payload.cut(secrets.mask(str(value)), _STATUS_CHARS)
