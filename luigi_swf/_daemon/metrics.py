"""Serve a daemon's `/healthz` and Prometheus `/metrics`. No label holds a parameter's value."""

import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import prometheus_client as prometheus

from luigi_swf._protocol.payload import Json
from luigi_swf.errors import LuigiSwfError

_SICK_SECONDS = 60
_LONG = (0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600)
_THROTTLES = ("ThrottlingException", "LimitExceededFault")
# These are answers, which any healthy daemon gets.
_ROUTINE = (
    "UnknownResourceFault",
    "TypeAlreadyExistsFault",
    "WorkflowExecutionAlreadyStartedFault",
)


class Metrics:
    def __init__(self, slots: int | None) -> None:
        """A decider has no slots."""
        self.registry = registry = prometheus.CollectorRegistry()
        self._failing_since: float | None = None
        ours: dict[str, Any] = {"namespace": "luigi_swf", "registry": registry}
        counter, histogram = prometheus.Counter, prometheus.Histogram
        self._errors = counter("swf_errors", "Failed calls to SWF", ["operation", "code"], **ours)
        self._throttles = counter("swf_throttles", "Throttled calls to SWF", ["operation"], **ours)
        if slots is None:
            self._decisions = counter("decisions", "Decisions sent", ["type"], **ours)
            self._deciding = histogram("decision_task_seconds", "Time to decide", **ours)
            return
        ours_long = {**ours, "buckets": _LONG}
        self._attempts = counter("attempts", "Jobs that have ended", ["family", "outcome"], **ours)
        self._took = histogram("attempt_seconds", "Time in a slot", ["family"], **ours_long)
        self._waited = histogram("queue_wait_seconds", "Time in the queue", ["family"], **ours_long)
        self.busy = prometheus.Gauge("busy_slots", "Slots that have a job", **ours)
        prometheus.Gauge("slots", "Slots", **ours).set(slots)

    @property
    def is_healthy(self) -> bool:
        return time.monotonic() < (self._failing_since or time.monotonic()) + _SICK_SECONDS

    def called(self, operation: str, code: str) -> None:
        """`code` is empty for a call that has worked."""
        if not code or code in _ROUTINE:
            self._failing_since = None
        elif code in _THROTTLES:
            self._throttles.labels(operation).inc()
        else:
            self._errors.labels(operation, code).inc()
            self._failing_since = self._failing_since or time.monotonic()

    def decided(self, decisions: list[Json], seconds: float) -> None:
        self._deciding.observe(seconds)
        for each in decisions:
            self._decisions.labels(each["decisionType"]).inc()

    def attempted(self, family: str, outcome: str, seconds: float, waited: float | None) -> None:
        self._attempts.labels(family, outcome).inc()
        self._took.labels(family).observe(seconds)
        if waited is not None:
            self._waited.labels(family).observe(max(0, waited))

    @contextmanager
    def served(self, host: str, port: int) -> Iterator[None]:
        metrics = self

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

            def handle_error(self, *_: object) -> None:
                """A scraper has gone away."""

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                status, body = metrics._page(self.path.partition("?")[0])
                self.send_response_only(status)
                self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        try:
            server = Server((host, port), Handler)
        except (OSError, OverflowError) as error:
            raise LuigiSwfError(f"cannot serve metrics on {host}:{port}: {error}") from error
        with server:
            threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
            try:
                yield
            finally:
                server.shutdown()

    def _page(self, path: str) -> tuple[int, bytes]:
        if path == "/metrics":
            return 200, prometheus.generate_latest(self.registry)
        if path != "/healthz":
            return 404, b"There are /healthz and /metrics.\n"
        return (
            (200, b"ok\n")
            if self.is_healthy
            else (503, b"Every call to SWF has failed for a minute.\n")
        )
