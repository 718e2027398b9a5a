"""An execution as plain data. `status` prints it and the dashboard draws it."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property

from luigi_swf._client.days import Days
from luigi_swf._client.outcome import Outcome
from luigi_swf._client.queues import SILENCE_SECONDS
from luigi_swf._client.reading.listing import RUNNING
from luigi_swf._client.reading.record import Record
from luigi_swf._client.timings.critical_path import Timings, totals
from luigi_swf._client.waits import Waits
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.results import Failure
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import GOOD, NOT_PLANNED, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._text import cut

INTERRUPTED = "interrupted"
NOT_RUN = "not-run"
# Once the workflow has closed, nothing in it runs or waits.
_WHEN_CLOSED = {
    **dict.fromkeys((State.RUNNING, State.BACKOFF, State.AWAITING_JOB), INTERRUPTED),
    **dict.fromkeys((*NOT_PLANNED, State.WAITING, State.READY, State.QUEUED), NOT_RUN),
    State.AWAITING_DATA: NOT_RUN,
}
_REASON_CHARS = 1_000


def pause_remark(workflow: Workflow) -> str:
    if workflow.membership.is_domain_paused:
        return "Paused with the whole domain: `luigi-swf resume --all` ends that."
    return "Paused: `luigi-swf resume` ends that."


class Status:
    """Describes an execution and its tasks. Valid until the record is refreshed."""

    def __init__(self, record: Record, now: float) -> None:
        self.record = record
        self.now = now
        self.nodes = record.workflow.graph.nodes
        self.waits = Waits(record, now)
        self._has_ended = record.has_ended

    def whole(self) -> Json:
        tasks = [self.details(node) for node in self.nodes]
        more = {"backfill": self.days.as_json(), "timings": self.timings.as_json(), "tasks": tasks}
        return self.summary() | more

    @cached_property
    def days(self) -> Days:
        return Days(self.record.workflow, self._has_ended)

    @cached_property
    def timings(self) -> Timings:
        return Timings(self.record, self.now)

    def summary(self) -> Json:
        record, workflow = self.record, self.record.workflow
        outcome = Outcome.of(workflow) if self._has_ended else None
        reason = workflow.course.fatal or ("" if outcome is None else outcome.reason)
        return {
            "domain": record.backend.domain,
            "workflow_id": record.workflow_id,
            "run_id": record.run_id,
            "wf_run_id": workflow.wf_run_id,
            "release": workflow.release.label or None,
            "family": workflow.graph.root.options.family,
            "params": workflow.graph.root.params,
            "status": RUNNING if outcome is None else outcome.status,
            "reason": cut(reason, _REASON_CHARS),
            "started_at": workflow.chain.started_at,
            "ended_at": workflow.run.end.time if self._has_ended and workflow.run.end else None,
            "retry_until": None
            if self._has_ended or workflow.course.verdict
            else workflow.course.window_ends,
            "paused": workflow.is_paused and not self._has_ended,
            "total": len(self.nodes),
            "counts": self._counts(),
            "notes": [*self._remarks(), *workflow.notes.latest],
        }

    def state(self, node: Node) -> str:
        return self._word(node.state)

    def duration(self, node: Node) -> float | None:
        """Return the seconds that all of a task's attempts have taken."""
        spent = [self.seconds(each) for each in self.record.attempts_of(node.id)]
        return round(sum(spent), 3) if spent else None

    def seconds(self, attempt: Activity) -> float:
        return self.record.end_of(attempt, self.now) - (attempt.started_at or 0)

    def row(self, node: Node) -> Json:
        attempts = self.record.attempts_of(node.id)
        last = self.attempt(attempts[-1]) if attempts else {}
        wait, failure = self.waits.of(node), self.failure(node)
        return {
            "id": node.id,
            "family": node.options.family,
            "params": node.params,
            "state": self.state(node),
            "attempts": node.tries.attempts,
            "max_attempts": node.max_attempts,
            "lost_attempts": len(self.losses(node)),
            "task_list": node.options.task_list,
            **{name: last.get(name) for name in ("worker", "release", "started_at", "ended_at")},
            "duration": self.duration(node),
            "ran_in": node.output.ran_in if node.output.ran_in and node.state in GOOD else None,
            "wait": wait._asdict() if wait else None,
            "error": failure.summary if failure else None,
        }

    def details(self, node: Node) -> Json:
        failure = self.failure(node)
        return {
            **self.row(node),
            "traceback": failure.traceback if failure else None,
            "deps": [dep.id for dep in node.deps],
            "waited": totals(self.timings.waits(node)),
            "history": [self.attempt(each) for each in self.record.attempts_of(node.id)],
        }

    def attempt(self, activity: Activity) -> Json:
        return {
            "attempt": activity.attempt,
            "result": self.result(activity),
            "worker": activity.worker,
            "host": activity.host,
            "release": activity.release or None,
            "scheduled_at": activity.scheduled_at,
            "started_at": activity.started_at,
            "ended_at": activity.ended_at,
            "error": activity.failure.summary if activity.failure else None,
        }

    def result(self, activity: Activity) -> str:
        return activity.result or (RUNNING if self.record.is_running(activity) else INTERRUPTED)

    def losses(self, node: Node) -> list[Activity]:
        """Return the attempts that were lost or killed through no fault of the task's."""
        attempts = self.record.attempts_of(node.id)
        return [a for a in attempts if not a.only_asks and (a.result == "lost" or a.was_cut_short)]

    def failure(self, node: Node) -> Failure | None:
        """Return an unfinished task's last failure. Only its attempt has the whole traceback."""
        if node.tries.failure is None or node.state in GOOD:
            return None
        for activity in reversed(self.record.attempts_of(node.id)):
            if activity.failure and activity.failure.reason == node.tries.failure.reason:
                return activity.failure
        return node.tries.failure

    def _word(self, state: State) -> str:
        return _WHEN_CLOSED.get(state, state.value) if self._has_ended else state.value

    def _counts(self) -> dict[str, int]:
        counts: Counter[str] = Counter()
        for state, count in self.record.workflow.counts().items():
            counts[self._word(State(state))] += count
        return dict(counts)

    def _lacks_decider(self) -> bool:
        """Tell whether a decision task has waited for long.

        A live decider takes a decision task at once, whatever the tasks are doing.
        """
        since = self.record.chronicle.undecided_since
        is_open_to_one = not (self._has_ended or self.record.workflow.run.deciding)
        return is_open_to_one and since is not None and since < self.now - SILENCE_SECONDS

    def _remarks(self) -> Iterator[str]:
        workflow = self.record.workflow
        if workflow.course.cancel_requested and not self._has_ended:
            yield "Cancelling: running tasks have been asked to stop."
        if workflow.course.is_overdue and not self._has_ended:
            yield "Its deadline has passed: it is stopping, and will close as timed out."
        if self._lacks_decider():
            name = workflow.run.start["taskList"]["name"]
            yield f"No decider seems to poll the decision task list {name}."
        if workflow.is_paused and not self._has_ended:
            yield pause_remark(workflow)
        if (why := workflow.release.moving_because) and not self._has_ended:
            yield f"It will be planned afresh once its running tasks have ended: {why}."
        for name in self.waits.quiet_lists if not workflow.launch.only_list else ():
            yield (
                f"The workers of the task list {name} are down, or busy with other workflows: "
                "`luigi-swf queues` tells which."
            )
        if self.record.earliest_run_id != workflow.chain.first_run_id:
            yield "The first runs of this workflow have expired, so their attempts are not shown."
