"""The decisions of one reply, and what SWF's limits leave room for in it."""

import json
import math
from collections import Counter

from luigi_swf._protocol.limits import PAYLOAD_CHARS, YEAR_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.parts.history_room import EVENTS_PER_ACTIVITY
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf.events import decision

_ACTIVITIES_PER_REPLY = 200


class Reply:
    def __init__(self, workflow: Workflow) -> None:
        self.decisions: list[Json] = []
        self.scheduled: Counter[str] = Counter()  # activities, by task list
        self.families: Counter[str] = Counter()  # the same, by `Lane.family`
        self._workflow = workflow
        self._bytes_left = workflow.launch.limits.request_bytes
        self._wake_at = math.inf
        self._open = len(workflow.activities.open)
        # Queued activities alone must not fill a fresh run, or it would roll over without end.
        self._most_open = min(
            workflow.launch.limits.open_activities,
            max(1, workflow.history_room.usable // (2 * EVENTS_PER_ACTIVITY)),
        )
        self._allowance = workflow.refusals.allowance(workflow.now)
        self._list_count = max(1, sum(map(bool, workflow.graph.unsettled_by_list.values())))

    def add(self, kind: str, **attributes: object) -> None:
        self.decisions.append(decision(kind, **attributes))
        self._bytes_left -= len(json.dumps(self.decisions[-1])) + 2

    def schedule(self, attributes: Json) -> None:
        self.add("ScheduleActivityTask", **attributes)
        self.scheduled[attributes["taskList"]["name"]] += 1
        self._open += 1

    def wake_at(self, time: float) -> None:
        self._wake_at = min(self._wake_at, time)

    def has_bytes(self) -> bool:
        """Tell whether one more decision fits. If not, another decision task follows at once."""
        if self._bytes_left > 2 * PAYLOAD_CHARS or not self.decisions:
            return True
        self.wake_at(self._workflow.now)
        return False

    def has_events(self) -> bool:
        return self._workflow.has_room_beside(self._open)

    def is_overflowing(self) -> bool:
        """Tell whether SWF is about to terminate the run for its length."""
        return self._workflow.run.last_event_id > self._workflow.history_room.last_resort

    def can_schedule(self) -> bool:
        workflow, count = self._workflow, self.scheduled.total()
        if self._open >= self._most_open or not self.has_events():
            return False
        if self._allowance is not None and count >= self._allowance:
            self.wake_at(workflow.now + 1)
            return False
        if count >= _ACTIVITIES_PER_REPLY:
            self.wake_at(workflow.now)
            return False
        return self.has_bytes()

    def list_has_room(self, task_list: str) -> bool:
        """Share the open activities, so that a list which nobody serves cannot take them all."""
        limit = self._most_open
        used = self._workflow.activities.by_list[task_list] + self.scheduled[task_list]
        # Each list gets an equal share, less near the limit: planning may yet find another list.
        share = min(0.9 * limit / self._list_count, 10 * (limit - self._open - 1))
        return used == 0 or used + 1 <= share

    def finish(self) -> list[Json]:
        """Add the timer. One is open at a time, for whichever wait ends first."""
        workflow, timer = self._workflow, self._workflow.run.timer
        is_closing = self.decisions and self.decisions[-1]["decisionType"].endswith("Execution")
        is_early = timer and self._wake_at > timer[1] + 1
        if timer and is_early and workflow.membership.is_left_alone and not is_closing:
            self.add("CancelTimer", timerId=timer[0])
            timer = None
        due = min(self._wake_at, workflow.now + YEAR_SECONDS)
        needed = self._wake_at < math.inf and (timer is None or timer[1] > max(due, workflow.now))
        if needed and not workflow.refusals.timers_forbidden:
            if timer:
                self.add("CancelTimer", timerId=timer[0])
            seconds = max(0, math.ceil(due - workflow.now - 1e-6))
            timer_id = f"wake~{workflow.run.last_event_id}"
            self.add(
                "StartTimer", timerId=timer_id, startToFireTimeout=str(seconds), control=repr(due)
            )
        return self.decisions
