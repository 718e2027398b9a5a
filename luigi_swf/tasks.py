"""A mixin for tasks that send their own heartbeats and stop when asked."""

from collections.abc import Callable

_send_heartbeat: Callable[[], bool] | None = None


def connect_heartbeat(send: Callable[[], bool]) -> None:
    """For workers: have `heartbeat()` call `send`, which tells whether the task is to stop."""
    global _send_heartbeat
    _send_heartbeat = send


class SwfHeartbeatCancel:
    """Call `heartbeat()` now and then; when `cancel_requested`, call `ack_cancel()` and return.

    Under plain Luigi both calls do nothing.
    """

    cancel_requested = False
    cancel_acked = False

    def heartbeat(self) -> None:
        if _send_heartbeat is not None and _send_heartbeat():
            self.cancel_requested = True

    def ack_cancel(self) -> None:
        if _send_heartbeat is not None:
            self.cancel_acked = True
