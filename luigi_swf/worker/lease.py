"""Our right to work on an activity, kept alive by heartbeats.

The deadline counts from when the last acknowledged heartbeat was sent, which is before SWF
starts its own count. So an attempt is dead by the time that SWF gives it up, even if this
worker cannot reach SWF at all.
"""

import logging
import math
import threading
import time
from typing import Any

from luigi_swf._protocol import payload
from luigi_swf._protocol.job import Job
from luigi_swf._protocol.limits import HEARTBEAT_CHARS
from luigi_swf._protocol.payload import Json
from luigi_swf._swf import aws

logger = logging.getLogger("luigi_swf")
_BEATS_PER_TIMEOUT = 4
_FIRST_BEAT_SECONDS = 1


class Lease:
    def __init__(self, swf: Any, domain: str, task: Json, job: Job, interval: float) -> None:
        self.is_revoked = False
        self.cancel_requested = False
        self.details: Json = {}
        self.interval = min(interval, job.heartbeat / _BEATS_PER_TIMEOUT)
        self._swf, self._format = swf, job.format
        self._token = task["taskToken"]
        self._execution = {"domain": domain, "execution": task["workflowExecution"]}
        self._timeout = job.heartbeat
        self._last_acknowledged = now = time.monotonic()
        # An early first heartbeat tells the host and the log, in case nothing else gets through.
        first = min(self.interval, _FIRST_BEAT_SECONDS, (job.start_to_close or math.inf) / 2)
        self._first_beat = now + first
        self._last_tried: float | None = None
        self.time_limit = now + (job.start_to_close or math.inf)
        self.last_sign_of_life = math.inf  # the task's last heartbeat(), if it must send its own

    @property
    def silence_limit(self) -> float:
        return self._last_acknowledged + self._timeout

    @property
    def next_beat(self) -> float:
        if self.last_sign_of_life <= self._last_acknowledged:
            return math.inf
        return self._first_beat if self._last_tried is None else self._last_tried + self.interval

    def beat_if_due(self) -> None:
        """Never blocks, so that a hanging call cannot delay a deadline."""
        now = time.monotonic()
        if now >= self.next_beat and not self.is_revoked:
            self._last_tried = now
            threading.Thread(target=self._beat, args=(now,), daemon=True).start()

    def _beat(self, sent_at: float) -> None:
        details = dict(self.details)
        while len(text := payload.encode(details, self._format)) > HEARTBEAT_CHARS:
            details.popitem()
        try:
            reply = self._swf.record_activity_task_heartbeat(taskToken=self._token, details=text)
        except aws.AWS_ERRORS as error:
            if aws.is_unknown(error):
                self.is_revoked = True
            else:
                logger.warning("A heartbeat failed: %s", aws.explain(error))
            return
        self._last_acknowledged = max(self._last_acknowledged, sent_at)
        if reply.get("cancelRequested") and not self.cancel_requested:
            self.cancel_requested = self._is_workflow_cancelled()

    def _is_workflow_cancelled(self) -> bool:
        """If it is not, the decider only meant to withdraw a queued task, which may go on."""
        try:
            described = self._swf.describe_workflow_execution(**self._execution)
        except aws.AWS_ERRORS as error:
            return not aws.is_transient(error)
        return bool(described["executionInfo"].get("cancelRequested"))
