"""Look at all the workflows of the domain, for the hand-backs' sake and for the metrics.

A decider does it for all workers, so that the reads do not grow with the fleet.
"""

import copy
import math
import threading
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from luigi_swf._client.open_workflows import OpenWorkflows
from luigi_swf._protocol import names, payload
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.parts.hand_backs import FIRST_LOOK, UNABLE_SHARE, HandBacks
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf import polling
from luigi_swf._swf.events import decision

_KEPT_SECONDS = 600


class Question(NamedTuple):
    """Is a worker busy on this list that has handed nothing back?"""

    task_list: str
    has_other_code: bool
    tried: HandBacks
    patience: float
    busy_here: set[str]  # the slots that the workflow itself knows of


def questions(workflow: Workflow) -> list[Question]:
    if workflow.launch.only_list:
        return []
    seconds = workflow.settings.lost_timeout
    kinds = (
        (False, workflow.unable, seconds / UNABLE_SHARE),
        (True, workflow.release.lacking, seconds),
    )
    return [
        Question(name, is_code, copy.deepcopy(tried), patience, _busy([workflow]).get(name, set()))
        for is_code, by_list, patience in kinds
        for name, tried in by_list.items()
        # A list that has fallen silent must not be looked at for ever.
        if tried.need_a_look(patience) and workflow.now < tried.last + patience
    ]


class Lookout:
    def __init__(self, swf: Any, domain: str, clock: Callable[[], float]) -> None:
        self.lock = threading.Lock()  # held while it reads, and while what it has read is in use
        self.where, self._clock = (swf, domain), clock
        self._workflows = OpenWorkflows(swf, domain)
        self._states: dict[str, Workflow] = {}
        self._busy: dict[str, set[str]] = {}
        self._read_at = self._tried_at = -math.inf

    def markers(self, asked: list[Question]) -> list[Json]:
        """Return a decision for each question that can be answered now. The rest come again."""
        if not self.lock.acquire(blocking=False):
            return []
        try:
            if self._clock() > self._tried_at + _KEPT_SECONDS and self._states:
                self._workflows, self._states = OpenWorkflows(*self.where), {}  # to free memory
            answers = [(each, self._has_others(each)) for each in asked]
        finally:
            self.lock.release()
        return [_marker(each, answer) for each, answer in answers if answer is not None]

    def states(self, seconds: float) -> tuple[dict[str, Workflow], float]:
        """Return the open workflows, and the age of that reading. Call with the lock.

        One that is older than `seconds` is renewed, if the quota allows and SWF answers.
        """
        if self._clock() > self._tried_at + max(seconds, self._workflows.seconds_between_reads):
            try:
                self._states = self._workflows.read()
                self._busy, self._read_at = _busy(self._states.values()), self._clock()
            except Exception as error:  # No other workflow's history may stop this decision.
                polling.log(error)
            self._tried_at = self._clock()
        return self._states, self._clock() - self._read_at

    def _has_others(self, question: Question) -> bool | None:
        if not question.tried.include(question.busy_here):
            return True
        _, age = self.states(seconds := FIRST_LOOK * question.patience)
        busy = self._busy.get(question.task_list, ())
        return None if age > seconds else not question.tried.include(busy)


def _busy(workflows: Iterable[Workflow]) -> dict[str, set[str]]:
    """Return the slots that are at work, by task list."""
    found: dict[str, set[str]] = {}
    for workflow in workflows:
        for each in workflow.activities.open.values():
            if each.started_at and not each.ended_at:
                found.setdefault(each.task_list, set()).add(each.worker)
    return found


def _marker(question: Question, has_found_others: bool) -> Json:
    look = {"task_list": question.task_list, "has_other_code": question.has_other_code}
    details = payload.encode({**look, "has_found_others": has_found_others})
    return decision("RecordMarker", markerName=names.OTHER_WORKERS_MARKER, details=details)
