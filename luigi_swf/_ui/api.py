"""What the page can ask. These calls block, and know nothing of HTTP."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager
from itertools import islice

from luigi_swf._client.advice import BUTTONS
from luigi_swf._client.backend import NotFound
from luigi_swf._client.control import resources, steering
from luigi_swf._client.reading import finding, story, successors
from luigi_swf._client.reading.attempt_logs import read_log, read_progress
from luigi_swf._client.reading.listing import Root
from luigi_swf._client.reading.record import Record
from luigi_swf._client.reading.task_names import find_tasks
from luigi_swf._client.status import Status
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._text import as_last_drawn
from luigi_swf._ui import list_view, task_views
from luigi_swf._ui.domain_views import DomainViews
from luigi_swf._ui.graph_view import graph
from luigi_swf._ui.grid_view import Grids
from luigi_swf._ui.query import Call, Query
from luigi_swf._ui.reading import Reader
from luigi_swf._ui.timeline_view import timeline

_FAILURES_SHOWN = 3
_LOG_BYTES = 200_000


class Api:
    def __init__(self, reader: Reader) -> None:
        self.reader = reader
        self.reads: dict[str, Call] = {
            "executions": lambda query: list_view.executions(reader.catalogue(), query),
            "pipeline": Grids(reader).of,
            "latest": self._latest,
            "execution": self._execution,
            "task": self._task,
            "log": self._log,
            **DomainViews(reader).reads,
        }

    def whole_log(self, query: Query) -> Iterator[str]:
        log = read_log(*self._attempt(query))
        if log.remark:
            raise NotFound(log.remark)
        return iter(log.pieces)

    def _latest(self, query: Query) -> Json:
        found = finding.find(self.reader.backend, query.required("workflow"), takes_latest=True)
        return {"workflow": found.workflow_id, "run": found.run_id}

    def _execution(self, query: Query) -> Json:
        with self._record(query) as record:
            status, workflow = Status(record, time.time(), BUTTONS), record.workflow
            failed = (node for node in status.nodes if node.state is State.FAILED)
            is_open = not record.has_ended and not workflow.stopping
            failures = [status.row(node) for node in islice(failed, _FAILURES_SHOWN)]
            nodes, root = workflow.graph.by_id, workflow.graph.root
            marks = steering.marks(workflow) if record.has_ended else []
            found = {
                **status.summary(),
                **Root(root.options.family, root.params).for_people(),
                "read_at": record.read_at,
                "as_of": workflow.now,
                "failures": failures,
                "backfill": status.days.as_json(),
                "marks": task_views.named(
                    [nodes[each].label if each in nodes else each for each in marks]
                ),
                "can_retry": steering.can_restart(record) or (is_open and bool(failures)),
                "can_cancel": not record.has_ended and not workflow.course.cancel_requested,
                "can_pause": is_open
                and workflow.launch.format >= 2
                and not workflow.course.is_paused_alone,
                "can_resume": is_open and workflow.course.is_paused_alone,
                "view": self._view(status, query),
            }
        key = ("successor", record.workflow_id, record.earliest_run_id)
        later = found["ended_at"] and self.reader.answer(key, lambda: successors.latest(record))
        return {**found, "successor": list_view.row(later) if later else None}

    def _task(self, query: Query) -> Json:
        with self._record(query) as record:
            node = _node(record, query)
            found = task_views.task(Status(record, time.time()), node, query)
            latest = record.attempts_of(node.id)[-1:]
        return {**found, "progress": read_progress(record, latest[0]) if latest else {}}

    def _log(self, query: Query) -> Json:
        log = read_log(*self._attempt(query), _LOG_BYTES)
        text = "".join(log.pieces)
        is_cut = len(text.encode()) >= _LOG_BYTES
        return {"text": as_last_drawn(text), "remark": log.remark, "is_cut": is_cut}

    def _attempt(self, query: Query) -> tuple[Record, Activity]:
        with self._record(query) as record:
            attempts = Status(record, time.time()).possible_attempts(_node(record, query))
        if (entry := query.number("entry")) >= len(attempts):
            raise NotFound("the task has had no such attempt")
        return record, attempts[entry]

    def _record(self, query: Query) -> AbstractContextManager[Record]:
        return self.reader.record(query.required("workflow"), query.required("run"))

    def _view(self, status: Status, query: Query) -> Json:
        if query.get("view") == "timeline":
            return timeline(status)
        if query.get("view") == "tasks":
            return task_views.table(status, query)
        if query.get("view") == "events":
            return {"entries": story.of(status.record, self._domain_changes)}
        return graph(status, query.text("group"))

    def _domain_changes(self) -> list[Json]:
        backend = self.reader.backend
        return self.reader.answer(("changes",), lambda: resources.broker_state(backend).changes)


def _node(record: Record, query: Query) -> Node:
    return find_tasks(record.workflow.graph, [query.required("task")])[0]
