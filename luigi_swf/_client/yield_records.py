"""Read what tasks have yielded in earlier executions, which no code can tell without a run."""

import json
from collections.abc import Iterator
from contextlib import suppress

from luigi_swf._client import finding
from luigi_swf._client.backend import Backend
from luigi_swf._client.record import Record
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
        self._unread = self._executions(backend, root)

    def read(self, task_ids: set[str]) -> None:
        """Read at least one more execution, and on until each of these has a whole record."""
        for record in self._unread:
            self._take(record)
            if task_ids <= self.whole:
                break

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

    def _executions(self, backend: Backend, root: Entry) -> Iterator[Record]:
        for run in finding.ended(backend, root.id, root.options.family)[:_MOST_READ]:
            # It may have just expired, or be another program's.
            with aws.ignoring("UnknownResourceFault"), suppress(FormatError):
                yield Record.read(backend, run.workflow_id, run.run_id)
