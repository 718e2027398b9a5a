"""An execution as plain data. `status` prints it and the dashboard draws it."""

from collections import Counter
from collections.abc import Iterator

from luigi_swf._client.finding import RUNNING
from luigi_swf._client.outcome import Outcome
from luigi_swf._client.record import Record
from luigi_swf._client.waits import Waits
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.results import Failure
from luigi_swf._text import cut
from luigi_swf.decider.node import Node
from luigi_swf.decider.state import Activity, Workflow
from luigi_swf.decider.task_states import GOOD, State

# What was running when its run closed.
INTERRUPTED = "interrupted"
_REASON_CHARS = 1_000


def pause_remark(workflow: Workflow) -> str:
    if workflow.membership.is_domain_paused:
        return "Paused with the whole domain: `luigi-swf resume --all` ends that."
    return "Paused: `luigi-swf resume` ends that."


class Status:
    """Valid until the record is refreshed."""

    def __init__(self, record: Record, now: float) -> None:
        self.record = record
        self.now = now
        self.nodes = record.workflow.graph.nodes
        self.waits = Waits(record, now)
        self._has_ended = record.has_ended

    def whole(self) -> Json:
        return {**self.summary(), "tasks": [self.details(node) for node in self.nodes]}

    def summary(self) -> Json:
        record, workflow = self.record, self.record.workflow
        outcome = Outcome.of(workflow) if self._has_ended else None
        reason = workflow.fatal or ("" if outcome is None else outcome.reason)
        return {
            "domain": record.backend.domain,
            "workflow_id": record.workflow_id,
            "run_id": record.run_id,
            "wf_run_id": workflow.wf_run_id,
            "family": workflow.graph.root.options.family,
            "params": workflow.graph.root.params,
            "status": RUNNING if outcome is None else outcome.status,
            "reason": cut(reason, _REASON_CHARS),
            "started_at": workflow.started_at,
            "ended_at": workflow.end.time if self._has_ended and workflow.end else None,
            "retry_until": None if self._has_ended or workflow.verdict else workflow.window_ends,
            "paused": workflow.is_paused and not self._has_ended,
            "total": len(self.nodes),
            "counts": self._counts(),
            "notes": [*self._remarks(), *workflow.notes],
        }

    def state(self, node: Node) -> str:
        return INTERRUPTED if self._has_ended and node.state is State.RUNNING else node.state.value

    def row(self, node: Node) -> Json:
        attempts = self.record.attempts_of(node.id)
        last = self.attempt(attempts[-1]) if attempts else {}
        wait, failure = self.waits.of(node), self.failure(node)
        return {
            "id": node.id,
            "family": node.options.family,
            "params": node.params,
            "state": self.state(node),
            "attempts": node.attempts,
            "max_attempts": node.max_attempts,
            "task_list": node.options.task_list,
            **{name: last.get(name) for name in ("worker", "started_at", "ended_at")},
            "ran_in": node.ran_in if node.ran_in and node.state in GOOD else None,
            "wait": wait._asdict() if wait else None,
            "error": failure.summary if failure else None,
        }

    def details(self, node: Node) -> Json:
        failure = self.failure(node)
        return {
            **self.row(node),
            "traceback": failure.traceback if failure else None,
            "deps": [dep.id for dep in node.deps],
            "history": [self.attempt(each) for each in self.record.attempts_of(node.id)],
        }

    def attempt(self, activity: Activity) -> Json:
        return {
            "attempt": activity.attempt,
            "result": self.result(activity),
            "worker": activity.worker,
            "host": activity.host,
            "started_at": activity.started_at,
            "ended_at": activity.ended_at,
            "error": activity.failure.summary if activity.failure else None,
        }

    def result(self, activity: Activity) -> str:
        if activity.result:
            return activity.result
        is_live = not self._has_ended and self.record.workflow.is_under_way(activity)
        return RUNNING if is_live else INTERRUPTED

    def failure(self, node: Node) -> Failure | None:
        """Return an unfinished task's last failure. Only its attempt has the whole traceback."""
        if node.failure is None or node.state in GOOD:
            return None
        for activity in reversed(self.record.attempts_of(node.id)):
            if activity.failure and activity.failure.reason == node.failure.reason:
                return activity.failure
        return node.failure

    def _counts(self) -> dict[str, int]:
        counts = Counter(self.record.workflow.counts())
        if self._has_ended and State.RUNNING.value in counts:
            counts[INTERRUPTED] = counts.pop(State.RUNNING.value)
        return dict(counts)

    def _remarks(self) -> Iterator[str]:
        workflow = self.record.workflow
        if workflow.cancel_requested and not self._has_ended:
            yield "Cancelling: running tasks have been asked to stop."
        if self.waits.lacks_decider:
            name = workflow.start["taskList"]["name"]
            yield f"No decider seems to poll the decision task list {name}."
        if workflow.is_paused and not self._has_ended:
            yield pause_remark(workflow)
        for name in self.waits.dead_lists:
            yield f"Nobody seems to poll the task list {name}: it runs nothing for any workflow."
        for name in self.waits.busy_lists:
            yield f"The workers of the task list {name} are busy with other workflows."
        if self.record.earliest_run_id != workflow.first_run_id:
            yield "The first runs of this workflow have expired, so their attempts are not shown."
