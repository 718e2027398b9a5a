"""All runs, and the only place where events are written."""

import base64
import os
from collections.abc import Callable, Collection
from math import inf

from luigi_swf.local.faults import invalid, unknown
from luigi_swf.local.quirks import Quirks
from luigi_swf.local.quotas import Quotas
from luigi_swf.local.registry import Domain, Registry
from luigi_swf.local.run import CLOSE_STATUS_BY_EVENT, ActivityTask, PendingWork, Run
from luigi_swf.local.store import ClosedRun, RunIds, Store, StoredHeartbeat
from luigi_swf.local.throttle import Throttle
from luigi_swf.local.wire import Json, member_name, pick


def random_run_id() -> str:
    # Real ids can hold "/", "+" and "=". These always do, so that a misuse shows at once.
    return "22/+" + base64.b64encode(os.urandom(29)).decode()


def task_token(kind: str, run_id: str, scheduled_id: int) -> str:
    return f"{kind}:{scheduled_id}:{run_id}"


class Ledger:
    def __init__(
        self,
        store: Store,
        quotas: Quotas,
        quirks: Quirks,
        new_run_id: Callable[[], str],
        now: float,
    ) -> None:
        self.store = store
        self.quotas = quotas
        self.quirks = quirks
        # The time of the call in progress.
        self.now = now
        self.board = PendingWork()
        self.throttle = Throttle(quotas)
        self.registry = Registry(store, quotas, lambda: self.now)
        self.new_run_id = new_run_id
        self._last_number = store.last_run_number()
        self._next_expiry = now
        self._open_by_run_id: dict[str, Run] = {}
        self._open_by_domain: dict[str, dict[str, Run]] = {}
        for ids, events, heartbeats in store.open_runs():
            run = self._open(ids)
            for event in events:
                run.apply(event)
            for scheduled_id, time, details in heartbeats:
                if scheduled_id in run.activities:
                    run.hear_from(run.activities[scheduled_id], time, details)

    def open_runs(self, domain: str) -> Collection[Run]:
        return self._open_by_domain.get(domain, {}).values()

    def open_run(self, domain: str, workflow_id: str) -> Run | None:
        return self._open_by_domain.get(domain, {}).get(workflow_id)

    def find(self, domain: str, execution: Json) -> Run | ClosedRun:
        self.registry.domain(domain)
        workflow_id, run_id = execution["workflowId"], execution["runId"]
        run = self.open_run(domain, workflow_id)
        if run and run.run_id == run_id:
            return run
        closed = self.store.closed_run(run_id)
        if closed and (closed.ids.domain, closed.ids.workflow_id) == (domain, workflow_id):
            return closed
        raise unknown(f"execution: WorkflowExecution=[workflowId={workflow_id}, runId={run_id}]")

    def events(self, run: Run | ClosedRun, first_id: int, last_id: int) -> list[Json]:
        if isinstance(run, Run):
            return run.events[first_id - 1 : last_id]
        return self.store.closed_events(run.ids.number, first_id, last_id)

    def read_task_token(self, kind: str, token: str) -> tuple[Run, int]:
        """Return the open run that a token belongs to, and the id that scheduled its task."""
        parts = token.split(":", 2)
        if len(parts) != 3 or parts[0] != kind or not parts[1].isdecimal():
            raise invalid("Invalid token")
        if parts[2] not in self._open_by_run_id:
            raise unknown(f"execution: the run {parts[2]} is not open")
        return self._open_by_run_id[parts[2]], int(parts[1])

    def with_defaults(self, domain: Domain, kind: str, settings: Json) -> Json:
        registered_by = self.now - self.quirks.lag_seconds if self.quirks.lag_seconds else inf
        return domain.with_defaults(kind, settings, registered_by)

    def start(self, domain: str, workflow_id: str, run_id: str, settings: Json) -> None:
        self._last_number += 1
        ids = RunIds(self._last_number, domain, workflow_id, run_id)
        self.store.add_run(ids)
        attributes = {"parentInitiatedEventId": 0, **settings}
        self.record_and_wake(self._open(ids), "WorkflowExecutionStarted", attributes)

    def record(self, run: Run, event_type: str, attributes: Json) -> int:
        """Add an event and return its id, or 0 if the run is closed or has just filled up."""
        if run.close_status:
            return 0
        event_id = len(run.events) + 1
        if event_id >= self.quotas.history_events and event_type not in CLOSE_STATUS_BY_EVENT:
            ending = {"cause": "EVENT_LIMIT_EXCEEDED", **pick(run.settings, "childPolicy")}
            self.record(run, "WorkflowExecutionTerminated", ending)
            return 0
        event = {
            "eventId": event_id,
            "eventTimestamp": self.now,
            "eventType": event_type,
            member_name(event_type, "EventAttributes"): attributes,
        }
        run.apply(event)
        self.store.add_event(run.number, event)
        if run.close_status:
            self._archive(run)
            self._tell_parent(run, event_type, attributes)
            self._apply_child_policy(run, attributes.get("childPolicy"))
        return event_id

    def record_and_wake(self, run: Run, event_type: str, attributes: Json) -> None:
        self.record(run, event_type, attributes)
        self.wake(run)

    def wake(self, run: Run) -> None:
        if not run.waiting_decision:
            self.record(run, "DecisionTaskScheduled", run.next_decision_attributes())

    def record_heartbeat(self, activity: ActivityTask, details: str | None) -> None:
        activity.run.hear_from(activity, self.now, details)
        heartbeat = StoredHeartbeat(activity.scheduled_id, self.now, details)
        self.store.save_heartbeat(activity.run.number, heartbeat)

    def erase_expired(self) -> None:
        if self._next_expiry <= self.now:
            self._next_expiry = self.store.erase_expired(self.now)

    def _open(self, ids: RunIds) -> Run:
        run = self._open_by_run_id[ids.run_id] = Run(self.board, *ids)
        self._open_by_domain.setdefault(ids.domain, {})[ids.workflow_id] = run
        return run

    def _tell_parent(self, child: Run, event_type: str, attributes: Json) -> None:
        parent = self._open_by_run_id.get(
            child.settings.get("parentWorkflowExecution", {}).get("runId")
        )
        if parent is None or child.close_status == "CONTINUED_AS_NEW":
            return
        initiated_id = child.settings["parentInitiatedEventId"]
        outcome = pick(attributes, "result", "reason", "details", "timeoutType")
        closed = {
            **({} if child.close_status == "TERMINATED" else outcome),
            **pick(child.settings, "workflowType"),
            "workflowExecution": child.execution(),
            "initiatedEventId": initiated_id,
            "startedEventId": parent.children[initiated_id].started_id,
        }
        self.record_and_wake(parent, f"Child{event_type}", closed)

    def _apply_child_policy(self, parent: Run, policy: str | None) -> None:
        """AWS documents it only for a run that was terminated or timed out."""
        if parent.close_status not in ("TERMINATED", "TIMED_OUT"):
            return
        cause = {"cause": "CHILD_POLICY_APPLIED"}
        for each in parent.children.values():
            child = self.open_run(parent.domain, each.workflow_id)
            if child is None or child.settings.get("parentWorkflowExecution") != parent.execution():
                continue
            if policy == "TERMINATE":
                ending = {**cause, **pick(child.settings, "childPolicy")}
                self.record(child, "WorkflowExecutionTerminated", ending)
            elif policy == "REQUEST_CANCEL":
                request = {**cause, "externalInitiatedEventId": 0}
                self.record_and_wake(child, "WorkflowExecutionCancelRequested", request)

    def _archive(self, run: Run) -> None:
        del self._open_by_run_id[run.run_id]
        del self._open_by_domain[run.domain][run.workflow_id]
        ids = RunIds(run.number, run.domain, run.workflow_id, run.run_id)
        expires = self.now + self.registry.domain(run.domain).retention_seconds
        self.store.close_run(ClosedRun(ids, len(run.events), run.detail()), expires)
        self._next_expiry = min(self._next_expiry, expires)
        self.erase_expired()
