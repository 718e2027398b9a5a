"""What can be known of a task's outputs from their classes."""

import os
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from enum import Enum
from typing import Any, TypeVar

import luigi
from luigi.target import FileSystemTarget
from luigi.task import flatten

Key = TypeVar("Key", bound=Hashable)

# The database targets of these modules look for a marker, which a task writes last.
_MARKER_MODULES = {
    f"luigi.contrib.{name}"
    for name in ("esindex", "mssqldb", "mysqldb", "postgres", "redis_store", "sqla")
}


class Kind(Enum):
    FILES = 1  # they may be half written, and running again replaces them
    MARKERS = 2  # they show that the work is done, and running again would repeat it
    UNKNOWN = 3


def deciding(task: luigi.Task) -> list[Any]:
    """Return the targets that decide whether it is complete: none if it has its own complete()."""
    return flatten(task.output()) if has_luigis_complete(task) else []


def has_luigis_complete(task: luigi.Task) -> bool:
    return getattr(task.complete, "__func__", None) is luigi.Task.complete


def kind(targets: list[Any]) -> Kind:
    if targets and all(isinstance(each, FileSystemTarget) for each in targets):
        return Kind.FILES
    return Kind.MARKERS if targets and all(map(_is_marker, targets)) else Kind.UNKNOWN


def are_luigis_files(targets: list[Any]) -> bool:
    """Tell whether asking them runs none of the pipeline's code."""
    return kind(targets) is Kind.FILES and all(
        _are_luigis(type(each), each.exists) and _are_luigis(type(each.fs), each.fs.exists)
        for each in targets
    )


def is_on_remote_storage(task: luigi.Task) -> bool:
    """Tell whether asking a task waits for another machine, and runs only Luigi's code."""
    targets = deciding(task)
    return not any(isinstance(t, luigi.LocalTarget) for t in targets) and are_luigis_files(targets)


def places(targets: list[Any]) -> tuple[str, ...]:
    """Say where the files and markers among these are, so that two tasks' can be compared."""
    return tuple(
        f"marker {each.update_id}" if _is_marker(each) else _path(each)
        for each in targets
        if _is_marker(each) or isinstance(each, FileSystemTarget)
    )


def shared(by_task: Mapping[Key, tuple[str, ...]]) -> set[Key]:
    """Return the tasks with a place that is another's too, or that holds or lies in another's."""
    users = Counter(place for own in by_task.values() for place in set(own))
    clashing = {place for place, count in users.items() if count > 1}
    for place in users:
        if outer := users.keys() & folders(place):
            clashing |= {place, *outer}
    return {key for key, own in by_task.items() if not clashing.isdisjoint(own)}


def may_be_complete_by(task: luigi.Task, other: luigi.Task) -> bool:
    """Tell whether a task has no outputs of its own, or one that may be the other's."""
    ours, theirs = flatten(task.output()), flatten(other.output())
    unplaced = {type(each) for each in ours if not places([each])}
    is_alike = not unplaced.isdisjoint(map(type, theirs))
    return not ours or is_alike or bool(shared({0: places(ours), 1: places(theirs)}))


def _is_marker(target: Any) -> bool:
    return _module_of(getattr(target, "exists", None)) in _MARKER_MODULES


def _are_luigis(*code: object) -> bool:
    return all(_module_of(each).startswith("luigi.") for each in code)


def _module_of(code: object) -> str:
    return getattr(code, "__module__", None) or ""


def _path(target: Any) -> str:
    path = str(target.path)
    return os.path.abspath(path) if isinstance(target, luigi.LocalTarget) else path.rstrip("/")


def folders(place: str) -> Iterator[str]:
    while place := place.rpartition("/")[0]:
        yield place
