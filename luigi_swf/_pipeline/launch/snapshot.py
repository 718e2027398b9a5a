"""Describe what a launching script can set, so that two interpreters can be compared.

Nothing is copied, and no attribute is looked up on an object, since that may be a lazy proxy.
"""

import calendar
import csv
import decimal
import hashlib
import locale
import logging
import re
import socket
import sys
from argparse import Namespace
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from configparser import ConfigParser
from contextlib import suppress
from enum import Enum
from functools import cached_property
from types import (
    BuiltinFunctionType,
    CellType,
    FunctionType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

import luigi

from luigi_swf import config
from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.code.module_files import is_installed
from luigi_swf._pipeline.storage import s3_clients
from luigi_swf._pipeline.transport import imports, instances, values

# These may start a description: the value holds more than could be seen, or it may be a time.
VAGUE, TIMELY = "?", "@"
SESSION = ":boto3's default session"
_COLLECTIONS: tuple[Any, ...] = (list, tuple, set, frozenset, deque)
# These change only when someone sets something. Other objects of libraries change with mere use.
_HOLDERS = (Namespace, SimpleNamespace, ConfigParser)
# Python and Luigi keep these up.
_NOT_SETTINGS = ("__", "_abc_", luigi_internals.WARNED_ATTRIBUTE)
_DEPTH = 50
_FIELDS, _FIELD_DEPTH = 200, 3


def take(modules: Mapping[str, ModuleType]) -> dict[str, str]:
    """Describe the settings, these modules' globals and classes, and the tasks' attributes.

    A key is `module:name`, or a phrase after a bare colon. The fields of a small dict or object
    have keys of their own, `module:name/field`, since one of them may hold the time.
    """
    own = set(own_modules())
    found = {key: _Description(own).digest(v) for key, v in [*_settings(), *of_tasks(made_tasks())]}
    stack = [each for name, module in modules.items() for each in _attributes(f"{name}:", module)]
    while stack:
        key, value = stack.pop()
        fields = _fields(value, own) if key.count("/") < _FIELD_DEPTH else None
        if fields and len(fields) <= _FIELDS and all(type(name) is str for name in fields):
            stack += ((f"{key}/{name}", each) for name, each in fields.items())
            value = type(value)
        found[key] = _Description(own).digest(value)
    return found


def of_tasks(tasks: Iterable[luigi.Task]) -> Iterator[tuple[str, object]]:
    for task in tasks:
        for name in instances.added_attributes(task):
            yield f":the attribute {name!r} of {task.task_id}", vars(task)[name]


def made_tasks() -> list[luigi.Task]:
    made = luigi_internals.made_tasks()
    return [task for task in made if not isinstance(task, luigi.Config) and task.initialized()]


def own_modules() -> list[str]:
    """Name the imported modules that define tasks, or that are no installed library."""
    with_tasks = {cls.__module__ for cls in luigi_internals.task_classes()}
    return [
        name
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and name.partition(".")[0] not in ("luigi", "luigi_swf", "abc", "__mp_main__")
        and (path := vars(module).get("__file__"))
        and (name in with_tasks or not is_installed(path))
    ]


def modules_of(libraries: Collection[str]) -> dict[str, ModuleType]:
    imported = (
        (name, each) for name, each in list(sys.modules.items()) if type(each) is ModuleType
    )
    return {name: each for name, each in imported if name.partition(".")[0] in libraries}


class _Description:
    def __init__(self, own: set[str]) -> None:
        self._own, self._is_vague, self._is_timely = own, False, False
        self._seen: dict[int, object] = {}

    def digest(self, value: object) -> str:
        text = self._of(value, _DEPTH).encode(errors="surrogatepass")
        marks = VAGUE * self._is_vague + TIMELY * self._is_timely
        return marks + hashlib.sha256(text).hexdigest()[:16]

    def _of(self, value: Any, depth: int) -> str:
        kind = type(value)
        if issubclass(kind, ModuleType):
            return _home(value.__name__)
        if issubclass(kind, type | BuiltinFunctionType):
            return f"{_home(value.__module__)}.{value.__qualname__}"
        parts = self._parts(value, kind) if depth else None
        if parts is None:
            self._is_vague = True
            return kind.__qualname__
        if isinstance(parts, str):
            self._is_timely |= bool(re.search(r"\d\d", parts))
            return parts
        texts = [self._of(each, depth - 1) for each in parts]
        return f"{kind.__qualname__}{sorted(texts) if issubclass(kind, set | frozenset) else texts}"

    def _parts(self, value: Any, kind: type) -> list[object] | str | None:
        """Return what a value holds, or its text, or None if that cannot be seen."""
        if kind in values.PLAIN or kind is float:
            return repr(value)
        if issubclass(kind, luigi.Parameter | logging.Logger):
            return ""  # A default travels by itself, and logging is each process's own.
        if kind not in (tuple, frozenset):
            if id(value) in self._seen:
                return []
            self._seen[id(value)] = value
        if kind is FunctionType:
            code, is_own = value.__code__, value.__module__ in self._own
            captured = [value.__defaults__, *map(_content, value.__closure__ or ())] * is_own
            return [_home(value.__module__), value.__qualname__, code.co_firstlineno, *captured]
        if kind in (MethodType, staticmethod, classmethod):
            return [value.__func__, getattr(value, "__self__", None)]
        if issubclass(kind, luigi.Task):
            return [vars(value).get("param_kwargs")]
        if base := next((each for each in _COLLECTIONS if issubclass(kind, each)), None):
            return list(base.__iter__(value))
        if (fields := _fields(value, self._own)) is not None:
            return [part for item in fields.items() for part in item]
        return values.as_text(value)


def _fields(value: Any, own: set[str]) -> dict[Any, object] | None:
    """Return a dict's items, or the attributes of one of the pipeline's objects."""
    kind = type(value)
    if issubclass(kind, dict):
        return dict(dict.items(value))
    is_plain = not issubclass(kind, (type, Enum, luigi.Task, luigi.Parameter, *_COLLECTIONS))
    if not (kind in _HOLDERS or (is_plain and kind.__module__ in own)):
        return None
    declared = {name: each for base in kind.__mro__[::-1] for name, each in vars(base).items()}
    fields = {}
    with suppress(AttributeError):
        fields.update(object.__getattribute__(value, "__dict__"))
    for name, each in declared.items():
        if type(each) is MemberDescriptorType and name != "__dict__":
            with suppress(AttributeError):
                fields[name] = each.__get__(value)
    return {n: v for n, v in fields.items() if type(declared.get(n)) is not cached_property}


def _content(cell: CellType) -> object:
    with suppress(ValueError):  # It is empty.
        return cell.cell_contents
    return None


def _home(module: str | None) -> str:
    """Return a module's name, and the same one for a script whether it is run or imported."""
    return imports.SCRIPT if module in imports.script_names else str(module)


def _attributes(prefix: str, owner: Any) -> Iterator[tuple[str, object]]:
    home = owner.__name__ if type(owner) is ModuleType else owner.__module__
    for name, value in list(vars(owner).items()):
        kind = type(value)
        is_submodule = issubclass(kind, ModuleType) and f"{home}.{name}" in sys.modules
        if name.startswith(_NOT_SETTINGS) or is_submodule:
            continue
        yield prefix + name, value
        place = (prefix + name).partition(":")[2]
        is_class = issubclass(kind, type) and not issubclass(value, Enum)
        if is_class and (value.__module__, value.__qualname__) == (home, place):
            yield from _attributes(f"{prefix}{name}.", value)


def _settings() -> Iterator[tuple[str, object]]:
    if chosen := s3_clients.chosen_for_the_session():
        yield SESSION, chosen
    yield from _standard_settings()
    for task in luigi_internals.made_tasks():
        is_config = isinstance(task, luigi.Config) and task.initialized()
        for name in instances.added_attributes(task) if is_config else ():
            if hasattr(type(task), name):  # Its own methods may have left the others.
                yield f":{task.task_family}().{name}", vars(task)[name]
    for name, table in luigi_internals.config_tables().items():
        if name != config.SECTION:  # Our own settings are the launcher's business.
            yield from ((f":the setting [{name}] {key}", str(v)) for key, v in table.items())


def _standard_settings() -> Iterator[tuple[str, object]]:
    context = decimal.getcontext().copy()
    context.clear_flags()
    yield ":the decimal context", repr(context)
    yield ":csv.field_size_limit", csv.field_size_limit()
    for name in csv.list_dialects():
        dialect = csv.get_dialect(name)
        yield (
            f":the csv dialect {name!r}",
            [getattr(dialect, n) for n in dir(dialect) if n[0] != "_"],
        )
    # Python itself takes LC_CTYPE from the environment.
    kinds = (locale.LC_COLLATE, locale.LC_MONETARY, locale.LC_NUMERIC, locale.LC_TIME)
    yield ":the locale", [*map(locale.setlocale, kinds)]
    yield ":calendar.firstweekday", calendar.firstweekday()
    yield ":the sockets' default timeout", socket.getdefaulttimeout()
