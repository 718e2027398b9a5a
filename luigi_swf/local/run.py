"""The state of one open run.

It changes only by `apply`ing events, and by heartbeats, which have none. A restart therefore
rebuilds it from the stored history with the same code.
"""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf

from luigi_swf.local.queues import Heap, ListKey, TaskLists
from luigi_swf.local.wire import Json, member_name, pick

CLOSE_STATUS_BY_EVENT = {
    "WorkflowExecutionCompleted": "COMPLETED",
    "WorkflowExecutionFailed": "FAILED",
    "WorkflowExecutionCanceled": "CANCELED",
    "WorkflowExecutionTerminated": "TERMINATED",
    "WorkflowExecutionContinuedAsNew": "CONTINUED_AS_NEW",
    "WorkflowExecutionTimedOut": "TIMED_OUT",
}


def _after(start: float, duration: str) -> float:
    return inf if duration == "NONE" else start + int(duration)


@dataclass(eq=False, slots=True)
class ActivityTask:
    run: "Run"
    scheduled_id: int
    scheduled_at: float
    attributes: Json
    list_key: ListKey
    started_id: int = 0
    started_at: float = 0.0
    heard_at: float = 0.0
    heartbeat_details: str | None = None
    cancel_requested_id: int = 0

    def next_timeout(self) -> tuple[float, str]:
        """Return when it times out, and the type of that timeout."""
        given = self.attributes
        whole = (_after(self.scheduled_at, given["scheduleToCloseTimeout"]), "SCHEDULE_TO_CLOSE")
        if not self.started_id:
            wait = (_after(self.scheduled_at, given["scheduleToStartTimeout"]), "SCHEDULE_TO_START")
            return wait if wait[0] <= whole[0] else whole
        work = (_after(self.started_at, given["startToCloseTimeout"]), "START_TO_CLOSE")
        silence = (_after(self.heard_at, given["heartbeatTimeout"]), "HEARTBEAT")
        return min(work, whole, silence, key=lambda timeout: timeout[0])

    def event_ids(self) -> Json:
        return {"scheduledEventId": self.scheduled_id, "startedEventId": self.started_id}


@dataclass(eq=False, slots=True)
class DecisionTask:
    run: "Run"
    scheduled_id: int
    attributes: Json
    list_key: ListKey
    started_id: int = 0

    def event_ids(self) -> Json:
        return {"scheduledEventId": self.scheduled_id, "startedEventId": self.started_id}


@dataclass(eq=False, slots=True)
class Timer:
    run: "Run"
    timer_id: str
    started_id: int


@dataclass(slots=True)
class ChildRun:
    workflow_id: str
    started_id: int = 0


class PendingWork:
    """What all open runs are waiting for: pollers, and moments in time."""

    def __init__(self) -> None:
        self.activities: TaskLists[ActivityTask] = TaskLists()
        self.decisions: TaskLists[DecisionTask] = TaskLists()
        # By time, then by the event that opened the item: an order that a restart keeps.
        self.deadlines: Heap[ActivityTask | DecisionTask | Run | Timer, tuple[float, int]] = Heap()
        # Timers are in `deadlines` too.
        self.timers: Heap[Timer, float] = Heap()


