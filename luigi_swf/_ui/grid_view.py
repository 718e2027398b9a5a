"""A pipeline's recent runs side by side, with the outcome and duration of each task family."""

import time
from collections import Counter
from contextlib import suppress

from luigi_swf._client.backend import NotFound
from luigi_swf._client.reading.listing import Listed
from luigi_swf._client.shown_states import UNKNOWN
from luigi_swf._client.status import Status
from luigi_swf._protocol.payload import Json
from luigi_swf._ui import list_view
from luigi_swf._ui.query import Query
from luigi_swf._ui.reading import Reader
from luigi_swf.errors import FormatError

_RUNS = 14
_FAMILIES = 100
_LABEL_LINES = 4
_CACHED_COLUMNS = 500
# Columns that are not read by then are left to the page's next request.
_READING_SECONDS = 1


class Grids:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._final: dict[str, Json] = {}  # what was read of closed executions, by run id

    def of(self, query: Query) -> Json:
        catalogue, pipeline = self._reader.catalogue(), query.required("pipeline")
        search = list_view.search(query, pipeline, query.text("state"))
        latest = sorted(filter(search.matches, catalogue.executions), key=lambda r: -r.started_at)
        offset = query.offset(len(latest), _RUNS)
        runs = latest[offset : offset + _RUNS]
        deadline, columns = time.monotonic() + _READING_SECONDS, []
        for run, label in zip(runs, _differences(runs), strict=True):
            read = self._final.get(run.run_id)
            if read is None and time.monotonic() < deadline:
                read = self._read(run)
            columns.append({**list_view.row(run), "label": label, "cells": None, **(read or {})})
        families = list(dict.fromkeys(name for each in columns for name in each["cells"] or ()))
        return {
            "pipeline": pipeline,
            "total": len(latest),
            "offset": offset,
            "page": _RUNS,
            "runs": columns[::-1],
            "families": families[:_FAMILIES],
            "hidden_families": len(families[_FAMILIES:]),
            "read_at": catalogue.read_at,
        }

    def _read(self, run: Listed) -> Json:
        """Return the fields of a column that take the run's history."""
        read: Json = {"cells": {}}
        # Another program may have started it, or it may just have expired.
        with (
            suppress(FormatError, NotFound),
            self._reader.backend.explained(),
            self._reader.record(run.workflow_id, run.run_id) as record,
        ):
            status = Status(record, time.time())
            read = {"cells": _cells(status), "shown_status": status.summary()["shown_status"]}
            if not record.has_ended:
                return read
        if run.ended_at is not None:
            kept = list(self._final.items())[-_CACHED_COLUMNS:]
            self._final = dict([*kept, (run.run_id, read)])
        return read


def _cells(status: Status) -> Json:
    cells: Json = {}
    for node in status.nodes:
        empty = {"counts": Counter[str](), "duration": None, "lacks_times": False}
        cell = cells.setdefault(node.options.family, empty)
        cell["counts"][state := status.state(node)] += 1
        if (seconds := status.duration(node)) is not None:
            cell["duration"] = (cell["duration"] or 0) + seconds
        elif state == UNKNOWN or status.record.attempts_of(node.id):
            cell["lacks_times"] = True
    return cells


def _differences(runs: list[Listed]) -> list[list[str]]:
    """Return each run's values of the parameters in which these runs differ."""
    every = [run.root.params for run in runs]
    names = dict.fromkeys(name for params in every for name in params)
    differing = [name for name in names if len({params.get(name) for params in every}) > 1]
    return [[params.get(name, "") for name in differing[:_LABEL_LINES]] for params in every]
