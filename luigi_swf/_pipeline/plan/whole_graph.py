"""See the edges that ordinary planning does not: below a Range task, and those of a `yield`."""

import dis
import inspect
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from itertools import pairwise
from types import CodeType
from typing import Any

import luigi
from luigi.tools.range import RangeBase

from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.settings import options
from luigi_swf._pipeline.transport import building, naming
from luigi_swf._pipeline.transport.references import is_external
from luigi_swf._protocol.reference import Reference


def dependencies(task: luigi.Task) -> dict[str, luigi.Task]:
    """Return what a task requires: for a Range task its whole window, not only what is missing."""
    if is_external(task):
        return {}
    is_range = isinstance(task, RangeBase)
    return naming.dependencies(luigi_internals.with_whole_window(task) if is_range else task)


def families(tasks: Iterable[luigi.Task]) -> set[str]:
    """Return the families of these and of all that they stand for, as wrappers or Range tasks."""
    found, stack = set(), list(tasks)
    seen = set(stack)
    while stack:
        task: Any = stack.pop()
        found.add((task.of_cls if isinstance(task, RangeBase) else task).get_task_family())
        if options.is_wrapper(task):
            stack += (fresh := set(task.deps()) - seen)
            seen |= fresh
    return found


def built(
    parent: luigi.Task, refs: dict[str, Reference], large: dict[str, str]
) -> dict[str, luigi.Task]:
    """Build those of a task's recorded dependencies that today's code can."""
    found = {}
    for task_id, ref in refs.items():
        with suppress(Exception):
            if "partial" not in ref:
                found[task_id] = building.by_value(task_id, ref, large, parent)
    return found


def may_yield(task: luigi.Task) -> bool:
    """Tell whether a task's `run()` may give a generator.

    Luigi goes by what `run()` returns, so only one that returns no value surely does not.
    """
    if is_external(task):
        return False
    code = getattr(inspect.unwrap(task.run), "__code__", None)
    return inspect.isgeneratorfunction(task.run) or code is None or _may_give_a_generator(code)


@cache
def _may_give_a_generator(code: CodeType) -> bool:
    return bool(code.co_flags & inspect.CO_GENERATOR) or any(
        step.opname == "RETURN_VALUE" and (step.is_jump_target or before.opname != "LOAD_CONST")
        for before, step in pairwise(dis.get_instructions(code))
    )
