"""Read SWF once for all tabs, and no more often than a set interval."""

import functools
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from luigi_swf._client import finding
from luigi_swf._client.backend import Backend
from luigi_swf._client.record import Record, earliest_run
from luigi_swf._swf import aws
from luigi_swf.errors import LuigiSwfError, ServiceError

Value = TypeVar("Value")

CLOSED_LISTED = 200
_CACHED_EXECUTIONS = 32
_CACHED_TASKS = 300_000


class _Shared(Generic[Value]):
    """A value that is fetched at most once per interval. So is an error."""

    def __init__(
        self, fetch: Callable[[Value | None], Value], seconds: float, clock: Callable[[], float]
    ) -> None:
        self.value: Value | None = None
        self._fetch = fetch
        self._seconds = seconds
        self._clock = clock
        self._lock = threading.Lock()
        self._due = -math.inf
        self._problem = ""

    def expire(self) -> None:
        self._due = -math.inf

    @contextmanager
    def held(self) -> Iterator[Value]:
        with self._lock:
            if self._clock() >= self._due:
                try:
                    with aws.explained():
                        self.value, self._problem = self._fetch(self.value), ""
                except LuigiSwfError as error:
                    self._problem = str(error)
                self._due = self._clock() + self._seconds
            if self._problem or self.value is None:
                raise ServiceError(self._problem)
            yield self.value


class Reader:
    def __init__(self, backend: Backend, clock: Callable[[], float] = time.monotonic) -> None:
        self.backend = backend
        self.refresh_seconds = 0.5 if backend.is_local else 2
        self._clock = clock
        self._lock = threading.Lock()
        self._records: OrderedDict[tuple[str, str], _Shared[Record]] = OrderedDict()
        self._earliest_run = functools.lru_cache(1_000)(functools.partial(earliest_run, backend))
        self._listing: _Shared[list[finding.Listed]] = _Shared(
            lambda _: finding.executions(backend, CLOSED_LISTED),
            1 if backend.is_local else 10,
            clock,
        )

    def executions(self) -> list[finding.Listed]:
        with self._listing.held() as found:
            return found

    @contextmanager
    def record(self, workflow_id: str, run_id: str, to_steer: bool = False) -> Iterator[Record]:
        """The record stands still for the length of the block."""
        shared = self._shared(workflow_id, run_id)
        if to_steer:
            shared.expire()
        with shared.held() as record:
            self._evict()
            yield record
        if to_steer:
            shared.expire()
            self._listing.expire()

    def _shared(self, workflow_id: str, run_id: str) -> _Shared[Record]:
        # Links may name any run of a chain.
        key = (workflow_id, self._earliest_run(workflow_id, run_id))

        def fetch(record: Record | None) -> Record:
            if record is None:
                return Record(self.backend, *key)
            record.refresh()
            return record

        with self._lock:
            if key not in self._records:
                self._records[key] = _Shared(fetch, self.refresh_seconds, self._clock)
            self._records.move_to_end(key)
            return self._records[key]

    def _evict(self) -> None:
        def tasks() -> int:
            records = (shared.value for shared in self._records.values())
            return sum(len(record.workflow.graph.nodes) for record in records if record)

        with self._lock:
            while len(self._records) > 1 and (
                len(self._records) > _CACHED_EXECUTIONS or tasks() > _CACHED_TASKS
            ):
                self._records.popitem(last=False)
