"""Read what tasks have yielded in earlier executions, which no code can tell without a run."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from luigi_swf._client import finding
from luigi_swf._client.backend import Backend
from luigi_swf._client.listing import Listed
from luigi_swf._client.record import Record
from luigi_swf._protocol import tags
from luigi_swf._protocol.plan import Entry
from luigi_swf._protocol.rerun import Edges
from luigi_swf._swf import aws
from luigi_swf.errors import FormatError

_MOST_READ = 100


class YieldRecords:
    def __init__(self, backend: Backend, root: Entry) -> None:
        self.edges: Edges = {}
        self.whole: set[str] = set()  # the tasks whose record goes to the end of their run()
        self.values: dict[str, str] = {}
        self._backend, self._root, self._has_begun = backend, root, False

    @cached_property
    def _runs(self) -> list[Listed]:
        return finding.ended(self._backend, self._root.id, self._root.options.family)[:_MOST_READ]

    @cached_property
    def _unread(self) -> Iterator[Record]:
        return self._records(self._runs)

    @cached_property
    def corrected(self) -> set[str]:
        """The tasks that earlier reruns were for. One that was not yielded then may be stale."""
        records = self._records(run for run in self._runs if tags.is_started_again(run.tags))
        reruns = (record.workflow.context.rerun for record in records)
        ids = (n for r in reruns if r and r.is_downstream for n in (*r.families, *r.sources))
        return set(ids)

    def read(self, task_ids: set[str]) -> None:
        """Read the latest execution, and on until each of these has a whole record."""
        while not (self._has_begun and task_ids <= self.whole):
            if (record := next(self._unread, None)) is None:
                return
            self._take(record)
            self._has_begun = True

    def at_and_below(self, task_ids: list[str]) -> Edges:
        found: Edges = {}
        while task_ids:
            found |= (level := {n: self.edges[n] for n in task_ids if self.edges.get(n)})
            task_ids = [each for refs in level.values() for each in refs if each not in found]
        return found

    def _take(self, record: Record) -> None:
        """The latest whole record counts, with whatever later attempts have added."""
        passed: Edges = {}
        for attempt in record.journal:
            passed |= json.loads(attempt.passed_yields or "{}")
        for node in record.workflow.graph.nodes:
            if node.id not in self.whole and (node.yields or node.id in passed):
                waited = {dep.id: dep.ref for each in (node.yields or {}).values() for dep in each}
                self.edges[node.id] = passed.get(node.id, {}) | waited | self.edges.get(node.id, {})
        self.whole.update(passed)
        self.values |= record.workflow.context.values

    def _records(self, runs: Iterable[Listed]) -> Iterator[Record]:
        for run in runs:
            # It may have just expired, or be another program's.
            with aws.ignoring("UnknownResourceFault"), suppress(FormatError):
                yield Record.read(self._backend, run.workflow_id, run.run_id)
