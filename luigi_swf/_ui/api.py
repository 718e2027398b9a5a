"""What the page can ask and do. These calls block, and know nothing of HTTP."""

import dataclasses
import time
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from itertools import islice

from luigi_swf._client import steering
from luigi_swf._client.attempt_logs import read_log
from luigi_swf._client.execution import Execution
from luigi_swf._client.record import Record
from luigi_swf._client.status import Status
from luigi_swf._client.task_names import find_tasks
from luigi_swf._protocol.payload import Json
from luigi_swf._ui import task_views
from luigi_swf._ui.graph_view import graph
from luigi_swf._ui.reading import CLOSED_LISTED, Reader
from luigi_swf._ui.timeline_view import timeline
from luigi_swf.decider.node import Node
from luigi_swf.decider.task_states import State
from luigi_swf.errors import AlreadyRunning, LuigiSwfError

Query = Mapping[str, str]
Call = Callable[[Query], Json]

_FAILURES_SHOWN = 3
_LOG_BYTES = 200_000


class Api:
    def __init__(self, reader: Reader, start: Callable[[steering.Restart], Execution]) -> None:
        self.reader = reader
        self._start = start
        self.reads: dict[str, Call] = {
            "executions": self._executions,
            "execution": self._execution,
            "task": self._task,
            "log": self._log,
        }
        self.actions: dict[str, Call] = {
            "retry": self._retry,
            "mark-done": self._mark_done,
            "cancel": self._cancel,
        }

    def _executions(self, query: Query) -> Json:
        found = [dataclasses.asdict(each) for each in self.reader.executions()]
        return {"executions": found, "closed_limit": CLOSED_LISTED, "now": time.time()}

    def _execution(self, query: Query) -> Json:
        with self._record(query) as record:
            status = Status(record, time.time())
            failed = (node for node in status.nodes if node.state is State.FAILED)
            is_open = not record.has_ended and not record.workflow.stopping
            failures = [status.row(node) for node in islice(failed, _FAILURES_SHOWN)]
            return {
                **status.summary(),
                "now": status.now,
                "failures": failures,
                "can_retry": steering.can_restart(record) or (is_open and bool(failures)),
                "can_cancel": not record.has_ended and not record.workflow.cancel_requested,
                "view": _view(status, query),
            }

    def _task(self, query: Query) -> Json:
        with self._record(query) as record:
            status = Status(record, time.time())
            return {**task_views.task(status, _node(record, query)), "now": status.now}

    def _log(self, query: Query) -> Json:
        with self._record(query) as record:
            attempts, index = record.attempts_of(_node(record, query).id), _number(query, "index")
        if index >= len(attempts):
            raise LuigiSwfError("the task has had no such attempt")
        log = read_log(record, attempts[index], _LOG_BYTES)
        text = "".join(log.pieces)
        return {"text": text, "remark": log.remark, "is_cut": len(text.encode()) >= _LOG_BYTES}

    def _retry(self, query: Query) -> Json:
        with self._record(query, to_steer=True) as record:
            result = steering.retry(record, [query["task"]] if query.get("task") else [])
            if not isinstance(result, steering.Restart):
                return {"message": f"Retrying {len(result):,} task{'s' * (len(result) > 1)}."}
            try:
                return {"message": "Started again.", "run": self._start(result).runId}
            except AlreadyRunning as clash:
                return {"message": "It is already running again.", "run": clash.execution.runId}

    def _mark_done(self, query: Query) -> Json:
        with self._record(query, to_steer=True) as record:
            steering.mark_done(record, [_required(query, "task")])
        return {"message": "Marking the task done."}

    def _cancel(self, query: Query) -> Json:
        with self._record(query, to_steer=True) as record:
            if record.has_ended:
                raise LuigiSwfError(f"{record.workflow_id} has already closed")
            record.execution.request_cancel()
        return {"message": "Cancelling."}

    def _record(self, query: Query, to_steer: bool = False) -> AbstractContextManager[Record]:
        return self.reader.record(_required(query, "workflow"), _required(query, "run"), to_steer)


def _view(status: Status, query: Query) -> Json:
    if query.get("view") == "timeline":
        return timeline(status)
    if query.get("view") == "tasks":
        search, state, family = (query.get(name, "") for name in ("search", "state", "family"))
        return task_views.table(status, search, state, family, _number(query, "offset"))
    return graph(status, query.get("group", ""))


def _node(record: Record, query: Query) -> Node:
    return find_tasks(record.workflow.graph, [_required(query, "task")])[0]


def _required(query: Query, name: str) -> str:
    if not query.get(name):
        raise LuigiSwfError(f"the address names no {name}")
    return query[name]


def _number(query: Query, name: str) -> int:
    text = query.get(name) or "0"
    if not (text.isdecimal() and len(text) < 10):
        raise LuigiSwfError(f"{name} must be a whole number, not {text[:20]!r}")
    return int(text)
