"""SWF as an object: wire-form requests in, wire-form replies out. No HTTP and no threads."""

import json
import time
from collections.abc import Callable
from functools import partial

from luigi_swf.local import activities, deadlines, decision_tasks, executions, visibility
from luigi_swf.local.faults import Fault, too_large, unsupported
from luigi_swf.local.ledger import Ledger, random_run_id
from luigi_swf.local.quirks import Quirks
from luigi_swf.local.quotas import Quotas
from luigi_swf.local.registry import ACTIVITY, WORKFLOW, Registry
from luigi_swf.local.store import Store
from luigi_swf.local.validation import is_operation, validate
from luigi_swf.local.wire import Json

_Handler = Callable[[Ledger, Json], Json | None]

_AWS_QUOTAS = Quotas()
_NO_QUIRKS = Quirks()
# About what boto3's headers add to a request.
_HEADER_BYTES = 800


class Engine:
    """Replies share their parts with the engine's state: read them, but do not change them.

    Only run ids and quirks are random, and tokens are made from the ids. So the same calls with the
    same `clock`, `new_run_id` and seed give the same replies.
    """

    def __init__(
        self,
        store: Store | None = None,
        clock: Callable[[], float] = time.time,
        quotas: Quotas = _AWS_QUOTAS,
        new_run_id: Callable[[], str] = random_run_id,
        quirks: Quirks = _NO_QUIRKS,
    ) -> None:
        self.clock = clock
        self.quotas = quotas
        self._ledger = Ledger(store or Store(), quotas, quirks, new_run_id, float(clock()))

    def call(self, operation: str, request: Json, wire_bytes: int | None = None) -> Json:
        """Fire what is due, then answer a request or raise its `Fault`. Polls return at once."""
        if operation not in _HANDLERS:
            if is_operation(operation):
                raise unsupported(operation)
            raise Fault("UnknownOperationException", f"SWF has no operation {operation[:100]!r}")
        checked = validate(operation, request)
        if wire_bytes is None:
            wire_bytes = len(json.dumps(checked)) + _HEADER_BYTES
        if wire_bytes > self.quotas.request_bytes:
            raise too_large(wire_bytes, self.quotas.request_bytes)
        try:
            self._catch_up()
            self._ledger.throttle.charge(operation, self._ledger.now)
            return _HANDLERS[operation](self._ledger, checked) or {}
        finally:
            self._ledger.store.commit()

    def has_task(self, poll_operation: str, domain: str, task_list: str) -> bool:
        board = self._ledger.board
        lists = board.activities if poll_operation == "PollForActivityTask" else board.decisions
        return lists.count((domain, task_list)) > 0

    def resume_poll(self, poll_operation: str, request: Json) -> Json:
        """Try a poll again that `call` answered as empty. It is not throttled a second time."""
        try:
            self._catch_up()
            return _HANDLERS[poll_operation](self._ledger, validate(poll_operation, request)) or {}
        finally:
            self._ledger.store.commit()

    def next_deadline(self) -> float | None:
        """Return when the next timer or timeout is due. The end of retention does not count."""
        head = self._ledger.board.deadlines.first()
        return head[0][0] if head else None

    def next_timer(self) -> float | None:
        """Return when the next timer that a decider started is due."""
        head = self._ledger.board.timers.first()
        return head[0] if head else None

    def fire_due(self) -> None:
        self._catch_up()
        self._ledger.store.commit()

    def _catch_up(self) -> None:
        self._ledger.now = float(self.clock())
        deadlines.fire_due(self._ledger)
        self._ledger.erase_expired()


def _on_registry(method: Callable[..., Json | None], *kind: str) -> _Handler:
    return lambda ledger, request: method(ledger.registry, *kind, request)


_HANDLERS: dict[str, _Handler] = {
    "RegisterDomain": _on_registry(Registry.register_domain),
    "DescribeDomain": _on_registry(Registry.describe_domain),
    "ListDomains": _on_registry(Registry.list_domains),
    "DeprecateDomain": _on_registry(Registry.deprecate_domain),
    "UndeprecateDomain": _on_registry(Registry.undeprecate_domain),
    "RegisterActivityType": _on_registry(Registry.register_type, ACTIVITY),
    "DescribeActivityType": _on_registry(Registry.describe_type, ACTIVITY),
    "ListActivityTypes": _on_registry(Registry.list_types, ACTIVITY),
    "DeprecateActivityType": _on_registry(Registry.deprecate_type, ACTIVITY),
    "UndeprecateActivityType": _on_registry(Registry.undeprecate_type, ACTIVITY),
    "DeleteActivityType": _on_registry(Registry.delete_type, ACTIVITY),
    "RegisterWorkflowType": _on_registry(Registry.register_type, WORKFLOW),
    "DescribeWorkflowType": _on_registry(Registry.describe_type, WORKFLOW),
    "ListWorkflowTypes": _on_registry(Registry.list_types, WORKFLOW),
    "DeprecateWorkflowType": _on_registry(Registry.deprecate_type, WORKFLOW),
    "UndeprecateWorkflowType": _on_registry(Registry.undeprecate_type, WORKFLOW),
    "DeleteWorkflowType": _on_registry(Registry.delete_type, WORKFLOW),
    "StartWorkflowExecution": executions.start,
    "SignalWorkflowExecution": executions.signal,
    "RequestCancelWorkflowExecution": executions.request_cancel,
    "TerminateWorkflowExecution": executions.terminate,
    "PollForDecisionTask": decision_tasks.poll,
    "RespondDecisionTaskCompleted": decision_tasks.complete,
    "CountPendingDecisionTasks": decision_tasks.count_pending,
    "PollForActivityTask": activities.poll,
    "RecordActivityTaskHeartbeat": activities.heartbeat,
    "RespondActivityTaskCompleted": activities.complete,
    "RespondActivityTaskFailed": activities.fail,
    "RespondActivityTaskCanceled": activities.cancel,
    "CountPendingActivityTasks": activities.count_pending,
    "DescribeWorkflowExecution": visibility.describe,
    "GetWorkflowExecutionHistory": visibility.history,
    "ListOpenWorkflowExecutions": partial(visibility.list_runs, "OPEN"),
    "ListClosedWorkflowExecutions": partial(visibility.list_runs, "CLOSED"),
    "CountOpenWorkflowExecutions": partial(visibility.count_runs, "OPEN"),
    "CountClosedWorkflowExecutions": partial(visibility.count_runs, "CLOSED"),
}
