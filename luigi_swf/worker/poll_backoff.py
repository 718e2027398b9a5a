"""What a worker does while it cannot run a pipeline: look for others that may, and back off."""

import logging
import math
import random
import threading
import time
from typing import Any

from luigi_swf._client.open_workflows import OpenWorkflows
from luigi_swf._protocol.names import is_slot_of
from luigi_swf._swf import aws
from luigi_swf.errors import LuigiSwfError

logger = logging.getLogger("luigi_swf")
_LOOK_SECONDS = 15
_KEPT_SECONDS = 120
_FIRST_PAUSE = 0.25
_LONGEST_PAUSE_FOR_CODE = 2  # It can still serve the workflows of its own release.
_LONGEST_PAUSE_ALONE = 8
_LONGEST_PAUSE = 60
_OTHERS_TOLD = 200


class PollBackoff:
    def __init__(self, swf: Any, domain: str, task_list: str) -> None:
        self._where, self._task_list = (swf, domain), task_list
        self._lock = threading.Lock()
        self._streak, self._looked_at = 0, -math.inf
        self._others: list[str] = []
        self._workflows = OpenWorkflows(*self._where)

    def reset(self) -> None:
        """Go back to short pauses, since a job has worked."""
        self._streak = 0
        if -math.inf < self._looked_at < time.monotonic() - _KEPT_SECONDS:
            self._looked_at, self._others = -math.inf, []
            self._workflows = OpenWorkflows(*self._where)

    def busy_workers(self, worker: str) -> list[str]:
        """Name the slots of other workers that are busy on our list, and so cannot show up."""
        with self._lock:
            if time.monotonic() > self._looked_at + _LOOK_SECONDS:
                try:
                    self._others = self._busy(worker)[:_OTHERS_TOLD]
                except (LuigiSwfError, *aws.AWS_ERRORS) as error:
                    logger.warning("Cannot look for other workers: %s", aws.explain(error))
                self._looked_at = time.monotonic()
            return self._others

    def next_pause(self, has_other_code: bool) -> float:
        self._streak = min(self._streak + 1, 20)
        longest = _LONGEST_PAUSE if self._others else _LONGEST_PAUSE_ALONE
        longest = _LONGEST_PAUSE_FOR_CODE if has_other_code else longest
        return min(_FIRST_PAUSE * 2.0**self._streak, longest) * random.uniform(0.5, 1)

    def _busy(self, worker: str) -> list[str]:
        slots = {
            each.worker
            for workflow in self._workflows.read().values()
            for each in workflow.activities.open.values()
            if each.task_list == self._task_list and each.started_at and not each.ended_at
        }
        return sorted(slot for slot in slots if not is_slot_of(slot, worker))
