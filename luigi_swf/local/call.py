"""One HTTP request, which is answered now or, if it is a poll, later."""

from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from typing import Any

from tornado.httputil import HTTPHeaders, HTTPMessageDelegate, ResponseStartLine

from luigi_swf.local.faults import Fault, too_large
from luigi_swf.local.wire import Json, to_json


class Call(HTTPMessageDelegate):
    method: str
    headers: HTTPHeaders
    wire_bytes: int

    def __init__(
        self,
        connection: Any,
        most_bytes: int,
        on_received: Callable[["Call"], None],
        on_abandoned: Callable[["Call"], None],
        travel: Callable[[Callable[[], None]], None],
    ) -> None:
        self.body = b""
        self._travel = travel
        self._connection = connection
        self._most_bytes = most_bytes
        self._on_received, self._on_abandoned = on_received, on_abandoned

    @property
    def is_abandoned(self) -> bool:
        return bool(self._connection.stream.closed())

    def headers_received(self, start_line: Any, headers: HTTPHeaders) -> None:
        self.method, self.headers = start_line.method, headers
        lines = [" ".join(start_line), *map(": ".join, headers.get_all()), ""]
        self.wire_bytes = sum(len(line) + 2 for line in lines)
        if "transfer-encoding" in headers or not headers.get("content-length", "0").isdecimal():
            self.refuse(Fault("MalformedHttpRequestException", "the body needs a Content-Length"))

    def data_received(self, chunk: bytes) -> None:
        # Too large a body is still read, or the client would see a reset instead of the refusal.
        self.wire_bytes += len(chunk)
        if self.wire_bytes <= self._most_bytes:
            self.body += chunk

    def finish(self) -> None:
        if self.wire_bytes > self._most_bytes:
            self.refuse(too_large(self.wire_bytes, self._most_bytes))
        else:
            self._connection.set_close_callback(lambda: self._on_abandoned(self))
            self._travel(lambda: self._on_received(self))

    def reply(self, content: Json, status: HTTPStatus = HTTPStatus.OK) -> None:
        self._travel(partial(self._write, to_json(content).encode(), status))

    def refuse(self, fault: Fault, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        self.reply(fault.to_wire(), status)

    def _write(self, body: bytes, status: HTTPStatus) -> None:
        if self.is_abandoned:
            return
        headers = {"Content-Type": "application/x-amz-json-1.0", "Content-Length": str(len(body))}
        start_line = ResponseStartLine("HTTP/1.1", status, status.phrase)
        self._connection.write_headers(
            start_line, HTTPHeaders(headers), b"" if self.method == "HEAD" else body
        )
        self._connection.finish()
