"""A domain's schedules, queues and resources."""

import dataclasses
import threading
import time
from collections.abc import Callable
from functools import partial

from luigi_swf._client import pauses, queues
from luigi_swf._client.control import resources, schedules
from luigi_swf._client.reading.listing import shown_status
from luigi_swf._protocol.payload import Json
from luigi_swf._ui import task_views
from luigi_swf._ui.query import Query
from luigi_swf._ui.reading import Reader

_OUTCOMES = 5  # whose workflows are read
_USERS = 20


class DomainViews:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        # The copy follows the open workflows by itself, so that only our lock guards those states.
        self._backend = dataclasses.replace(reader.backend)
        self._lock = threading.Lock()
        views = {"schedules": self._schedules, "queues": self._queues, "resources": self._resources}
        self.reads = {name: partial(self._shared, name, view) for name, view in views.items()}

    def _shared(self, name: str, view: Callable[[], Json], _: Query) -> Json:
        def fetch() -> Json:
            with self._lock:
                return {**view(), "read_at": time.time()}

        pause = 0 if self._backend.is_local else self._backend.open_workflows.seconds_between_reads
        return self._reader.answer((name,), fetch, pause)

    def _schedules(self) -> Json:
        backend, now = self._backend, time.time()
        found = []
        for run in schedules.read_all(backend):
            each = schedules.described(backend, run, now, _OUTCOMES)
            each["outcomes"] += schedules.older_outcomes(run, _OUTCOMES)
            for outcome in each["outcomes"]:
                outcome["result"] = shown_status(outcome["result"])
            found.append({**each, "family": schedules.family(run.schedule)})
        return {"schedules": found}

    def _queues(self) -> Json:
        backend = self._backend
        firings = schedules.waiting_for_workers(backend)
        workflows = backend.open_workflows.read()
        found = queues.survey(workflows, time.time(), firings).values()
        is_paused = resources.broker_state(backend).is_paused
        pause = pauses.of_domain(is_paused, workflows)
        return {
            "queues": [dataclasses.asdict(each) for each in found],
            "meanings": queues.MEANINGS,
            "is_paused": is_paused,
            "pause": pause,
            "pause_note": pauses.OF_DOMAIN[pause] if pause and pause != pauses.PAUSED else None,
            "paused_alone": task_views.named(pauses.paused_alone(workflows)),
        }

    def _resources(self) -> Json:
        found = resources.overview(self._backend)
        for each in found:
            for role in ("holders", "waiters"):
                each[role] = {"total": len(each[role]), "users": each[role][:_USERS]}
        return {"resources": found}
