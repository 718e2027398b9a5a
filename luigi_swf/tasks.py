"""A mixin for tasks that send their own heartbeats and stop when asked."""

from collections.abc import Callable

# A worker sets this in an attempt's process. It sends a heartbeat and tells of a cancel request.
send_heartbeat: Callable[[], bool] | None = None


class SwfHeartbeatCancel:
    """Call `heartbeat()` now and then; when `cancel_requested`, call `ack_cancel()` and return.

    Under plain Luigi both calls do nothing.
    """

    cancel_requested = False
    cancel_acked = False

    def heartbeat(self) -> None:
        if send_heartbeat is not None and send_heartbeat():
            self.cancel_requested = True

    def ack_cancel(self) -> None:
        if send_heartbeat is not None:
            self.cancel_acked = True
