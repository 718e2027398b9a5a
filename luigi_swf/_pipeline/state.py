"""Hand what planning has left in memory to a new interpreter, which cannot inherit it.

That is the attributes of tasks and, in the pipeline's own modules, the globals, class attributes
and results of cached functions. Ordinary values, tasks, targets and plain objects are copied.
Anything else, such as a connection, the new interpreter makes again by repeating the calls.
"""

import functools
import gc
import importlib
import itertools
import sys
import sysconfig
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import ModuleType
from typing import Any

import luigi
from luigi.task_register import Register

from luigi_swf._pipeline import imports, instances, values
from luigi_swf._protocol.payload import Json, compact

_MOST_PARTS = 200_000  # in one value; a larger one is more likely data that the import loads
_CONTAINERS: dict[str, Any] = {kind.__name__: kind for kind in (list, tuple, set)}
_CACHED = type(functools.cache(int))
_FAILURES = (values.Unencodable, RecursionError)


def of_task(task: luigi.Task) -> Json:
    attributes = {n: v for n, v in vars(task).items() if not instances.is_luigis(task, n)}
    encoded = dict(_encodable(attributes))
    if not encoded:
        return {}
    return {"values": encoded, "is_whole": encoded.keys() >= set(instances.added_attributes(task))}


def give_task(task: luigi.Task, state: Json, is_early: bool) -> None:
    """A flag such as `_loaded` must not come early unless all that was loaded comes with it."""
    if state["is_whole"] or not is_early:
        _assign(vars(task), state["values"], vars(task).__setitem__)


def of_modules() -> Json:
    found: Json = {}
    for name, owner in _owners():
        own = {n: v for n, v in vars(owner).items() if not n.startswith(("__", "_abc_"))}
        caches = {n: _cached_calls(v) for n, v in own.items() if type(v) is _CACHED}
        # A task that stands in a global has attributes of its own, and they come with the task.
        data = {
            n: v for n, v in own.items() if not isinstance(v, type | luigi.Task | luigi.Parameter)
        }
        found[name] = {"values": dict(_encodable(data)), "caches": dict(_encodable(caches))}
    return found


def give_modules(state: Json, is_early: bool) -> None:
    """Early, a module gets only its caches, for the sake of flags as in `give_task`."""
    for name, owner in _owners():
        if name not in state:
            continue
        if not is_early:
            _assign(vars(owner), state[name]["values"], functools.partial(setattr, owner))
            continue
        for attribute, calls in state[name]["caches"].items():
            if type(cached := vars(owner).get(attribute)) is _CACHED and (known := _decode(calls)):
                setattr(owner, attribute, _primed(cached, known))


def _owners() -> Iterator[tuple[str, Any]]:
    for name, module in _own_modules(len(sys.modules)).items():
        yield name, module
        for cls in list(vars(module).values()):
            if isinstance(cls, type) and cls.__module__ == name:
                yield f"{name}:{cls.__qualname__}", cls


@functools.lru_cache(maxsize=1)
def _own_modules(module_count: int) -> dict[str, ModuleType]:
    """Return the modules that are not installed libraries, and those that define tasks."""
    installed = tuple(sysconfig.get_paths()[kind] for kind in ("stdlib", "purelib", "platlib"))
    with_tasks = {cls.__module__ for cls in Register._reg}
    return {
        name: module
        for name, module in list(sys.modules.items())
        if type(module) is ModuleType
        and name.partition(".")[0]
        not in ("luigi", "luigi_swf", "__main__", *sys.stdlib_module_names)
        and (path := vars(module).get("__file__"))
        and (name in with_tasks or not (path.startswith(installed) or "-packages/" in path))
    }


def _assign(current: Any, encoded: Json, set_value: Callable[[str, Any], None]) -> None:
    """Change only what differs, and containers in place, since others may refer to them."""
    own = dict(_encodable({name: current[name] for name in encoded if name in current}))
    for name, data in encoded.items():
        if name in own and compact(own[name]) == compact(data):
            continue
        value, old = _decode(data), current.get(name)
        if type(old) is type(value) and type(value) in (list, dict, set):
            old.clear()
            (old.extend if isinstance(old, list) else old.update)(value)
        elif type(old) is type(value) and isinstance(data, list) and data[0] == "object":
            vars(old).update(vars(value))
        else:
            set_value(name, value)


def _cached_calls(cached: Any) -> dict[Any, Any]:
    """A cache does not show its entries, but the garbage collector sees them."""
    parts = gc.get_referents(cached)
    size = cached.cache_info().currsize
    tables = (p for p in parts if type(p) is dict and p is not vars(cached) and len(p) == size)
    table = next(tables, {})
    if cached.cache_info().maxsize is not None:  # Each key is followed by its result.
        after = {id(key): result for key, result in reversed(list(itertools.pairwise(parts)))}
        table = {key: after[id(key)] for key in table if id(key) in after}
    return {key if type(key) is tuple else (key,): result for key, result in table.items()}


def _primed(cached: Any, known: dict[Any, Any]) -> Any:
    @functools.wraps(cached)
    def primed(*args: Any, **kwargs: Any) -> Any:
        return known[args] if not kwargs and args in known else cached(*args, **kwargs)

    def cache_clear() -> None:
        known.clear()
        cached.cache_clear()

    vars(primed).update(cache_info=cached.cache_info, cache_clear=cache_clear)
    return primed


def _encodable(named: dict[str, Any]) -> Iterator[tuple[str, Any]]:
    for name, value in named.items():
        with suppress(*_FAILURES):
            yield name, _encode(value, iter(range(_MOST_PARTS)))


def _encode(value: Any, budget: Iterator[int]) -> Any:
    kind = type(value)
    if next(budget, None) is None:
        raise values.Unencodable
    if kind in (list, tuple, set):
        return [kind.__name__, *(_encode(each, budget) for each in value)]
    if kind is dict:
        return ["dict", *([_encode(k, budget), _encode(v, budget)] for k, v in value.items())]
    if isinstance(value, luigi.Task) and imports.is_reachable(kind):
        return ["task", imports.name_of(kind), _encode(instances.arguments(value), budget)]
    if _is_plain(kind):
        return ["object", kind.__module__, kind.__qualname__, _encode(vars(value), budget)]
    return ["value", values.encode(value)]


def _decode(data: Any) -> Any:
    tag, *parts = data
    if tag in _CONTAINERS:
        return _CONTAINERS[tag](map(_decode, parts))
    if tag == "dict":
        return {_decode(key): _decode(value) for key, value in parts}
    if tag == "task":
        return imports.task_class(parts[0])(**_decode(parts[1]))
    if tag == "object":
        made = object.__new__(imports.find(importlib.import_module(parts[0]), parts[1]))
        vars(made).update(_decode(parts[2]))
        return made
    return values.decode(parts[0])


def _is_plain(kind: Any) -> bool:
    """Tell whether it is the pipeline's or Luigi's, and all that it holds is in its `__dict__`."""
    is_known = kind.__module__.startswith("luigi.") or kind.__module__ in _own_modules(
        len(sys.modules)
    )
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    is_simple = kind.__new__ is object.__new__ and not has_slots and kind.__dictoffset__ != 0
    return is_known and is_simple and imports.is_reachable(kind)
