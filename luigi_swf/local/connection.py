"""As much HTTP/1.1 as SWF's clients use: one request at a time, with a length, kept alive."""

import asyncio
from dataclasses import dataclass
from http import HTTPStatus
from typing import Protocol, cast

from luigi_swf.local.faults import Fault, too_large
from luigi_swf.local.wire import Json, to_json

_MOST_HEAD_BYTES = 65_536
_READ_BYTES = 16_384


@dataclass(slots=True)
class Request:
    method: str
    # With lower-case names.
    headers: dict[str, str]
    keep_alive: bool
    body_bytes: int
    wire_bytes: int
    body: bytes = b""


class Listener(Protocol):
    def connected(self, connection: "Connection") -> None: ...

    def requested(self, connection: "Connection", request: Request) -> None:
        """Answer with `reply` or `refuse`, now or later."""

    def disconnected(self, connection: "Connection") -> None: ...


def _parse_head(head: bytes | bytearray) -> Request:
    first_line, *lines = head.decode("latin-1").split("\r\n")
    words = first_line.split(" ")
    if len(words) != 3 or not words[2].startswith("HTTP/1."):
        raise ValueError("this is not an HTTP/1 request")
    headers = {}
    for line in lines:
        name, _, value = line.partition(":")
        headers[name.lower()] = value.strip()
    if len(headers) != len(lines):
        raise ValueError("a header is repeated")
    length = headers.get("content-length", "0")
    if "transfer-encoding" in headers or not length.isdecimal():
        raise ValueError("the body must be sent with a Content-Length")
    keep_alive = words[2] == "HTTP/1.1" and headers.get("connection", "").lower() != "close"
    return Request(words[0], headers, keep_alive, int(length), len(head) + 4 + int(length))


class Connection(asyncio.BufferedProtocol):
    _transport: asyncio.Transport

    def __init__(self, listener: Listener, most_request_bytes: int) -> None:
        self._listener = listener
        self._most_request_bytes = most_request_bytes
        # A plain Protocol would allocate 256 kB for every read.
        self._read_buffer = memoryview(bytearray(_READ_BYTES))
        self._received = bytearray()
        self._incomplete: Request | None = None
        self._unanswered: Request | None = None

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._listener.connected(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._listener.disconnected(self)

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._read_buffer

    def buffer_updated(self, nbytes: int) -> None:
        self._received += self._read_buffer[:nbytes]
        if self._unanswered and len(self._received) > self._most_request_bytes:
            self.abort()
        else:
            self._take_request()

    @property
    def closed(self) -> bool:
        return self._transport.is_closing()

    def close(self) -> None:
        """Close once all replies are sent."""
        self._transport.close()

    def abort(self) -> None:
        self._transport.abort()

    def reply(self, content: Json, status: HTTPStatus = HTTPStatus.OK) -> None:
        request, self._unanswered = self._unanswered, None
        if self.closed:
            return
        keep_alive = request is not None and request.keep_alive
        body = to_json(content)
        closing = "" if keep_alive else "Connection: close\r\n"
        self._transport.write(
            f"HTTP/1.1 {status:d} {status.phrase}\r\nContent-Type: application/x-amz-json-1.0\r\n"
            f"Content-Length: {len(body)}\r\n{closing}\r\n{body}".encode()
        )
        if not keep_alive:
            self.close()
        elif self._received:
            asyncio.get_running_loop().call_soon(self._take_request)

    def refuse(self, fault: Fault, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        self.reply(fault.to_wire(), status)

    def _take_request(self) -> None:
        if self._unanswered or self.closed:
            return
        request = self._incomplete = self._incomplete or self._take_head()
        if request is None:
            return
        oversized = request.wire_bytes > self._most_request_bytes
        if len(self._received) < request.body_bytes:
            if oversized:
                # Read it to the end, or the client would see a reset instead of the refusal.
                request.body_bytes -= len(self._received)
                self._received.clear()
            return
        request.body = bytes(self._received[: request.body_bytes])
        del self._received[: request.body_bytes]
        self._incomplete, self._unanswered = None, request
        if oversized:
            self.refuse(too_large(request.wire_bytes, self._most_request_bytes))
        else:
            self._listener.requested(self, request)

    def _take_head(self) -> Request | None:
        end = self._received.find(b"\r\n\r\n", 0, _MOST_HEAD_BYTES)
        try:
            if end < 0:
                if self._received.startswith(b"\x16"):
                    raise ValueError("this server speaks http, not https")
                if len(self._received) >= _MOST_HEAD_BYTES:
                    raise ValueError("the headers are too long")
                return None
            request = _parse_head(self._received[:end])
        except ValueError as error:
            self.refuse(Fault("MalformedHttpRequestException", str(error)))
            return None
        del self._received[: end + 4]
        if request.headers.get("expect", "").lower() == "100-continue":
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return request
