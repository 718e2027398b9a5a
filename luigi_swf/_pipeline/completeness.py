"""Ask whether a task is complete, and whether the answer is about its own work."""

import os
import time
from collections.abc import Callable
from functools import partial

import luigi
from luigi.task import flatten

from luigi_swf import config
from luigi_swf._pipeline import instances, options, reporting

_NAMED = 5


def is_quietly_complete(task: luigi.Task) -> bool:
    """Luigi's own complete() warns about a task without outputs each time that it is asked."""
    return not (_uses_outputs(task) and not flatten(task.output())) and bool(task.complete())


def is_complete_soon(task: luigi.Task) -> bool:
    """Ask of a task that has run. Storage may show its output a moment late."""
    started, pause = time.monotonic(), 0.05
    while not task.complete():
        left = started + config.number("late-output-sec", 10) - time.monotonic()
        if left <= 0 or (_uses_outputs(task) and not flatten(task.output())):
            return False
        reporting.reporter.heartbeat()
        time.sleep(min(pause := 1.5 * pause, left, 0.5))
    return True


def was_done_by_another(task: luigi.Task) -> bool:
    """Tell whether a task may be skipped. Luigi runs one that only its dependencies completed."""
    # Luigi does not ask again, so run() must find what the call in planning left.
    with instances.unchanged(task):
        return _was_done_by_another(task)


def _was_done_by_another(task: luigi.Task) -> bool:
    if luigi.WrapperTask in type(task).__mro__ or not is_quietly_complete(task):
        return False
    if not (deps := _real_deps(task)):
        return True
    if not _uses_outputs(task) and _asks_its_dependencies(task, deps):
        return False
    theirs = [_place(target) for dep in deps for target in flatten(dep.output())]
    outputs = [_place(target) for target in flatten(task.output())]
    return not outputs or not all(_may_be_theirs(place, theirs) for place in outputs)


def missing(task: luigi.Task) -> str:
    targets = flatten(task.output())
    absent = [str(getattr(each, "path", each)) for each in targets if not each.exists()]
    if not absent:
        return "complete() is false" if targets else "it has no output, and complete() is false"
    more = f" and {len(absent) - _NAMED} more" if len(absent) > _NAMED else ""
    return f"{', '.join(absent[:_NAMED])}{more} not found"


def _uses_outputs(task: luigi.Task) -> bool:
    return getattr(task.complete, "__func__", None) is luigi.Task.complete


def _asks_its_dependencies(task: luigi.Task, deps: list[luigi.Task]) -> bool:
    asked = []

    def spy(name: str, method: Callable[[], object]) -> object:
        asked.append(name)
        return method()

    methods = [(task, "requires"), *((dep, n) for dep in deps for n in ("complete", "output"))]
    watched = [(owner, name) for owner, name in methods if name not in vars(owner)]
    for owner, name in watched:
        vars(owner)[name] = partial(spy, name, getattr(owner, name))
    try:
        task.complete()
    finally:
        for owner, name in watched:
            del vars(owner)[name]
    return bool(asked)


def _real_deps(task: luigi.Task) -> list[luigi.Task]:
    stack, seen = task.deps(), {}
    while stack:
        dep = stack.pop()
        if dep.task_id not in seen:
            seen[dep.task_id] = dep
            stack += dep.deps() if options.is_wrapper(dep) else ()
    return list(seen.values())


def _place(target: object) -> str:
    if path := getattr(target, "path", None):
        return os.path.normpath(str(path))
    plain = (item for item in vars(target).items() if isinstance(item[1], str | int))
    return f"{type(target).__name__} {sorted(plain)}"


def _may_be_theirs(place: str, theirs: list[str]) -> bool:
    is_shared = any(other == place or other.startswith(f"{place}/") for other in theirs)
    return is_shared or os.path.isdir(place)
