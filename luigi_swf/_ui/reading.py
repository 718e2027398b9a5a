"""Read SWF once for all tabs, and no more often than a set interval."""

import copy
import functools
import math
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Generic, TypeVar, cast

from luigi_swf._client.backend import Backend
from luigi_swf._client.reading.record import Record, earliest_run
from luigi_swf._ui.catalogue import Catalogue
from luigi_swf.errors import LuigiSwfError

Value = TypeVar("Value")

_CACHED_EXECUTIONS = 32
_CACHED_TASKS = 300_000
_CACHED_ANSWERS = 200


class _Shared(Generic[Value]):
    """A value that is fetched at most once per interval. So is an error."""

    def __init__(
        self, reader: "Reader", fetch: Callable[[Value | None], Value], seconds: float
    ) -> None:
        self.value: Value | None = None
        self.seconds = seconds
        self._reader, self._fetch = reader, fetch
        self._lock = threading.Lock()
        self._fetched_at = -math.inf
        self._problem: LuigiSwfError | None = None

    def expire(self) -> None:
        self._fetched_at = -math.inf

    @contextmanager
    def held(self, is_fresh: bool = False) -> Iterator[Value]:
        reader = self._reader
        with self._lock:
            is_unsettled = self._problem or self._fetched_at < reader.settled_at
            seconds = reader.refresh_seconds if is_unsettled else self.seconds
            if is_fresh or reader.clock() >= self._fetched_at + seconds:
                try:
                    with reader.backend.explained():
                        self.value, self._problem = self._fetch(self.value), None
                except LuigiSwfError as error:
                    self._problem = error
                self._fetched_at = reader.clock()
            if self._problem:
                raise copy.copy(self._problem)  # Its traceback would grow with each raise.
            yield cast(Value, self.value)


class Reader:
    def __init__(self, backend: Backend, clock: Callable[[], float] = time.monotonic) -> None:
        self.backend = backend
        self.clock = clock
        self.refresh_seconds = 0.5 if backend.is_local else 2
        self.settled_at = -math.inf  # until then, SWF may not show our latest change
        self._slow_seconds = 1 if backend.is_local else 10
        self._lock = threading.Lock()
        self._records: OrderedDict[tuple[str, str], _Shared[Record]] = OrderedDict()
        self._answers: OrderedDict[tuple[str, ...], _Shared[Any]] = OrderedDict()
        self._earliest_run = functools.lru_cache(1_000)(functools.partial(earliest_run, backend))
        self._catalogue = _Shared(self, self._read_catalogue, self._slow_seconds)

    def catalogue(self) -> Catalogue:
        with self._catalogue.held() as found:
            return copy.copy(found)

    def answer(self, key: tuple[str, ...], fetch: Callable[[], Value], seconds: float = 0) -> Value:
        """Share any other read that takes listings, or many histories, for at least `seconds`."""
        with self._lock:
            if key not in self._answers:
                self._answers[key] = _Shared(self, lambda _: fetch(), self._slow_seconds)
            self._answers.move_to_end(key)
            shared = self._answers[key]
            shared.seconds = max(seconds, self._slow_seconds)
            if len(self._answers) > _CACHED_ANSWERS:
                self._answers.popitem(last=False)
        with shared.held() as found:
            return cast(Value, found)

    @contextmanager
    def record(self, workflow_id: str, run_id: str, to_steer: bool = False) -> Iterator[Record]:
        """The record stands still for the length of the block."""
        shared = self._shared(workflow_id, run_id)
        with shared.held(is_fresh=to_steer) as record:
            self._evict()
            yield record
        if to_steer:
            shared.expire()

    def expire(self) -> None:
        """Call once something has been changed."""
        self.settled_at = self.clock() + self.backend.lag_seconds
        with self._lock:
            for shared in (self._catalogue, *self._answers.values()):
                shared.expire()

    def _read_catalogue(self, catalogue: Catalogue | None) -> Catalogue:
        catalogue = catalogue or Catalogue(self.backend, self.clock)
        catalogue.refresh()
        self._catalogue.seconds = self._slow_seconds if catalogue.is_whole else self.refresh_seconds
        return catalogue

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
                self._records[key] = _Shared(self, fetch, self.refresh_seconds)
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
