"""Describe what a launching script can set, so that two interpreters can be compared.

Nothing is copied, and no attribute is looked up on an object, since that may be a lazy proxy.
"""

import hashlib
import sys
import sysconfig
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import luigi
from luigi.task_register import Register

from luigi_swf import config
from luigi_swf._pipeline import instances, values

# Starts the description of a value that holds more than could be seen.
VAGUE = "?"
_COLLECTIONS: tuple[Any, ...] = (list, tuple, set, frozenset)
# Their objects change only when someone sets something. Other libraries' change with mere use.
_HOLDERS = ("argparse", "configparser", "types")
_NOT_SETTINGS = ("__", "_abc_", "_unconsumed_params")  # Python and Luigi keep these up
_DEPTH = 50


def take(modules: Mapping[str, ModuleType]) -> dict[str, str]:
    """Describe Luigi's config, these modules' globals and classes, and the tasks' attributes.

    A key is `module:name`, or a phrase after a bare colon.
    """
    named = [*_settings(), *of_tasks(made_tasks())]
    for name, module in modules.items():
        named += _attributes(f"{name}:", module)
    holders = {*own_modules(), *_HOLDERS}
    return {key: _Description(holders).digest(value) for key, value in named}


def of_tasks(tasks: Iterable[luigi.Task]) -> Iterator[tuple[str, object]]:
    for task in tasks:
        for name in instances.added_attributes(task):
            yield f":the attribute {name!r} of {task.task_id}", vars(task)[name]


def made_tasks() -> list[luigi.Task]:
    register: Any = Register
    made = (register._Register__instance_cache or {}).values()
    return [task for task in made if not isinstance(task, luigi.Config) and task.initialized()]


def own_modules() -> list[str]:
    """Name the imported modules that define tasks, or that are no installed library."""
    installed = tuple(sysconfig.get_paths()[kind] for kind in ("stdlib", "purelib", "platlib"))
    with_tasks = {cls.__module__ for cls in Register._reg}
    return [
        name
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and name.partition(".")[0] not in ("luigi", "luigi_swf", "abc", "__mp_main__")
        and (path := vars(module).get("__file__"))
        and (name in with_tasks or not (path.startswith(installed) or "-packages/" in path))
    ]


class _Description:
    def __init__(self, holders: set[str]) -> None:
        self._holders, self._is_vague = holders, False
        self._seen: set[int] = set()

    def digest(self, value: object) -> str:
        text = self._of(value, _DEPTH).encode(errors="surrogatepass")
        return VAGUE * self._is_vague + hashlib.sha256(text).hexdigest()[:16]

    def _of(self, value: Any, depth: int) -> str:
        kind = type(value)
        if kind in values.PLAIN:
            return repr(value)
        if kind is FunctionType:
            return f"{value.__qualname__} {value.__code__.co_firstlineno}"
        if issubclass(kind, type | BuiltinFunctionType | ModuleType):
            return str(value.__name__)
        parts = self._parts(value, kind) if depth else None
        if parts is None:
            self._is_vague = True
            return kind.__qualname__
        texts = parts if type(parts) is str else [self._of(each, depth - 1) for each in parts]
        return f"{kind.__qualname__}{sorted(texts) if issubclass(kind, set | frozenset) else texts}"

    def _parts(self, value: Any, kind: type) -> Iterable[object] | None:
        """Return what a value holds, or its text, or None if that cannot be seen."""
        if kind in (MethodType, staticmethod, classmethod):
            return [value.__func__]
        if issubclass(kind, luigi.Task | luigi.Parameter):
            return [vars(value).get("param_kwargs")]  # A default travels by itself.
        is_own = kind.__module__ in self._holders
        if is_own or issubclass(kind, dict | list):
            if id(value) in self._seen:
                return ()
            self._seen.add(id(value))
        if issubclass(kind, dict):
            return [part for item in dict.items(value) for part in item]
        if base := next((each for each in _COLLECTIONS if issubclass(kind, each)), None):
            return list(base.__iter__(value))
        with suppress(AttributeError, values.Unencodable):
            if is_own:
                return [object.__getattribute__(value, "__dict__")]
            return repr(values.encode(value))
        return None


def _attributes(prefix: str, owner: Any) -> Iterator[tuple[str, object]]:
    home = owner.__name__ if type(owner) is ModuleType else owner.__module__
    for name, value in list(vars(owner).items()):
        kind = type(value)
        if name.startswith(_NOT_SETTINGS) or issubclass(kind, ModuleType):
            continue
        yield prefix + name, value
        place = (prefix + name).partition(":")[2]
        if issubclass(kind, type) and (value.__module__, value.__qualname__) == (home, place):
            yield from _attributes(f"{prefix}{name}.", value)


def _settings() -> Iterator[tuple[str, object]]:
    parser = luigi.configuration.get_config()
    tables = getattr(parser, "data", None) or getattr(parser, "_sections", {})
    for name, table in tables.items():
        if name != config.SECTION:  # Our own settings are the launcher's business.
            yield from ((f":the setting [{name}] {key}", str(v)) for key, v in table.items())
