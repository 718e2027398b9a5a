"""Mixins for tasks: for type checkers, for heartbeats and cancels, and for outside jobs."""

import json
import logging
import math
import time
import uuid
from collections.abc import Callable, Collection, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Literal, Protocol

from luigi_swf._protocol.waiting import DEFAULT_INTERVAL, checked_answer, handle_as_text
from luigi_swf.errors import JobFailed

if TYPE_CHECKING:
    from luigi_swf.notify import Notification

    _Seconds = float | timedelta
    _Timeout = _Seconds | Literal["NONE"]
    _Notifications = Notification | Sequence[Notification]

    class _Alarm(Protocol):
        def alarm_name(self, task: Any) -> str: ...


__all__ = ["JobFailed", "SwfAttributes", "SwfExternalJob", "SwfHeartbeatCancel"]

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
        def swf_wait_timeout(self) -> _Seconds | None: ...
        @property
        def swf_wait_interval(self) -> _Seconds | None: ...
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
        def swf_wf_reuse_process(self) -> bool | None: ...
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


class SwfExternalJob:
    """A task whose work is done by another service. It holds no slot while that job runs.

    List it before `luigi.Task`, and write `submit()` and `poll()` in place of `run()`. Each call
    may come in a new process on any worker, so keep all that a later one needs in the handle.
    """

    def submit(self, token: str) -> Any:
        """Start the job, and return a handle of JSON values.

        After a lost worker it is called again with the same token, so give that to the service.
        """
        raise NotImplementedError(f"{type(self).__name__} needs a submit() method")

    def poll(self, handle: Any) -> bool:
        """Return True once the job has succeeded. Raise JobFailed if it has failed."""
        raise NotImplementedError(f"{type(self).__name__} needs a poll() method")

    def finish(self, handle: Any) -> None:
        """Optional: write the output, after the job has succeeded."""

    def cancel(self, handle: Any) -> None:
        """Optional: stop the job."""

    def run(self) -> None:
        """Submit, sleep and poll. Only plain Luigi calls this: workers take one step at a time."""
        timeout = _seconds(getattr(self, "swf_wait_timeout", None), math.inf)
        interval = _seconds(getattr(self, "swf_wait_interval", None), DEFAULT_INTERVAL)
        handle = json.loads(handle_as_text(self.submit(uuid.uuid4().hex)))
        until = time.monotonic() + timeout
        try:
            while True:
                time.sleep(max(0, min(interval, until - time.monotonic())))
                if _has_succeeded(self, handle):
                    break
                if time.monotonic() >= until:
                    raise TimeoutError(f"The outside job {handle!r} has passed swf_wait_timeout")
        except (TimeoutError, KeyboardInterrupt):
            self.cancel(handle)
            raise
        self.finish(handle)


def _has_succeeded(task: SwfExternalJob, handle: Any) -> bool:
    try:
        return checked_answer(task.poll(handle))
    except JobFailed:
        raise
    except Exception as error:
        logging.getLogger("luigi-interface").warning("Polling %s failed: %r", task, error)
        return False


def _seconds(value: float | timedelta | None, default: float) -> float:
    if isinstance(value, timedelta):
        return value.total_seconds()
    return default if value is None else float(value)
