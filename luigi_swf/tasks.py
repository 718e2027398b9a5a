"""Mixins for tasks: one for type checkers, and one to send heartbeats and stop when asked."""

from collections.abc import Callable, Collection, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from luigi_swf.notify import Notification

    _Seconds = float | timedelta
    _Timeout = _Seconds | Literal["NONE"]
    _Notifications = Notification | Sequence[Notification]

    class _Alarm(Protocol):
        def alarm_name(self, task: Any) -> str: ...


__all__ = ["SwfAttributes", "SwfHeartbeatCancel"]

_send_heartbeat: Callable[[], bool] | None = None


def connect_heartbeat(send: Callable[[], bool]) -> None:
    """For workers: have `heartbeat()` call `send`, which tells whether the task is to stop."""
    global _send_heartbeat
    _send_heartbeat = send


class SwfAttributes:
    """Declares every `swf_*` attribute for type checkers. At run time it is empty.

    The settings are declared as properties, so that a task may give either a value or a property.
    To set one on an instance, give it a value in the task's class too.
    """

    if TYPE_CHECKING:
        # A worker sets these two.
        swf_wf_run_id: str
        swf_failed_deps: Sequence[str]

        def swf_clear(self) -> object:
            """Define it to remove the task's old output before it runs again."""

        @property
        def swf_task_list(self) -> str | None: ...
        @property
        def swf_retries(self) -> float | None: ...
        @property
        def swf_retry_delay(self) -> _Seconds | None: ...
        @property
        def swf_retry_backoff(self) -> float | None: ...
        @property
        def swf_retry_max_delay(self) -> _Seconds | None: ...
        @property
        def swf_no_retry_on(
            self,
        ) -> type[BaseException] | Collection[type[BaseException]] | None: ...
        @property
        def swf_start_to_close_timeout(self) -> _Timeout | None: ...
        @property
        def swf_schedule_to_start_timeout(self) -> _Timeout | None: ...
        @property
        def swf_heartbeat_timeout(self) -> _Timeout | None: ...
        @property
        def swf_running_mutex(self) -> object: ...
        @property
        def swf_tolerate_failures(self) -> float | None: ...
        @property
        def swf_group(self) -> bool | None: ...
        @property
        def swf_rerun_on_loss(self) -> bool | None: ...
        @property
        def swf_notifications(self) -> _Notifications | None: ...
        @property
        def swf_cw_alarms(self) -> Sequence[_Alarm] | None: ...
        # These count on the root only.
        @property
        def swf_wf_start_to_close_timeout(self) -> _Timeout | str | None: ...
        @property
        def swf_wf_retry_window(self) -> _Seconds | None: ...
        @property
        def swf_wf_late_after(self) -> _Seconds | None: ...
        @property
        def swf_wf_notifications(self) -> _Notifications | None: ...
        @property
        def swf_wf_fork(self) -> bool | None: ...
        @property
        def swf_wf_keep_release(self) -> bool | None: ...
        @property
        def swf_wf_priority(self) -> float | None: ...
        @property
        def swf_wf_max_running(self) -> int | None: ...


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
