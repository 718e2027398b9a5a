"""A pipeline's recent runs side by side, with the outcome and duration of each task family."""

import time
from collections import Counter
from contextlib import suppress

from luigi_swf._client.backend import NotFound
from luigi_swf._client.reading.listing import Listed, Search
from luigi_swf._client.status import Status
from luigi_swf._protocol.payload import Json
from luigi_swf._ui import list_view
from luigi_swf._ui.reading import Reader
from luigi_swf.errors import FormatError

_RUNS = 14
_FAMILIES = 100
_CACHED_COLUMNS = 500
# Columns that are not read by then are left to the page's next request.
_READING_SECONDS = 1


class Grids:
    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._final: dict[str, Json] = {}  # the cells of closed executions, by run id

    def of(self, pipeline: str) -> Json:
        catalogue = self._reader.catalogue()
        runs = filter(Search(family=pipeline).matches, catalogue.executions)
        latest = sorted(runs, key=lambda run: -run.started_at)
        deadline, columns = time.monotonic() + _READING_SECONDS, []
        for run in latest[:_RUNS]:
            cells = self._final.get(run.run_id)
            if cells is None and time.monotonic() < deadline:
                cells = self._cells(run)
            columns.append({**list_view.row(run), "cells": cells})
        families = list(dict.fromkeys(name for each in columns for name in each["cells"] or ()))
        return {
            "pipeline": pipeline,
            "total": len(latest),
            "runs": columns[::-1],
            "families": families[:_FAMILIES],
            "hidden_families": len(families[_FAMILIES:]),
            "read_at": catalogue.read_at,
        }

    def _cells(self, run: Listed) -> Json:
        cells: Json = {}
        # Another program may have started it, or it may just have expired.
        with (
            suppress(FormatError, NotFound),
            self._reader.backend.explained(),
            self._reader.record(run.workflow_id, run.run_id) as record,
        ):
            status = Status(record, time.time())
            for node in status.nodes:
                empty: Json = {"counts": Counter(), "duration": None}
                cell = cells.setdefault(node.options.family, empty)
                cell["counts"][status.state(node)] += 1
                if (seconds := status.duration(node)) is not None:
                    cell["duration"] = (cell["duration"] or 0) + seconds
            if not record.has_ended:
                return cells
        if run.ended_at is not None:
            kept = list(self._final.items())[-_CACHED_COLUMNS:]
            self._final = dict([*kept, (run.run_id, cells)])
        return cells
