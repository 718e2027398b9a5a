"""The server's state: one SQLite database, in a directory of its own or in memory."""

import fcntl
import json
import os
import shutil
import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from math import inf
from typing import Any, NamedTuple

from luigi_swf.errors import LuigiSwfError
from luigi_swf.local.wire import Json, to_json

FORMAT_VERSION = 1
DATABASE_NAME = "swf.sqlite3"
_IN_MEMORY = ":memory:"
_FULL_DISK_BYTES = 1 << 18

# The key of an event or heartbeat is its run's number followed by an event id. That keeps a
# history contiguous and needs no second index, so most commits write a single page.
_IDS_PER_RUN = 2**32
_SCHEMA = f"""
BEGIN;
CREATE TABLE settings (name TEXT PRIMARY KEY, value TEXT NOT NULL);
CREATE TABLE registrations (key TEXT PRIMARY KEY, detail TEXT NOT NULL);
CREATE TABLE runs (
    number INTEGER PRIMARY KEY,
    domain TEXT NOT NULL,
    workflow_id TEXT NOT NULL,
    run_id TEXT NOT NULL UNIQUE,
    -- The rest is null while the run is open.
    started REAL, closed REAL, expires REAL, event_count INTEGER, detail TEXT
);
CREATE INDEX runs_by_start ON runs (domain, started);
CREATE INDEX runs_by_close ON runs (domain, closed);
CREATE INDEX runs_by_workflow ON runs (domain, workflow_id);
CREATE INDEX runs_by_expiry ON runs (expires);
CREATE TABLE events (key INTEGER PRIMARY KEY, event TEXT NOT NULL);
CREATE TABLE heartbeats (key INTEGER PRIMARY KEY, time REAL NOT NULL, details TEXT NOT NULL);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""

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


class StoreError(LuigiSwfError):
    """The data directory cannot be used."""


def _keys_of(number: int) -> tuple[int, int]:
    return number * _IDS_PER_RUN, (number + 1) * _IDS_PER_RUN - 1


class Store:
    """Writes are visible at once, and last from the next `commit`.

    Any thread may use it, but only one at a time.
    """

    def __init__(self, directory: str | os.PathLike[str] | None = None) -> None:
        """Without a directory, all is in memory, and the store need not be closed."""
        self.directory = _IN_MEMORY if directory is None else os.fspath(directory)
        self._failure: StoreError | None = None
        with ExitStack() as resources:
            try:
                path = _IN_MEMORY if directory is None else self._claim_file(resources)
                self._database = sqlite3.connect(path, check_same_thread=False)
                resources.callback(self._database.close)
                self._prepare()
            except (OSError, sqlite3.Error) as error:
                raise self._unusable(error) from error
            self._resources = resources.pop_all()
        if directory is None:
            weakref.finalize(self, self._resources.close)

    def __enter__(self) -> "Store":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._resources.close()

    def _claim_file(self, resources: ExitStack) -> str:
        """Lock the directory, and return the path of its database."""
        os.makedirs(self.directory, mode=0o700, exist_ok=True)
        lock = os.open(os.path.join(self.directory, "swf.lock"), os.O_RDWR | os.O_CREAT, 0o600)
        resources.callback(os.close, lock)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StoreError(
                f"another local SWF server is using {self.directory}: "
                "stop it, or use another directory"
            ) from None
        # The directory may be the user's own and open to others. SQLite's log copies this mode.
        database = os.path.join(self.directory, DATABASE_NAME)
        os.close(os.open(database, os.O_RDWR | os.O_CREAT, 0o600))
        return database

    def _prepare(self) -> None:
        # Holding SQLite's own lock throughout saves several system calls per commit.
        self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
        (version,) = self._database.execute("PRAGMA user_version").fetchone()
        if version > FORMAT_VERSION:
            raise StoreError(
                f"the data in {self.directory} has format {version}, and this release reads up to "
                f"{FORMAT_VERSION}: upgrade luigi-swf, or use another directory"
            )
        self._database.execute("PRAGMA synchronous = NORMAL")
        self._database.execute("PRAGMA journal_mode = WAL")
        if version == 0:
            self._database.executescript(_SCHEMA)

    def _unusable(self, error: Exception) -> StoreError:
        cause = str(error)
        with suppress(OSError):
            if shutil.disk_usage(self.directory).free < _FULL_DISK_BYTES:
                cause = f"the disk is full ({error})"
        # SQLite's other troubles have classes of their own.
        if type(error) is sqlite3.DatabaseError or isinstance(error, json.JSONDecodeError):
            cause = f"{DATABASE_NAME} is damaged ({error}): move it aside to start afresh"
        return StoreError(f"cannot keep the local SWF server's data in {self.directory}: {cause}")

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """After a failure the engine is ahead of the disk, so nothing more may be acknowledged."""
        if self._failure:
            raise self._failure
        try:
            yield
        except (sqlite3.DatabaseError, json.JSONDecodeError) as error:
            self._failure = self._unusable(error)
            raise self._failure from error

    def _parse(self, text: str) -> Any:
        with self._guarded():
            return json.loads(text)

    def _execute(self, statement: str, *values: Any) -> list[Any]:
        with self._guarded():
            return self._database.execute(statement, values).fetchall()

    def commit(self) -> None:
        if self._failure or self._database.in_transaction:
            self._execute("COMMIT")

    def setting(self, name: str, first_value: str) -> str:
        """Return a value that outlasts restarts, saving `first_value` if there is none yet."""
        self._execute("INSERT OR IGNORE INTO settings VALUES (?, ?)", name, first_value)
        self.commit()
        return str(self._execute("SELECT value FROM settings WHERE name = ?", name)[0][0])

    def registrations(self) -> list[tuple[tuple[str, ...], Json]]:
        rows = self._execute("SELECT key, detail FROM registrations")
        return [(tuple(self._parse(key)), self._parse(detail)) for key, detail in rows]

    def save_registration(self, key: tuple[str, ...], detail: Json | None) -> None:
        """Save a domain or type, or delete it if there is no detail."""
        if detail is None:
            self._execute("DELETE FROM registrations WHERE key = ?", to_json(key))
        else:
            self._execute("REPLACE INTO registrations VALUES (?, ?)", to_json(key), to_json(detail))

    def last_run_number(self) -> int:
        return self._execute("SELECT max(number) FROM runs")[0][0] or 0

    def open_runs(self) -> Iterator[tuple[RunIds, list[Json], list[StoredHeartbeat]]]:
        rows = self._execute(
            "SELECT number, domain, workflow_id, run_id FROM runs WHERE expires IS NULL"
        )
        for ids in sorted(map(RunIds._make, rows)):
            heartbeats = [
                StoredHeartbeat(key % _IDS_PER_RUN, time, self._parse(details))
                for key, time, details in self._execute(
                    "SELECT * FROM heartbeats WHERE key BETWEEN ? AND ?", *_keys_of(ids.number)
                )
            ]
            yield ids, self._events_between(*_keys_of(ids.number)), heartbeats

    def add_run(self, ids: RunIds) -> None:
        self._execute(
            "INSERT INTO runs (number, domain, workflow_id, run_id) VALUES (?, ?, ?, ?)", *ids
        )

    def add_event(self, number: int, event: Json) -> None:
        key = number * _IDS_PER_RUN + event["eventId"]
        self._execute("INSERT INTO events VALUES (?, ?)", key, to_json(event))

    def save_heartbeat(self, number: int, heartbeat: StoredHeartbeat) -> None:
        self._execute(
            "REPLACE INTO heartbeats VALUES (?, ?, ?)",
            number * _IDS_PER_RUN + heartbeat.scheduled_id,
            heartbeat.time,
            to_json(heartbeat.details),
        )

    def close_run(self, run: ClosedRun, expires: float) -> None:
        info = run.detail["executionInfo"]
        self._execute(
            "UPDATE runs SET started = ?, closed = ?, expires = ?, event_count = ?, detail = ?"
            " WHERE number = ?",
            info["startTimestamp"],
            info["closeTimestamp"],
            expires,
            run.event_count,
            to_json(run.detail),
            run.ids.number,
        )
        self._execute("DELETE FROM heartbeats WHERE key BETWEEN ? AND ?", *_keys_of(run.ids.number))

    def closed_run(self, run_id: str) -> ClosedRun | None:
        rows = self._execute(
            "SELECT number, domain, workflow_id, run_id, event_count, detail FROM runs"
            " WHERE run_id = ? AND closed IS NOT NULL",
            run_id,
        )
        if not rows:
            return None
        *ids, event_count, detail = rows[0]
        return ClosedRun(RunIds(*ids), event_count, self._parse(detail))

    def closed_runs(self, query: RunQuery) -> Iterator[tuple[Position, Json]]:
        column = "started" if query.timestamp == "startTimestamp" else "closed"
        order = "ASC" if query.ascending else "DESC"
        source = "runs WHERE domain = ?"
        values = [query.domain]
        if query.workflow_id is not None:
            source = "runs INDEXED BY runs_by_workflow WHERE domain = ? AND workflow_id = ?"
            values.append(query.workflow_id)
        # The cursor is read lazily, so that a page costs only its own rows.
        with self._guarded():
            rows = self._database.execute(
                f"SELECT {column}, number, detail FROM {source} AND {column} BETWEEN ? AND ?"
                f" ORDER BY {column} {order}, number {order}",
                (*values, query.first[0], query.last[0]),
            )
            for time, number, detail in rows:
                if query.first <= (time, number) <= query.last:
                    yield (time, number), self._parse(detail)["executionInfo"]

    def closed_events(self, number: int, first_id: int, last_id: int) -> list[Json]:
        base = number * _IDS_PER_RUN
        return self._events_between(base + first_id, base + last_id)

    def _events_between(self, first_key: int, last_key: int) -> list[Json]:
        rows = self._execute(
            "SELECT event FROM events WHERE key BETWEEN ? AND ? ORDER BY key", first_key, last_key
        )
        # One parse is faster than many, and lets the events share their key strings.
        return list(self._parse("[" + ",".join(event for (event,) in rows) + "]"))

    def erase_expired(self, now: float) -> float:
        """Erase closed runs that are past their retention, and return when the next one is."""
        for (number,) in self._execute("SELECT number FROM runs WHERE expires <= ?", now):
            self._execute("DELETE FROM events WHERE key BETWEEN ? AND ?", *_keys_of(number))
            self._execute("DELETE FROM runs WHERE number = ?", number)
        expires = self._execute("SELECT min(expires) FROM runs")[0][0]
        return inf if expires is None else float(expires)