class Run:
    def __init__(
        self, board: PendingWork, number: int, domain: str, workflow_id: str, run_id: str
    ) -> None:
        self._board = board
        # Counts up across runs, and so orders those that have the same timestamp.
        self.number = number
        self.domain = domain
        self.workflow_id = workflow_id
        self.run_id = run_id
        self.events: list[Json] = []
        # The attributes of WorkflowExecutionStarted.
        self.settings: Json = {}
        self.close_status: str | None = None
        self.cancel_requested = False
        self.activities: dict[int, ActivityTask] = {}
        self.activities_by_id: dict[str, ActivityTask] = {}
        self.timers: dict[str, Timer] = {}
        self.children: dict[int, ChildRun] = {}  # open ones, by the event that initiated them
        self.waiting_decision: DecisionTask | None = None
        self.started_decision: DecisionTask | None = None
        self.previous_started_id = 0
        self._redirect: Json = {}
        self._latest: Json = {}

    def apply(self, event: Json) -> None:
        self.events.append(event)
        if handler := _HANDLERS.get(event["eventType"]):
            attributes = event[member_name(event["eventType"], "EventAttributes")]
            handler(self, event["eventId"], event["eventTimestamp"], attributes)

    def hear_from(self, activity: ActivityTask, now: float, details: str | None) -> None:
        activity.heard_at = now
        activity.heartbeat_details = details
        self._set_deadline(activity, activity.scheduled_id, activity.next_timeout()[0])

    def next_decision_attributes(self) -> Json:
        return {
            "taskList": self._redirect.get("taskList", self.settings["taskList"]),
            **pick(self.settings, "taskPriority"),
            "startToCloseTimeout": self.settings["taskStartToCloseTimeout"],
            "scheduleToStartTimeout": self._redirect.get("taskListScheduleToStartTimeout", "NONE"),
        }

    def execution(self) -> Json:
        return {"workflowId": self.workflow_id, "runId": self.run_id}

    def info(self) -> Json:
        info = {
            "execution": self.execution(),
            **pick(self.settings, "workflowType", "tagList"),
            "startTimestamp": self.events[0]["eventTimestamp"],
            "executionStatus": "CLOSED" if self.close_status else "OPEN",
            "cancelRequested": self.cancel_requested,
        }
        if parent := self.settings.get("parentWorkflowExecution"):
            info["parent"] = parent
        if self.close_status:
            info["closeStatus"] = self.close_status
            info["closeTimestamp"] = self.events[-1]["eventTimestamp"]
        return info

    def detail(self) -> Json:
        return {
            "executionInfo": self.info(),
            "executionConfiguration": pick(
                self.settings,
                "taskStartToCloseTimeout",
                "executionStartToCloseTimeout",
                "taskList",
                "taskPriority",
                "childPolicy",
            ),
            "openCounts": {
                "openActivityTasks": len(self.activities),
                "openDecisionTasks": 1 if self.waiting_decision or self.started_decision else 0,
                "openTimers": len(self.timers),
                "openChildWorkflowExecutions": 0 if self.close_status else len(self.children),
                "openLambdaFunctions": 0,
            },
            **self._latest,
        }

    def _set_deadline(
        self, item: "ActivityTask | DecisionTask | Run | Timer", opened_id: int, when: float
    ) -> None:
        if when == inf:
            self._board.deadlines.discard(item)
        else:
            self._board.deadlines.put(item, (when, opened_id))

    def _started(self, event_id: int, now: float, attributes: Json) -> None:
        self.settings = attributes
        self._set_deadline(self, event_id, _after(now, attributes["executionStartToCloseTimeout"]))

    def _cancel_requested(self, event_id: int, now: float, attributes: Json) -> None:
        self.cancel_requested = True

    def _closed(self, event_id: int, now: float, attributes: Json) -> None:
        self.close_status = CLOSE_STATUS_BY_EVENT[self.events[-1]["eventType"]]
        for activity in list(self.activities.values()):
            self._drop_activity(activity)
        for timer in list(self.timers.values()):
            self._drop_timer(timer)
        for task in (self.waiting_decision, self.started_decision):
            if task:
                self._drop_decision(task)
        self._board.deadlines.discard(self)

    def _decision_scheduled(self, event_id: int, now: float, attributes: Json) -> None:
        list_key = (self.domain, attributes["taskList"]["name"])
        self.waiting_decision = DecisionTask(self, event_id, attributes, list_key)
        self._offer_decision(now)

    def _offer_decision(self, now: float) -> None:
        task = self.waiting_decision
        if task and not self.started_decision:
            priority = task.attributes.get("taskPriority", "0")
            self._board.decisions.put(task.list_key, task, priority, now)
            self._set_deadline(
                task, task.scheduled_id, _after(now, task.attributes["scheduleToStartTimeout"])
            )

    def _decision_started(self, event_id: int, now: float, attributes: Json) -> None:
        task = self.waiting_decision
        assert task
        self._drop_decision(task)
        self.started_decision = task
        task.started_id = event_id
        self._set_deadline(
            task, task.scheduled_id, _after(now, task.attributes["startToCloseTimeout"])
        )

    def _decision_completed(self, event_id: int, now: float, attributes: Json) -> None:
        assert self.started_decision
        self._drop_decision(self.started_decision)
        self.previous_started_id = attributes["startedEventId"]
        if "executionContext" in attributes:
            self._latest["latestExecutionContext"] = attributes["executionContext"]
        if "taskList" in attributes:
            self._redirect = pick(attributes, "taskList", "taskListScheduleToStartTimeout")
        self._offer_decision(now)

    def _decision_timed_out(self, event_id: int, now: float, attributes: Json) -> None:
        task = self.started_decision or self.waiting_decision
        assert task
        self._drop_decision(task)
        if "taskListScheduleToStartTimeout" in self._redirect:
            self._redirect = {}
        self._offer_decision(now)

    def _drop_decision(self, task: DecisionTask) -> None:
        if task is self.started_decision:
            self.started_decision = None
        else:
            self.waiting_decision = None
            self._board.decisions.discard(task.list_key, task)
        self._board.deadlines.discard(task)

    def _activity_scheduled(self, event_id: int, now: float, attributes: Json) -> None:
        list_key = (self.domain, attributes["taskList"]["name"])
        activity = ActivityTask(self, event_id, now, attributes, list_key)
        self.activities[event_id] = self.activities_by_id[attributes["activityId"]] = activity
        self._latest["latestActivityTaskTimestamp"] = now
        self._board.activities.put(list_key, activity, attributes.get("taskPriority", "0"), now)
        self._set_deadline(activity, activity.scheduled_id, activity.next_timeout()[0])

    def _activity_started(self, event_id: int, now: float, attributes: Json) -> None:
        activity = self.activities[attributes["scheduledEventId"]]
        self._board.activities.discard(activity.list_key, activity)
        activity.started_id = event_id
        activity.started_at = now
        self.hear_from(activity, now, None)

    def _activity_cancel_requested(self, event_id: int, now: float, attributes: Json) -> None:
        self.activities_by_id[attributes["activityId"]].cancel_requested_id = event_id

    def _activity_closed(self, event_id: int, now: float, attributes: Json) -> None:
        self._drop_activity(self.activities[attributes["scheduledEventId"]])

    def _drop_activity(self, activity: ActivityTask) -> None:
        del self.activities[activity.scheduled_id]
        del self.activities_by_id[activity.attributes["activityId"]]
        self._board.activities.discard(activity.list_key, activity)
        self._board.deadlines.discard(activity)

    def _timer_started(self, event_id: int, now: float, attributes: Json) -> None:
        timer = self.timers[attributes["timerId"]] = Timer(self, attributes["timerId"], event_id)
        when = _after(now, attributes["startToFireTimeout"])
        self._set_deadline(timer, event_id, when)
        if when != inf:
            self._board.timers.put(timer, when)

    def _timer_closed(self, event_id: int, now: float, attributes: Json) -> None:
        self._drop_timer(self.timers[attributes["timerId"]])

    def _child_initiated(self, event_id: int, now: float, attributes: Json) -> None:
        self.children[event_id] = ChildRun(attributes["workflowId"])

    def _child_started(self, event_id: int, now: float, attributes: Json) -> None:
        self.children[attributes["initiatedEventId"]].started_id = event_id

    def _child_closed(self, event_id: int, now: float, attributes: Json) -> None:
        self.children.pop(attributes["initiatedEventId"], None)

    def _drop_timer(self, timer: Timer) -> None:
        del self.timers[timer.timer_id]
        self._board.deadlines.discard(timer)
        self._board.timers.discard(timer)


