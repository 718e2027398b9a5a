"""List executions, and find the one that a person means."""

import difflib
import logging
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any

from luigi_swf._client.backend import Backend
from luigi_swf._protocol import names
from luigi_swf._swf.history import HistoryLags
from luigi_swf._swf.retry import retry
from luigi_swf.decider.state import Ending
from luigi_swf.errors import LuigiSwfError

logger = logging.getLogger("luigi_swf")
RUNNING = "running"
# SWF cannot search by prefix, and it allows few listings a second.
_SEARCHED_RUNS = 10_000
_PAGE = 1_000
_NAMED = 5
_ENDINGS = {
    "COMPLETED": Ending.COMPLETED,
    "FAILED": Ending.FAILED,
    "CANCELED": Ending.CANCELLED,
    "TIMED_OUT": Ending.TIMED_OUT,
    "TERMINATED": Ending.TERMINATED,
    "CONTINUED_AS_NEW": Ending.CONTINUED,
}


@dataclass(frozen=True)
class Listed:
    workflow_id: str
    run_id: str
    family: str
    version: str
    status: str
    started_at: float
    ended_at: float | None

    @classmethod
    def from_swf(cls, info: Any) -> "Listed":
        ending, closed = _ENDINGS.get(info.get("closeStatus")), info.get("closeTimestamp")
        return cls(
            workflow_id=info["execution"]["workflowId"],
            run_id=info["execution"]["runId"],
            family=info["workflowType"]["name"],
            version=info["workflowType"]["version"],
            status=ending.value if ending else RUNNING,
            started_at=info["startTimestamp"].timestamp(),
            ended_at=closed.timestamp() if closed else None,
        )


def executions(backend: Backend, closed_limit: int) -> list[Listed]:
    """Return the open executions and then the latest closed ones. A chain counts once."""
    found = {run.run_id: run for run in _open(backend)}
    oldest_seen = {run.workflow_id: run.run_id for run in found.values()}
    closed = 0
    for number, run in enumerate(_closed(backend), 1):
        if run.status != Ending.CONTINUED:
            oldest_seen.pop(run.workflow_id, None)
            if closed < closed_limit:
                closed += 1
                found[run.run_id], oldest_seen[run.workflow_id] = run, run.run_id
        elif last := oldest_seen.get(run.workflow_id):
            found[last] = replace(found[last], started_at=run.started_at)
        # The rest of a page is free, and may tell when a chain began.
        if closed == closed_limit and number % _PAGE == 0:
            break
    return list(found.values())


class _NotListed(HistoryLags):
    """Listings lag, so a run that has just started or closed may be in neither."""


def find(backend: Backend, name: str, run_id: str | None = None, is_open: bool = False) -> Listed:
    """Take a workflow id, a family or a prefix. Without a run id, return the latest run."""
    if not name:
        raise LuigiSwfError("the workflow's name is empty")

    def look() -> Listed:
        found = _find(backend, name, run_id)
        if is_open and found.ended_at is not None and found.status != Ending.CONTINUED:
            raise _NotListed(f"{found.workflow_id} has already closed ({found.status})")
        return found

    return retry(look, lambda e: isinstance(e, _NotListed), backend.lag_seconds, logger.debug)


def _find(backend: Backend, name: str, run_id: str | None) -> Listed:
    exact = {"executionFilter": {"workflowId": names.swf_name(name)}}
    for run in chain(_open(backend, **exact), _closed(backend, **exact)):
        if run.workflow_id == names.swf_name(name) and run_id in (None, run.run_id):
            return run
    runs = [*_open(backend), *islice(_closed(backend), _SEARCHED_RUNS)]
    alike = [run for run in runs if run.family == name]
    alike = alike or [run for run in runs if run.workflow_id.startswith(name)]
    if not alike:
        raise _NotListed(f"no workflow matches {name!r} in {backend.domain}{_near(name, runs)}")
    latest: dict[str, Listed] = {}
    for run in alike:
        if run_id in (None, run.run_id):
            # Executions of one root that overlapped are one workflow, unless several are open.
            root = names.without_overlap(run.workflow_id)
            latest.setdefault(run.run_id if root in latest and not run.ended_at else root, run)
    if not latest:
        raise _NotListed(f"no execution of {name!r} has the run id {run_id!r}")
    if len(latest) > 1:
        shown = [f"{run.workflow_id} ({run.status})" for run in islice(latest.values(), _NAMED)]
        more = ", ..." if len(latest) > _NAMED else ""
        raise LuigiSwfError(f"{name!r} matches {len(latest)} workflows: {', '.join(shown)}{more}")
    return next(iter(latest.values()))


def ended(backend: Backend, workflow_id: str, family: str) -> Iterator[Listed]:
    """Yield the last run of each closed execution with this workflow's root, the latest first."""
    root = names.without_overlap(workflow_id)
    for run in islice(_closed(backend, typeFilter={"name": family}), _SEARCHED_RUNS):
        if names.without_overlap(run.workflow_id) == root and run.status != Ending.CONTINUED:
            yield run


def _near(name: str, runs: list[Listed]) -> str:
    known = {text for run in runs for text in (run.family, run.workflow_id)}
    near = difflib.get_close_matches(name, known)
    return f": did you mean {' or '.join(near)}?" if near else ""


def _open(backend: Backend, **filters: Any) -> Iterator[Listed]:
    return _runs(backend, "list_open_workflow_executions", filters)


def _closed(backend: Backend, **filters: Any) -> Iterator[Listed]:
    return _runs(backend, "list_closed_workflow_executions", filters)


def _runs(backend: Backend, operation: str, filters: dict[str, Any]) -> Iterator[Listed]:
    """Yield runs, the latest start first."""
    request = {"domain": backend.domain, "startTimeFilter": {"oldestDate": 0}, **filters}
    for page in backend.swf.get_paginator(operation).paginate(**request):
        runs = map(Listed.from_swf, page["executionInfos"])
        yield from (run for run in runs if run.family not in (names.BROKER, names.SCHEDULE))
