"""Read what tasks have yielded in earlier executions, which no code can tell without a run."""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import islice
from typing import NamedTuple

from luigi_swf._client.backend import Backend
from luigi_swf._client.reading import finding
from luigi_swf._client.reading.listing import Listed, closed_runs
from luigi_swf._client.reading.record import Record
from luigi_swf._protocol import tags
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import Entry
from luigi_swf._protocol.rerun import Edges
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._swf import aws
from luigi_swf.errors import FormatError

_MOST_READ = 100


class _Yields(NamedTuple):
    time: float
    is_whole: bool  # it goes to the end of a run()
    refs: Json


class YieldRecords:
    def __init__(self, backend: Backend, root: Entry) -> None:
        self.values: dict[str, str] = {}
        self._backend, self._root = backend, root
        self._by_task: dict[str, list[_Yields]] = {}
        self._read: dict[str, float] = {}  # when each began, by run id

    def read(self, task_ids: set[str]) -> None:
        """Read the root's family until each of these has a whole record."""
        while not (self._read and all(map(self.is_whole, task_ids))):
            if (run := next(self._unread, None)) is None:
                break
            self._take(run)
        # A rerun of any root may have made one anew since.
        since = closed_runs(self._backend, min(self._read.values())) if self._read else ()
        again = (r for r in since if tags.is_started_again(r.tags) and r.status != Ending.CONTINUED)
        for run in islice(again, _MOST_READ):
            self._take(run)

    def is_whole(self, task_id: str) -> bool:
        return any(each.is_whole for each in self._by_task.get(task_id, ()))

    def of(self, task_id: str) -> Json:
        """Return the references of what a task has yielded.

        The latest whole record counts, with whatever later attempts have added.
        """
        refs: Json = {}
        for each in sorted(self._by_task.get(task_id, ()), key=lambda each: each.time):
            refs = each.refs if each.is_whole else refs | each.refs
        return refs

    def at_and_below(self, task_ids: list[str]) -> Edges:
        found: Edges = {}
        while task_ids:
            found |= (level := {n: refs for n in task_ids if (refs := self.of(n))})
            task_ids = [each for refs in level.values() for each in refs if each not in found]
        return found

    @cached_property
    def _unread(self) -> Iterator[Listed]:
        runs = finding.ended(self._backend, self._root.id, self._root.options.family)
        return islice(runs, _MOST_READ)

    def _take(self, run: Listed) -> None:
        if run.run_id in self._read:
            return
        self._read[run.run_id] = run.started_at
        # It may have just expired, or be another program's.
        with aws.ignoring("UnknownResourceFault"), suppress(FormatError):
            self._add(Record.read(self._backend, run.workflow_id, run.run_id))

    def _add(self, record: Record) -> None:
        passed: Edges = {}
        for attempt in record.journal:
            passed |= json.loads(attempt.passed_yields or "{}")
        for node in record.workflow.graph.nodes:
            if node.yields or node.id in passed:
                waited = {dep.id: dep.ref for each in (node.yields or {}).values() for dep in each}
                yields = _Yields(
                    node.output.outcome_at, node.id in passed, passed.get(node.id, {}) | waited
                )
                self._by_task.setdefault(node.id, []).append(yields)
        self.values |= record.workflow.context.values
