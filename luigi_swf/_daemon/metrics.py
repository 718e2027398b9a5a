"""Serve a daemon's `/healthz` and Prometheus `/metrics`. No label holds a parameter's value."""

import errno
import logging
import math
import socket
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

import prometheus_client as prometheus

from luigi_swf._protocol.payload import Json
from luigi_swf.errors import LuigiSwfError

logger = logging.getLogger("luigi_swf")
_HANDOVER_SECONDS = 5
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

    def page(self, path: str) -> tuple[int, bytes]:
        if path == "/metrics":
            return 200, prometheus.generate_latest(self.registry)
        if path != "/healthz":
            return 404, b"There are /healthz and /metrics.\n"
        return (
            (200, b"ok\n")
            if self.is_healthy
            else (503, b"Every call to SWF has failed for a minute.\n")
        )


class MetricsPort:
    """It can be closed and opened again, so that daemons can pass it on."""

    def __init__(self, metrics: Metrics, host: str, port: int) -> None:
        self._metrics, self._host, self._port = metrics, host, port
        self._server: ThreadingHTTPServer | None = None
        self._warn_at: float | None = None

    def open(self, may_be_taken: bool = False) -> None:
        try:
            self._server = self._server or self._listen()
        except (OSError, OverflowError) as error:
            if not (may_be_taken and getattr(error, "errno", None) == errno.EADDRINUSE):
                where = f"{self._host}:{self._port}"
                raise LuigiSwfError(f"cannot serve metrics on {where}: {error}") from error

    def open_when_free(self) -> None:
        try:
            self.open()
        except LuigiSwfError as error:
            self._warn_at = self._warn_at or time.monotonic() + _HANDOVER_SECONDS
            if time.monotonic() > self._warn_at:
                self._warn_at = math.inf
                logger.warning("%s; trying again", error)

    def close(self) -> None:
        server, self._server, self._warn_at = self._server, None, None
        if server:
            server.shutdown()
            server.server_close()

    def _listen(self) -> ThreadingHTTPServer:
        metrics, host = self._metrics, self._host

        class Server(ThreadingHTTPServer):
            address_family = socket.AF_INET6 if ":" in host else socket.AF_INET

            def handle_error(self, *_: object) -> None:
                """A scraper has gone away."""

        class Handler(BaseHTTPRequestHandler):
            timeout = 10

            def do_GET(self) -> None:
                status, body = metrics.page(self.path.partition("?")[0])
                self.send_response_only(status)
                self.send_header("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_: object) -> None:
                pass

        server = Server((host, self._port), Handler)
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        return server
