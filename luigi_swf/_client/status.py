"""An execution as plain data. `status` prints it and the dashboard draws it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from luigi_swf._client import pauses
from luigi_swf._client.advice import COMMANDS, Advice
from luigi_swf._client.days import Days
from luigi_swf._client.outcome import Outcome
from luigi_swf._client.queues import SILENCE_SECONDS
from luigi_swf._client.reading.chronicle import CANCEL
from luigi_swf._client.reading.listing import RUNNING
from luigi_swf._client.reading.record import Record
from luigi_swf._client.shown_states import INTERRUPTED, UNKNOWN, ShownStates
from luigi_swf._client.timings.critical_path import Timings, totals
from luigi_swf._client.waits import Waits, quiet_lists
from luigi_swf._protocol import names
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.results import Failure
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import GOOD
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.tasks import outside_jobs
from luigi_swf._text import cut, duration

_REASON_CHARS = 1_000
_JOBS_NAMED = 50


class Status:
    """Describes an execution and its tasks. Valid until the record is refreshed."""

    def __init__(self, record: Record, now: float, advice: Advice = COMMANDS) -> None:
        self.record = record
        self.now = now
        self.nodes = record.workflow.graph.nodes
        self._has_ended, self._advice = record.has_ended, advice
        self.states = ShownStates(record.workflow)
        self.waits = Waits(record.workflow, self.states, self._lacks_decider())

    def whole(self) -> Json:
        tasks = [self.details(node) for node in self.nodes]
        more = {"backfill": self.days.as_json(), "timings": self.timings.as_json(), "tasks": tasks}
        return self.summary() | more

    @cached_property
    def days(self) -> Days:
        return Days(self.record.workflow)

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
            "shown_status": self._open_status() if outcome is None else outcome.status,
            "reason": cut(reason, _REASON_CHARS),
            "started_at": workflow.chain.started_at,
            "ended_at": workflow.run.end.time if self._has_ended and workflow.run.end else None,
            "retry_until": None
            if self._has_ended or workflow.course.verdict
            else workflow.course.window_ends,
            "paused": workflow.is_paused and not self._has_ended,
            "total": len(self.nodes),
            "counts": self.states.counts(),
            "notes": [*self._remarks(), *workflow.notes.latest],
        }

    def state(self, node: Node) -> str:
        return self.states.of(node)

    def duration(self, node: Node) -> float | None:
        """Return the seconds that all of a task's attempts have taken, if that is known."""
        spent = [self.seconds(each) for each in self.record.attempts_of(node.id)]
        return round(sum(filter(None, spent)), 3) if spent and None not in spent else None

    def seconds(self, attempt: Activity) -> float | None:
        """Return how long it has run, if that is known. A loss is noticed only much later."""
        if attempt.result == "lost" or not (attempt.is_start_known and self._is_end_known(attempt)):
            return None
        return self.record.end_of(attempt, self.now) - (attempt.started_at or 0)

    def possible_attempts(self, node: Node) -> list[Activity]:
        """Return its attempts, and the one that a silent group may have made and left a log of."""
        attempts, group = self.record.attempts_of(node.id), self.states.in_doubt.get(node)
        if group is None or node in group.nodes:
            return attempts
        name = names.activity_id(node.id, node.tries.activities + 1)
        number = node.tries.attempts + (not node.tries.resuming)
        own: Json = {"id": name, "nodes": [node], "attempt": number, "log": None, "failure": None}
        return [*attempts, replace(group, **own, is_start_known=False)]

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
            "started_at": activity.started_at if activity.is_start_known else None,
            "ended_at": activity.ended_at if self._is_end_known(activity) else None,
            "error": activity.failure.summary if activity.failure else None,
        }

    def result(self, activity: Activity) -> str:
        if self._is_in_doubt(activity):
            return UNKNOWN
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

    def _is_in_doubt(self, attempt: Activity) -> bool:
        """Tell whether it is of a group whose worker has not said how far it got."""
        return not attempt.result and any(node in self.states.in_doubt for node in attempt.nodes)

    def _is_end_known(self, attempt: Activity) -> bool:
        return attempt.is_end_known and not self._is_in_doubt(attempt)

    def _lacks_decider(self) -> bool:
        """Tell whether a decision task has waited for long.

        Its deciders may be down or only busy, which this history cannot show.
        """
        since = self.record.chronicle.undecided_since
        is_open_to_one = not (self._has_ended or self.record.workflow.run.deciding)
        return is_open_to_one and since is not None and since < self.now - SILENCE_SECONDS

    def _open_status(self) -> str:
        workflow, orders = self.record.workflow, self.record.chronicle.orders
        if workflow.course.cancel_requested:
            return "cancelling"
        if workflow.is_paused:
            is_in_force = pauses.is_in_force(workflow) and names.PAUSE_SIGNAL not in orders
            return pauses.PAUSED if is_in_force else pauses.PAUSING
        return pauses.RESUMING if names.RESUME_SIGNAL in orders else RUNNING

    def _remarks(self) -> Iterator[str]:
        if not self._has_ended:
            yield from self._remarks_while_open()
        else:
            told = "".join(self.record.workflow.notes.latest)
            left = outside_jobs.unfollowed(self.record.workflow)
            yield from [f"{text}." for text in left if text not in told][:_JOBS_NAMED]
        if self.record.earliest_run_id != self.record.workflow.chain.first_run_id:
            yield "The first runs of this workflow have expired, so their attempts are not shown."

    def _remarks_while_open(self) -> Iterator[str]:
        workflow, noted = self.record.workflow, self.record.chronicle
        if self._lacks_decider():
            yield (
                f"A decision has waited for {duration(self.now - (noted.undecided_since or 0))}: "
                f"the deciders of the task list {workflow.run.start['taskList']['name']} are down, "
                "or busy with other workflows."
            )
        for order in dict.fromkeys(noted.orders):
            yield f"The order to {order.replace('-', ' ')} waits for a decider."
        if workflow.course.cancel_requested and CANCEL not in noted.orders:
            yield "Cancelling: running tasks have been asked to stop."
        if workflow.course.is_overdue:
            yield "Its deadline has passed: it is stopping, and will close as timed out."
        if workflow.is_paused and names.PAUSE_SIGNAL not in noted.orders:
            yield pauses.remark(workflow, self._advice)
        if why := workflow.release.moving_because:
            yield f"It will be planned afresh once its running tasks have ended: {why}."
        for name in quiet_lists(self.record, self.now) if not workflow.launch.only_list else ():
            yield (
                f"The workers of the task list {name} are down, or busy with other workflows: "
                f"{self._advice.queues} tells which."
            )
