"""The calls with which a running task reports to its worker.

They are module-level functions so that a task which holds them can still be pickled.
"""

from typing import Protocol, cast

from luigi_swf._pipeline.transport.private import secrets
from luigi_swf._protocol.names import lock_key
from luigi_swf._text import cut

_STATUS_CHARS = 400


class Cancelled(BaseException):
    """Raised in a task when its workflow is cancelled. `except Exception` does not catch it."""


class Reporter(Protocol):
    def running(self, timeout: float, stops_itself: bool) -> None: ...

    def has_run(self) -> None: ...

    def left_no_record(self) -> None: ...

    def heartbeat(self) -> bool:
        """Show that the task is alive, and tell whether it has been asked to stop."""

    def cancel_requested(self) -> bool: ...

    def status(self, kind: str, text: str) -> None: ...

    def keep_only(self, resources: dict[str, float]) -> None: ...


# The task's own code makes the calls below, and has no handle to pass.
_reporter = cast(Reporter, None)
_held: dict[str, float] = {}


def connect(reporter: Reporter) -> None:
    """Send what this process's task reports to this reporter."""
    global _reporter
    _reporter = reporter


def hold(resources: dict[str, float]) -> None:
    """Note the resources with which the task begins."""
    _held.clear()
    _held.update(resources)


def set_tracking_url(url: object) -> None:
    _reporter.status("tracking_url", _brief(url))


def set_status_message(message: object) -> None:
    _reporter.status("status", _brief(message))


def set_progress_percentage(percentage: object) -> None:
    shown = round(percentage, 1) if isinstance(percentage, float) else percentage
    _reporter.status("progress", _brief(shown))


def decrease_running_resources(amounts: dict[str, float]) -> None:
    lower = {
        name: max(0, _held[name] - amount) for name, amount in amounts.items() if name in _held
    }
    if any(amount != _held[name] for name, amount in lower.items()):
        _held.update(lower)
        _reporter.keep_only({lock_key(str(name)): amount for name, amount in _held.items()})


def _brief(value: object) -> str:
    return cut(secrets.mask(str(value)), _STATUS_CHARS)
