"""Facts about a task's parameters."""

import hashlib
import re
from collections.abc import Iterator
from functools import cache
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import luigi
from luigi.parameter import ParameterVisibility
from luigi.task import flatten

from luigi_swf._pipeline.transport.values import PLAIN

_MOST_PARTS = 20_000_000
ADDRESS = re.compile(r" at 0x[0-9a-f]+")


@cache
def of_class(cls: type[luigi.Task]) -> dict[str, Any]:
    return dict(cls.get_params())


@cache
def private_names(cls: type[luigi.Task]) -> tuple[str, ...]:
    params = of_class(cls).items()
    return tuple(name for name, param in params if param.visibility == ParameterVisibility.PRIVATE)


def forget_classes() -> None:
    """Drop what is cached here. Call when a class has gained or lost a parameter."""
    of_class.cache_clear()
    private_names.cache_clear()


def public(task: luigi.Task) -> dict[str, str]:
    params = of_class(type(task))
    return {
        name: str(params[name].serialize(value))
        for name, value in task.param_kwargs.items()
        if params[name].visibility == ParameterVisibility.PUBLIC
    }


def is_configured(task: luigi.Task, name: str) -> bool:
    """Tell whether the task would have this value if its constructor had not been given one."""
    param, family = of_class(type(task))[name], task.get_task_family()
    if not param.has_task_value(family, name):
        return False
    configured = param.task_value(family, name)
    configured = tuple(configured) if isinstance(configured, list | set) else configured
    return is_same(configured, task.param_kwargs[name])


def is_same(one: object, other: object) -> bool:
    try:
        return one is other or (type(one) is type(other) and bool(one == other))
    except Exception:
        return False


def stable_text(task: luigi.Task, name: str) -> str:
    """Spell a parameter's value out, without what differs between processes."""
    value = task.param_kwargs[name]
    if isinstance(value, luigi.Task):
        return _of_task(value)
    # str() leaves out the middle of a long array, and a __repr__ whatever it likes.
    if not isinstance(value, str) and (contents := contents_of(value)):
        return contents
    try:
        text = str(of_class(type(task))[name].serialize(value))
    except Exception:
        text = repr(value)
    if ADDRESS.search(text):
        text += repr([_state_of(each) for each in flatten(value)])
    return ADDRESS.sub("", text)


def contents_of(value: object, is_thorough: bool = False) -> str | None:
    """Spell out all that a value holds, or return None if it is a handle, as to a connection.

    With `is_thorough` it goes on past a handle, and also into what a function has captured.
    """
    stack: list[Any] = [value]
    parts, seen = [], {}
    while stack:
        each = stack.pop()
        if type(each) in PLAIN or isinstance(each, float | complex):
            parts.append(repr(each))
        elif isinstance(each, bytes | bytearray):
            parts.append(hashlib.sha256(each).hexdigest())
        elif isinstance(each, luigi.Task):
            parts.append(_of_task(each))
        elif isinstance(each, type | FunctionType | BuiltinFunctionType | ModuleType):
            parts.append(getattr(each, "__qualname__", each.__name__))
            if is_thorough and isinstance(each, FunctionType) and id(each) not in seen:
                seen[id(each)], code = each, each.__code__
                cells = [cell.cell_contents for cell in each.__closure__ or ()]
                stack += [code.co_firstlineno, each.__defaults__, each.__kwdefaults__, cells]
        elif type(each) in (tuple, list, dict):
            parts.append(f"[{len(each)}")
            if len(parts) > _MOST_PARTS:  # It holds itself.
                return None
            stack += each.items() if isinstance(each, dict) else each
        elif id(each) not in seen:
            seen[id(each)] = each
            try:
                recipe = each.__reduce_ex__(4)
            except Exception:
                if not is_thorough:
                    return None
                recipe = type(each).__qualname__
            stack += (
                [recipe]
                if isinstance(recipe, str)
                else [list(p) if isinstance(p, Iterator) else p for p in recipe]
            )
    return " ".join(parts)


def _state_of(value: Any) -> str:
    if isinstance(value, luigi.Task):
        return _of_task(value)
    cells = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
    line = getattr(getattr(value, "__code__", None), "co_firstlineno", None)
    return repr((getattr(value, "__dict__", None), cells, line))


def _of_task(task: luigi.Task) -> str:
    """Stand for a task in another's value: by its id, unless that may differ between hosts."""
    params = of_class(type(task))
    names = [name for name in public(task) if params[name].significant]
    given = [task.param_kwargs[name] for name in names]
    if any(isinstance(each, luigi.Task) or ADDRESS.search(str(each)) for each in given):
        return repr([task.get_task_family(), *(stable_text(task, name) for name in names)])
    return str(task.task_id)
