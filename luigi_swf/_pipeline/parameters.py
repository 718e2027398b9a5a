"""Facts about a task's parameters."""

import hashlib
import json
import re
from collections.abc import Iterable, Iterator
from functools import cache
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import luigi
from luigi.parameter import ParameterVisibility
from luigi.task import flatten, task_id_str
from luigi.task_register import Register

from luigi_swf._pipeline.values import PLAIN

_MOST_PARTS = 20_000_000
_ADDRESS = re.compile(r" at 0x[0-9a-f]+")


@cache
def of_class(cls: type[luigi.Task]) -> dict[str, Any]:
    return dict(cls.get_params())


@cache
def private_names(cls: type[luigi.Task]) -> tuple[str, ...]:
    params = of_class(cls).items()
    return tuple(name for name, param in params if param.visibility == ParameterVisibility.PRIVATE)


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


def identity(task: luigi.Task) -> str:
    """Return the task's id, or a stand-in where the id would hold an address or a private value.

    Luigi builds the id from `str(value)`. For a plain object that differs in every process, and
    for a task it shows the private parameters.
    """
    task_id: str = task.task_id
    objects = [value for value in task.param_kwargs.values() if type(value) not in PLAIN]
    shown = [str(value) for value in objects]
    telling = [each for each in _tasks_among(objects) if private_names(type(each))]
    if not telling and not any(map(_ADDRESS.search, shown)):
        return task_id
    given = task.to_str_params(only_significant=True, only_public=True)
    texts = {name: str(text) for name, text in given.items()}
    for each in telling:
        texts = {name: text.replace(repr(each), each.task_id) for name, text in texts.items()}
    if not any(map(_ADDRESS.search, texts.values())):
        return str(task_id_str(task.get_task_family(), texts)) if telling else task_id
    try:
        outputs = [getattr(target, "path", None) for target in flatten(task.output())]
    except Exception:
        outputs = []
    states = [_state_of(value) for value in flatten(objects)]
    stable = {name: _ADDRESS.sub("", text) for name, text in texts.items()}
    # The last three keys sort after every name, so that the id shows only their hash.
    padding = {"~1": "", "~2": "", "~3": ""}
    stable |= {**padding, "~4": _ADDRESS.sub("", json.dumps([states, outputs], default=str))}
    return str(task_id_str(task.get_task_family(), stable))


def stable_text(task: luigi.Task, name: str) -> str:
    """Spell a parameter's value out, without what differs between processes."""
    value = task.param_kwargs[name]
    if isinstance(value, luigi.Task):
        return identity(value)
    # str() leaves out the middle of a long array, and a __repr__ whatever it likes.
    if not isinstance(value, str) and (contents := _contents(value)):
        return contents
    try:
        text = str(of_class(type(task))[name].serialize(value))
    except Exception:
        text = repr(value)
    if _ADDRESS.search(text):
        text += repr([_state_of(each) for each in flatten(value)])
    return _ADDRESS.sub("", text)


def _contents(value: object) -> str | None:
    """Spell out all that a value holds, or return None if it is a handle, as to a connection."""
    stack: list[Any] = [value]
    parts, seen = [], {}
    while stack:
        each = stack.pop()
        if type(each) in PLAIN or isinstance(each, float | complex):
            parts.append(repr(each))
        elif isinstance(each, bytes | bytearray):
            parts.append(hashlib.sha256(each).hexdigest())
        elif isinstance(each, luigi.Task):
            parts.append(identity(each))
        elif isinstance(each, type | FunctionType | BuiltinFunctionType | ModuleType):
            parts.append(getattr(each, "__qualname__", each.__name__))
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
                return None
            stack += (
                [recipe]
                if isinstance(recipe, str)
                else [list(p) if isinstance(p, Iterator) else p for p in recipe]
            )
    return " ".join(parts)


def _tasks_among(objects: Iterable[Any]) -> Iterator[luigi.Task]:
    for value in objects:
        if type(value) in (tuple, list):
            yield from _tasks_among(value)
        elif isinstance(type(value), Register):
            yield value


def _state_of(value: Any) -> str:
    if isinstance(value, luigi.Task):
        return identity(value)
    cells = [cell.cell_contents for cell in getattr(value, "__closure__", None) or ()]
    line = getattr(getattr(value, "__code__", None), "co_firstlineno", None)
    return repr((getattr(value, "__dict__", None), cells, line))
