"""Our right to work on an activity, which a thread keeps alive with heartbeats.

The deadline counts from when the poll or the last acknowledged heartbeat was sent, which is before
SWF starts its own count. So an attempt is dead by the time that SWF gives it up, even if a reply
was slow or this worker cannot reach SWF at all.
"""

import logging
import math
import threading
import time

from luigi_swf._protocol import payload
from luigi_swf._protocol.job import Job
from luigi_swf._protocol.limits import HEARTBEAT_CHARS
from luigi_swf._protocol.payload import Json
from luigi_swf._swf import aws
from luigi_swf.worker.context import WorkerContext

logger = logging.getLogger("luigi_swf")
_BEATS_PER_TIMEOUT = 4
_FIRST_BEAT_SECONDS = 1
_QUICK_POLL_SECONDS = 1
_SUSPENSION_SECONDS = 1
_TICK_SECONDS = 0.1


class Lease:
    """Heartbeats go out for the length of its block, or until `stop`."""

    def __init__(self, context: WorkerContext, task: Json, job: Job, polled_at: float) -> None:
        self.is_revoked = False
        self.cancel_requested = False
        self.details: Json = {}
        self.interval = min(context.heartbeat_interval, job.heartbeat / _BEATS_PER_TIMEOUT)
        self.last_sign_of_life = math.inf  # the task's last heartbeat(), if it must send its own
        self._context, self._job = context, job
        self._token = task["taskToken"]
        self._execution = {"domain": context.domain, "execution": task["workflowExecution"]}
        self._timeout = job.heartbeat * job.patience if job.is_timed_by_swf else math.inf
        self._stopped, self._answered = threading.Event(), threading.Event()
        self._last_look = self._received_at = now = time.monotonic()
        self._time_suspended = 0.0
        self._last_acknowledged = polled_at
        self._last_tried: float | None = None
        self._has_warned = False
        # A long poll may have been a late reply, and the activity may be over already.
        self._is_in_doubt = job.is_timed_by_swf and now > polled_at + _QUICK_POLL_SECONDS
        # An early first heartbeat tells the host and the log, in case nothing else gets through.
        first = min(self.interval, _FIRST_BEAT_SECONDS, (job.start_to_close or math.inf) / 2)
        self._first_beat = now if self._is_in_doubt else now + first
        self.time_limit = now + (job.start_to_close or math.inf)

    def __enter__(self) -> "Lease":
        threading.Thread(target=self._keep_alive, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self._stopped.set()

    def now(self) -> float:
        """Read the attempt's clock, often and from one thread. Locally it skips suspensions."""
        now = time.monotonic()
        if not self._job.is_timed_by_swf and now > self._last_look + _SUSPENSION_SECONDS:
            self._time_suspended += now - self._last_look
        self._last_look = now
        return now - self._time_suspended

    @property
    def silence_limit(self) -> float:
        return self._last_acknowledged + self._timeout

    def wait_until_fresh(self) -> bool:
        """Tell whether SWF is known to count the activity as ours for a good while yet."""
        while not (self.is_revoked or self._context.abort.is_set()):
            now = time.monotonic()
            if not self._is_in_doubt and now < self._last_acknowledged + self._timeout / 2:
                return True
            if now > max(self._received_at, self._last_acknowledged) + self._timeout:
                break
            self._answered.wait(_TICK_SECONDS)
            self._answered.clear()
        return False

    def _keep_alive(self) -> None:
        while not (self._stopped.is_set() or self.is_revoked):
            now = time.monotonic()
            due = self._first_beat if self._last_tried is None else self._last_tried + self.interval
            is_alive = self.last_sign_of_life > self._last_acknowledged
            if now >= due and (is_alive or not self._job.is_timed_by_swf):
                self._last_tried = now
                # A call that hangs must not delay the next.
                threading.Thread(target=self._beat, args=(now,), daemon=True).start()
            self._stopped.wait(min(max(due - now, _TICK_SECONDS), _FIRST_BEAT_SECONDS))

    def _beat(self, sent_at: float) -> None:
        details, swf = dict(self.details), self._context.swf
        while len(text := payload.encode(details, self._job.format)) > HEARTBEAT_CHARS:
            details.popitem()
        try:
            reply = swf.record_activity_task_heartbeat(taskToken=self._token, details=text)
        except aws.AWS_ERRORS as error:
            if aws.is_unknown(error):
                self.is_revoked = True
            elif not self._stopped.is_set():
                logger.warning("A heartbeat failed: %s", aws.explain(error))
            return
        self._last_acknowledged = max(self._last_acknowledged, sent_at)
        self._is_in_doubt = False
        self._answered.set()
        if reply.get("cancelRequested") and not self.cancel_requested:
            self.cancel_requested = self._is_workflow_cancelled()

    def _is_workflow_cancelled(self) -> bool:
        """If it is not, the decider only meant to withdraw a queued task, which may go on."""
        try:
            described = self._context.swf.describe_workflow_execution(**self._execution)
        except aws.AWS_ERRORS as error:
            if not (self._has_warned or aws.is_unknown(error)):
                self._has_warned = True
                logger.warning("Cannot confirm a cancel request: %s", aws.explain(error))
            return False
        return bool(described["executionInfo"].get("cancelRequested"))
