"""Our right to work on an activity, which a thread keeps alive with heartbeats.

The deadline counts from when the poll or the last acknowledged heartbeat was sent, which is before
SWF starts its own count. So an attempt is dead by the time that SWF gives it up, even if a reply
was slow or this worker cannot reach SWF at all.

When the workflow continues as a new run, the lease moves to the activity that carries the attempt
there. `_state/execution/activities/carrying.py` is the other side of that.
"""

import logging
import math
import threading
import time

from luigi_swf._protocol import payload
from luigi_swf._protocol.job import Job, RunJob
from luigi_swf._protocol.limits import HEARTBEAT_CHARS
from luigi_swf._protocol.payload import Json
from luigi_swf._swf import aws
from luigi_swf._swf.history import SHORT_LAG_SECONDS
from luigi_swf.worker import rollover
from luigi_swf.worker.cancel_watch import CancelWatch
from luigi_swf.worker.context import WorkerContext

logger = logging.getLogger("luigi_swf")
_BEATS_PER_TIMEOUT = 4
_FIRST_BEAT_SECONDS = 1
_QUICK_POLL_SECONDS = 1
_SUSPENSION_SECONDS = 1
_TICK_SECONDS = 0.1
_LANDING_SECONDS = 1


class Lease:
    """Sends an activity's heartbeats for the length of its block, or until `stop`."""

    def __init__(self, context: WorkerContext, task: Json, job: Job, polled_at: float) -> None:
        self.is_revoked = False
        self.task = task  # as a poll returned it
        self.cancel_requested = False  # of the whole workflow
        self.is_withdrawn = False  # the decider wants no more work begun under it
        self.details: Json = {}
        self.interval = min(context.heartbeat_interval, job.heartbeat / _BEATS_PER_TIMEOUT)
        self.last_sign_of_life = math.inf  # the task's last heartbeat(), if it must send its own
        self._context, self._job = context, job
        self._carry_list = rollover.carry_list(task)
        self._mover: threading.Thread | None = None
        self._mover_lock = threading.Lock()
        self._looking_until = 0.0  # for whether there is a next run
        self._carried_until = 0.0  # the next run waits at least so long for us
        self._timeout = job.heartbeat * job.patience if job.is_timed_by_swf else math.inf
        self._stopped, self._answered = threading.Event(), threading.Event()
        self._last_look = self._received_at = now = time.monotonic()
        self._time_suspended = 0.0
        self._last_acknowledged = polled_at
        self._last_tried: float | None = None
        self._cancels = CancelWatch(context)
        self._under_way, self._landed = 0, threading.Condition()  # heartbeats that may yet arrive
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
        return max(self._last_acknowledged + self._timeout, self._carried_until)

    def beat_for_good(self) -> bool:
        """Tell whether SWF has taken the details, and no earlier heartbeat can replace them."""
        with self._landed:
            if not self._landed.wait_for(lambda: not self._under_way, _LANDING_SECONDS):
                return False
        self._beat(sent_at := time.monotonic())
        return self._last_acknowledged >= sent_at

    def follow(self, refused: Json) -> bool:
        """Wait to learn whether another activity has replaced one that SWF no longer knows."""
        self._start_moving(refused)
        while self.task is refused and not (self.is_revoked or self._context.abort.is_set()):
            if time.monotonic() >= max(self.silence_limit, self._looking_until):
                break
            self._answered.wait(_TICK_SECONDS)
            self._answered.clear()
        return self.task is not refused

    def wait_until_fresh(self) -> bool:
        """Tell whether SWF is known to count the activity as ours for a good while yet."""
        while not (self.is_revoked or self._context.abort.is_set()):
            now = time.monotonic()
            if not self._is_in_doubt and now < self._last_acknowledged + self._timeout / 2:
                return True
            if now > max(self._received_at + self._timeout, self.silence_limit):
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
        swf, task = self._context.swf, self.task
        if self._mover:
            # Its poll would not notice if the next run ended.
            self.is_revoked |= not self._may_move(task, 0) or rollover.has_ended(
                self._context, task
            )
            return
        with self._landed:
            details, self._under_way = dict(self.details), self._under_way + 1
        while len(text := payload.encode(details)) > HEARTBEAT_CHARS:
            details.popitem()
        try:
            reply = swf.record_activity_task_heartbeat(taskToken=task["taskToken"], details=text)
        except aws.AWS_ERRORS as error:
            if aws.is_unknown(error):
                self._start_moving(task)
            elif not self._stopped.is_set():
                logger.warning("A heartbeat failed: %s", aws.explain(error))
            return
        # A try that got no answer may still arrive, at any time.
        if not reply["ResponseMetadata"]["RetryAttempts"]:
            with self._landed:
                self._under_way -= 1
                self._landed.notify_all()
        self._last_acknowledged = max(self._last_acknowledged, sent_at)
        if task is self.task and not self._mover:
            self._is_in_doubt, self._carried_until = False, 0
        self._answered.set()
        self.is_withdrawn |= bool(reply.get("cancelRequested"))
        if reply.get("cancelRequested") and not self.cancel_requested:
            is_overdue = time.time() >= (self._job.deadline or math.inf)
            self.cancel_requested |= is_overdue or self._cancels.has_come(task)

    def _start_moving(self, refused: Json) -> None:
        with self._mover_lock:
            if not isinstance(self._job, RunJob) or self._stopped.is_set():
                self.is_revoked = True
            elif self.task is refused and not (self._mover or self.is_revoked):
                self._is_in_doubt, self._looking_until = True, time.monotonic() + SHORT_LAG_SECONDS
                self._mover = threading.Thread(target=self._move, args=(refused,), daemon=True)
                self._mover.start()

    def _move(self, refused: Json) -> None:
        # Past our own deadlines SWF has timed it out, and there is nothing to wait for.
        patience = (
            min(self._looking_until, self.silence_limit, self.time_limit - 1) - time.monotonic()
        )
        task = None
        if self._may_move(refused, patience):
            task = rollover.poll(self._context, self._carry_list, self._is_over)
        if task:
            self.cancel_requested |= payload.decode(task["input"])["is_cancelled"]
            self._last_tried = time.monotonic()
        with self._mover_lock:
            self.task, self._mover = task or refused, None
            self.is_revoked |= task is None
        self._answered.set()
        if task:
            self._beat(time.monotonic())

    def _may_move(self, refused: Json, patience: float) -> bool:
        """Tell whether a next run may carry it. Only one that is known adds to the lease."""
        has_continued = rollover.has_continued(self._context, refused, patience)
        with self._mover_lock:
            if has_continued and self.task is refused:
                seconds = max(self._timeout, self._job.lost_timeout)
                self._carried_until = max(self._carried_until, self._last_acknowledged + seconds)
        return has_continued is not False

    def _is_over(self) -> bool:
        is_stopped = self._stopped.is_set() or self._context.abort.is_set()
        return is_stopped or self.is_revoked or time.monotonic() >= self.silence_limit
