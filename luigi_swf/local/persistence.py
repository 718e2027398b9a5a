"""What the engine needs from its persistence, and the persistence that keeps nothing on disk."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from math import inf
from typing import NamedTuple, Protocol

from luigi_swf.local.queues import Heap
from luigi_swf.local.wire import Json

# A timestamp and a run's number: a place in a listing.
Position = tuple[float, int]


class RunIds(NamedTuple):
    number: int
    domain: str
    workflow_id: str
    run_id: str


class StoredHeartbeat(NamedTuple):
    scheduled_id: int
    time: float
    details: str | None


class ClosedRun(NamedTuple):
    ids: RunIds
    event_count: int
    # The reply to DescribeWorkflowExecution.
    detail: Json


@dataclass(frozen=True)
class RunQuery:
    domain: str
    workflow_id: str | None
    # "startTimestamp" or "closeTimestamp": what the range and the order refer to.
    timestamp: str
    first: Position
    last: Position
    ascending: bool

    def select(self, runs: Iterable[tuple[int, Json]]) -> Iterator[tuple[Position, Json]]:
        """Apply the range and the order to numbered execution infos."""
        placed = (((info[self.timestamp], number), info) for number, info in runs)
        found = [pair for pair in placed if self.first <= pair[0] <= self.last]
        return iter(sorted(found, key=lambda pair: pair[0], reverse=not self.ascending))


class Persistence(Protocol):
    """Writes are visible at once, and last from the next `commit`."""

    def commit(self) -> None: ...

    def registrations(self) -> Iterable[tuple[tuple[str, ...], Json]]: ...

    def save_registration(self, key: tuple[str, ...], detail: Json | None) -> None:
        """Save a domain or type, or delete it if there is no detail."""

    def last_run_number(self) -> int: ...

    def open_runs(self) -> Iterable[tuple[RunIds, list[Json], list[StoredHeartbeat]]]: ...

    def add_run(self, ids: RunIds) -> None: ...

    def add_event(self, number: int, event: Json) -> None: ...

    def save_heartbeat(self, number: int, heartbeat: StoredHeartbeat) -> None: ...

    def close_run(self, run: ClosedRun, events: list[Json], expires: float) -> None: ...

    def closed_run(self, run_id: str) -> ClosedRun | None: ...

    def closed_runs(self, query: RunQuery) -> Iterator[tuple[Position, Json]]: ...

    def closed_events(self, number: int, first_id: int, last_id: int) -> list[Json]: ...

    def erase_expired(self, now: float) -> float:
        """Erase closed runs that are past their retention, and return when the next one is."""


class InMemory:
    """Holds closed runs. The engine itself holds all else, and there is no restart to serve."""

    def __init__(self) -> None:
        self._closed: dict[str, ClosedRun] = {}
        self._histories: dict[int, list[Json]] = {}
        self._expiries: Heap[str, float] = Heap()

    def commit(self) -> None:
        pass

    def registrations(self) -> Iterable[tuple[tuple[str, ...], Json]]:
        return ()

    def save_registration(self, key: tuple[str, ...], detail: Json | None) -> None:
        pass

    def last_run_number(self) -> int:
        return 0

    def open_runs(self) -> Iterable[tuple[RunIds, list[Json], list[StoredHeartbeat]]]:
        return ()

    def add_run(self, ids: RunIds) -> None:
        pass

    def add_event(self, number: int, event: Json) -> None:
        pass

    def save_heartbeat(self, number: int, heartbeat: StoredHeartbeat) -> None:
        pass

    def close_run(self, run: ClosedRun, events: list[Json], expires: float) -> None:
        self._closed[run.ids.run_id] = run
        self._histories[run.ids.number] = events
        self._expiries.put(run.ids.run_id, expires)

    def closed_run(self, run_id: str) -> ClosedRun | None:
        return self._closed.get(run_id)

    def closed_runs(self, query: RunQuery) -> Iterator[tuple[Position, Json]]:
        return query.select(
            (run.ids.number, run.detail["executionInfo"])
            for run in self._closed.values()
            if run.ids.domain == query.domain and query.workflow_id in (None, run.ids.workflow_id)
        )

    def closed_events(self, number: int, first_id: int, last_id: int) -> list[Json]:
        return self._histories[number][first_id - 1 : last_id]

    def erase_expired(self, now: float) -> float:
        while head := self._expiries.first():
            expires, run_id = head
            if expires > now:
                return expires
            self._expiries.discard(run_id)
            del self._histories[self._closed.pop(run_id).ids.number]
        return inf
