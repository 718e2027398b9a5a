"""A short cut to our own server for the calls that every task makes.

Signing and urllib3 cost more than the server's whole work, and on loopback they buy nothing.
botocore still builds each request, and anything but a plain success goes its usual way.
"""

import json
import socket
import threading
from types import SimpleNamespace
from typing import Any

OPERATIONS = (
    "PollForActivityTask",
    "RespondActivityTaskCompleted",
    "PollForDecisionTask",
    "RespondDecisionTaskCompleted",
)
_READ_SECONDS = 70


class ShortCut(threading.local):
    """Each thread has a connection of its own."""

    def __init__(self, port: int, access_key_id: str) -> None:
        self._address = ("127.0.0.1", port)
        self._headers = (
            f"POST / HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n"
            "Content-Type: application/x-amz-json-1.0\r\n"
            f"Authorization: AWS4-HMAC-SHA256 Credential={access_key_id}/00000000/\r\n"
        )
        self._stream: Any = None

    def call(self, params: dict[str, Any], **_: object) -> tuple[Any, dict[str, Any]] | None:
        """Handle botocore's `before-call` event. None leaves the call to botocore."""
        try:
            body = self._exchange(params["headers"]["X-Amz-Target"], params["body"])
        except (OSError, ValueError):
            body = None
        if body is not None:
            return SimpleNamespace(status_code=200), json.loads(body or b"{}")
        self._stream = None  # Dropping it closes the connection.
        return None

    def _exchange(self, target: str, body: bytes) -> bytes | None:
        if self._stream is None:
            with socket.create_connection(self._address, _READ_SECONDS) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self._stream = connection.makefile("rwb")
        head = f"{self._headers}X-Amz-Target: {target}\r\nContent-Length: {len(body)}\r\n\r\n"
        self._stream.write(head.encode() + body)
        self._stream.flush()
        if not self._stream.readline().startswith(b"HTTP/1.1 200"):
            return None
        length = 0
        while line := self._stream.readline().strip().lower():
            if line.startswith(b"content-length:"):
                length = int(line.partition(b":")[2])
        reply: bytes = self._stream.read(length)
        return reply if len(reply) == length else None
