"""Find the execution that a person means."""

import difflib
import heapq
import logging
from collections.abc import Iterable, Iterator
from itertools import chain, islice

from luigi_swf._client.backend import Backend, NotFound
from luigi_swf._client.reading.listing import Listed, closed_runs, open_runs, runs_of
from luigi_swf._client.reading.record import beginning
from luigi_swf._protocol import names, tags
from luigi_swf._protocol.calls import CALL, has_arguments
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._swf import aws
from luigi_swf._swf.history import HistoryLags
from luigi_swf._swf.retry import retry
from luigi_swf.errors import FormatError, LuigiSwfError

logger = logging.getLogger("luigi_swf")
# SWF cannot search by prefix, and it allows few listings a second.
_SEARCHED_RUNS = 10_000
_NAMED = 5


class _NotListed(HistoryLags, NotFound):
    """No listing has the run.

    Listings lag, so a run that has just started or closed may be in neither.
    """


def find(
    backend: Backend,
    name: str,
    run_id: str | None = None,
    is_open: bool = False,
    takes_latest: bool = False,
) -> Listed:
    """Take a workflow id, a family, `Family(param=value)` or a prefix, and return the latest run.

    Only with `takes_latest` may the name match several workflows, and then only of one family.
    """
    if not name:
        raise LuigiSwfError("the workflow's name is empty")

    def look() -> Listed:
        found = _by_id(backend, name, run_id) or _by_name(backend, name, run_id, takes_latest)
        if is_open and found.ended_at is not None and found.status != Ending.CONTINUED:
            raise _NotListed(f"{found.workflow_id} has already closed ({found.status})")
        return found

    return retry(look, lambda e: isinstance(e, _NotListed), backend.lag_seconds, logger.debug)


def ended(backend: Backend, root_id: str, family: str) -> list[Listed]:
    """Return the last run of each closed execution of a family: this root's first, latest first."""
    root, found = names.swf_name(root_id), []
    with aws.ignoring("UnknownResourceFault"):
        listed = closed_runs(backend, typeFilter={"name": names.swf_name(family)})
        found = [run for run in islice(listed, _SEARCHED_RUNS) if run.status != Ending.CONTINUED]
    return sorted(found, key=lambda run: names.without_overlap(run.workflow_id) != root)


def _by_id(backend: Backend, name: str, run_id: str | None) -> Listed | None:
    runs = runs_of(backend, names.swf_name(name))
    return next((run for run in runs if run_id in (None, run.run_id)), None)


def _by_name(backend: Backend, name: str, run_id: str | None, takes_latest: bool) -> Listed:
    call = CALL.fullmatch(name.strip())
    alike = _of_family(backend, call[1], call[2] or "") if call else iter(())
    if first := next(alike, None):
        # A Range task may have run the family since.
        since = chain(open_runs(backend, first.started_at), closed_runs(backend, first.started_at))
        later = [run for run in since if run.root.pipeline == name] if takes_latest else []
        later.sort(key=lambda run: -run.started_at)
        return _choose(name, chain(later, [first], alike), run_id, takes_latest)
    runs = [*open_runs(backend), *islice(closed_runs(backend), _SEARCHED_RUNS)]
    runs.sort(key=lambda run: -run.started_at)
    found = [run for run in runs if run.root.pipeline == name]
    found = found or [run for run in runs if run.workflow_id.startswith(name)]
    if not found:
        raise _NotListed(f"no workflow matches {name!r} in {backend.domain}{_near(name, runs)}")
    is_one_family = len({run.root.pipeline for run in found}) == 1
    return _choose(name, found, run_id, takes_latest and is_one_family)


def _of_family(backend: Backend, family: str, arguments: str) -> Iterator[Listed]:
    """Yield its runs that have these parameter values, the latest start first."""
    of_type = {"name": names.swf_name(family)}
    both = open_runs(backend, typeFilter=of_type), closed_runs(backend, typeFilter=of_type)
    # Whether SWF refuses to filter by a type that it does not know is unconfirmed.
    with aws.ignoring("UnknownResourceFault"):
        for run in heapq.merge(*both, key=lambda run: -run.started_at):
            if run.family == names.swf_name(family) and _has(backend, run, arguments):
                yield run


def _has(backend: Backend, run: Listed, arguments: str) -> bool:
    if not arguments.strip() or has_arguments(run.params or {}, arguments):
        return True
    if tags.hold_all_params(run.tags):
        return False
    try:
        root = beginning(backend, run.workflow_id, run.run_id).graph.root
    except FormatError:  # Another program has started it.
        return False
    return has_arguments(root.params, arguments)


def _choose(name: str, runs: Iterable[Listed], run_id: str | None, takes_latest: bool) -> Listed:
    latest: dict[str, Listed] = {}
    fitting = (run for run in runs if run_id in (None, run.run_id))
    if takes_latest or run_id:
        fitting = (run for run in islice(fitting, 1))
    for run in sorted(fitting, key=lambda run: run.ended_at is not None):
        # Executions of one root that overlapped are one workflow, unless several are open.
        root = names.without_overlap(run.workflow_id)
        latest.setdefault(run.run_id if root in latest and not run.ended_at else root, run)
    if not latest:
        raise _NotListed(f"no execution of {name!r} has the run id {run_id!r}")
    if len(latest) > 1:
        shown = [f"{run.workflow_id} ({run.status})" for run in islice(latest.values(), _NAMED)]
        more = ", ..." if len(latest) > _NAMED else ""
        raise LuigiSwfError(
            f"{name!r} matches {len(latest)} workflows: {', '.join(shown)}{more}; "
            "name one by its id, or as Family(param=value)"
        )
    return next(iter(latest.values()))


def _near(name: str, runs: list[Listed]) -> str:
    known = {text for run in runs for text in (run.family, run.workflow_id)}
    near = difflib.get_close_matches(name, known)
    return f": did you mean {' or '.join(near)}?" if near else ""
