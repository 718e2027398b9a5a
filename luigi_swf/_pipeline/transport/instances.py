"""Tell how a task was constructed, and which attributes it has been given since."""

import inspect
import itertools
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

import luigi

from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.transport import parameters

_LUIGIS_OWN = frozenset(
    {
        "param_kwargs",
        "task_id",
        luigi_internals.HASH_ATTRIBUTE,
        "set_tracking_url",
        "set_status_message",
        "set_progress_percentage",
        "decrease_running_resources",
        "scheduler_messages",
        "swf_wf_run_id",
        "swf_failed_deps",
    }
)


class _ConstructorCall(NamedTuple):
    task: luigi.Task  # keeps id(task) from being reused
    arguments: dict[str, Any]
    attributes: dict[str, Any]


_constructor_calls: dict[int, _ConstructorCall] = {}  # of tasks whose class has its own __init__
_given: dict[str, set[str]] = {}  # by task id, in an attempt that may yield


def note_construction(task: luigi.Task, given: dict[str, Any]) -> None:
    if id(task) not in _constructor_calls:
        attributes = {name: _snapshot(value) for name, value in vars(task).items()}
        _constructor_calls[id(task)] = _ConstructorCall(task, given, attributes)


def note_arguments(task: luigi.Task, names: Iterable[str]) -> None:
    _given.setdefault(task.task_id, set()).update(names)


def left_to_defaults(task: luigi.Task) -> list[str]:
    """Name the parameters that no constructor call has been seen to give."""
    given = _given.get(task.task_id)
    return [] if given is None else [name for name in task.param_kwargs if name not in given]


def has_own_init(cls: type[luigi.Task]) -> bool:
    return cls.__init__ is not luigi.Task.__init__


def arguments(task: luigi.Task) -> dict[str, Any]:
    """Return the keyword arguments that construct this task again."""
    cls, given = type(task), dict(task.param_kwargs)
    if not has_own_init(cls):
        return given
    call, params = _constructor_calls.get(id(task)), parameters.of_class(cls)
    accepted = inspect.signature(cls.__init__).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in accepted.values()):
        given = {name: value for name, value in given.items() if name in accepted}
    if call is None:
        return given
    normal = dict(cls.get_param_values(list(params.items()), [], call.arguments))
    # An __init__ that changes its arguments must get the original ones.
    original = {n: call.arguments[n] for n in given if n in call.arguments}
    return original | {n: v for n, v in given.items() if parameters.is_same(normal[n], v)}


def added_attributes(task: luigi.Task) -> list[str]:
    """Name the attributes that were set or changed after the task was constructed."""
    cls, call = type(task), _constructor_calls.get(id(task))
    if call is None and has_own_init(cls):
        known = {n: v for n, v in vars(task).items() if not n.startswith("swf_") and n != "run"}
    else:
        known = call.attributes if call else task.param_kwargs
    return [
        name
        for name, value in vars(task).items()
        if name not in _LUIGIS_OWN
        and not (name in known and _is_unchanged(known[name], value))
        and not _is_cache(cls, name)
    ]


def set_by_script(root: luigi.Task) -> list[str]:
    """Name the attributes of a root that a worker would not get by constructing it.

    Nobody watched the script construct it, so it is compared with new instances. There are two,
    to tell apart what the constructor makes differently each time.
    """
    if not has_own_init(type(root)) and not added_attributes(root):
        return []
    one, other = (type.__call__(type(root), **arguments(root)) for _ in range(2))

    def differing() -> list[str]:
        ours, theirs = vars(one), vars(other)
        return [
            name
            for name, value in vars(root).items()
            if name not in _LUIGIS_OWN
            and (
                name not in ours
                or (
                    parameters.is_same(ours[name], theirs.get(name))
                    and not parameters.is_same(ours[name], value)
                )
            )
        ]

    # The script may have called these, and they may leave attributes of their own.
    for method in ("output", "deps", "complete"):
        for twin in (one, other) if any(not is_option(n) for n in differing()) else ():
            with suppress(Exception):
                getattr(twin, method)()
    caches = [name for name in differing() if name not in vars(one) and _is_cache(type(root), name)]
    for twin, name in itertools.product((one, other), caches):
        with suppress(Exception):
            getattr(twin, name)
    return differing()


def is_option(attribute: str) -> bool:
    """Tell whether a payload may set an attribute. Any other might steer the task's code."""
    return attribute.startswith("swf_") or attribute in ("priority", "resources", "worker_timeout")


@contextmanager
def unchanged(task: luigi.Task, on_undo: Callable[[], None] = lambda: None) -> Iterator[None]:
    """Undo what the block does to a task's attributes, and call `on_undo` if it did anything."""
    before = {name: (value, _snapshot(value)) for name, value in vars(task).items()}
    try:
        yield
    finally:
        now = vars(task)
        if now.keys() != before.keys() or not all(_is_unchanged(before[n][1], now[n]) for n in now):
            on_undo()
        vars(task).clear()
        for name, (value, contents) in before.items():
            vars(task)[name] = value
            if contents is not value:
                value.clear()
                (value.extend if isinstance(value, list) else value.update)(contents)


@cache
def _is_cache(cls: type, name: str) -> bool:
    return isinstance(getattr(cls, name, None), cached_property)


def _snapshot(value: Any) -> Any:
    return value.copy() if type(value) in (list, dict, set) else value


def _is_unchanged(before: Any, now: Any) -> bool:
    return before is now or (type(now) in (list, dict, set) and parameters.is_same(before, now))