_HANDLERS: dict[str, Callable[[Run, int, float, Json], None]] = {
    "WorkflowExecutionStarted": Run._started,
    "WorkflowExecutionCancelRequested": Run._cancel_requested,
    **dict.fromkeys(CLOSE_STATUS_BY_EVENT, Run._closed),
    "DecisionTaskScheduled": Run._decision_scheduled,
    "DecisionTaskStarted": Run._decision_started,
    "DecisionTaskCompleted": Run._decision_completed,
    "DecisionTaskTimedOut": Run._decision_timed_out,
    "ActivityTaskScheduled": Run._activity_scheduled,
    "ActivityTaskStarted": Run._activity_started,
    "ActivityTaskCancelRequested": Run._activity_cancel_requested,
    "ActivityTaskCompleted": Run._activity_closed,
    "ActivityTaskFailed": Run._activity_closed,
    "ActivityTaskCanceled": Run._activity_closed,
    "ActivityTaskTimedOut": Run._activity_closed,
    "StartChildWorkflowExecutionInitiated": Run._child_initiated,
    "StartChildWorkflowExecutionFailed": Run._child_closed,
    "ChildWorkflowExecutionStarted": Run._child_started,
    **{f"Child{closing}": Run._child_closed for closing in CLOSE_STATUS_BY_EVENT},
    "TimerStarted": Run._timer_started,
    "TimerFired": Run._timer_closed,
    "TimerCanceled": Run._timer_closed,
}
