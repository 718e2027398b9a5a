"""Tell how a task was constructed, and which attributes it has been given since."""

import inspect
from functools import cache, cached_property
from typing import Any, NamedTuple

import luigi

from luigi_swf._pipeline import parameters

_LUIGIS_OWN = frozenset(
    {
        "param_kwargs",
        "task_id",
        "_Task__hash",
        "set_tracking_url",
        "set_status_message",
        "set_progress_percentage",
        "swf_wf_run_id",
        "swf_failed_deps",
    }
)


class _Birth(NamedTuple):
    task: luigi.Task  # keeps id(task) from being reused
    arguments: dict[str, Any]
    attributes: dict[str, Any]


_births: dict[int, _Birth] = {}  # of tasks whose class has its own __init__


def note_construction(task: luigi.Task, given: dict[str, Any]) -> None:
    if has_own_init(type(task)) and id(task) not in _births:
        attributes = {name: _snapshot(value) for name, value in vars(task).items()}
        _births[id(task)] = _Birth(task, given, attributes)


def has_own_init(cls: type[luigi.Task]) -> bool:
    return cls.__init__ is not luigi.Task.__init__


def arguments(task: luigi.Task) -> dict[str, Any]:
    """Return the keyword arguments that construct this task again."""
    cls, given = type(task), dict(task.param_kwargs)
    if not has_own_init(cls):
        return given
    birth, params = _births.get(id(task)), parameters.of_class(cls)
    accepted = inspect.signature(cls.__init__).parameters
    if not any(each.kind is each.VAR_KEYWORD for each in accepted.values()):
        given = {name: value for name, value in given.items() if name in accepted}
    if birth is None:
        return given
    normal = dict(cls.get_param_values(list(params.items()), [], birth.arguments))
    # An __init__ that changes its arguments must get the original ones.
    changed = {n for n in given if not parameters.is_same(normal[n], given[n])}
    return {n: birth.arguments.get(n, v) for n, v in given.items() if n in birth.arguments} | {
        n: v for n, v in given.items() if n not in changed
    }


def added_attributes(task: luigi.Task) -> list[str]:
    """Name the attributes that were set or changed after the task was constructed."""
    cls, birth = type(task), _births.get(id(task))
    if birth is None and has_own_init(cls):
        known = {n: v for n, v in vars(task).items() if not n.startswith("swf_") and n != "run"}
    else:
        known = birth.attributes if birth else task.param_kwargs
    return [
        name
        for name, value in vars(task).items()
        if name not in _LUIGIS_OWN
        and not (name in known and _is_unchanged(known[name], value))
        and not _is_cache(cls, name)
    ]


@cache
def _is_cache(cls: type, name: str) -> bool:
    return isinstance(getattr(cls, name, None), cached_property)


def _snapshot(value: Any) -> Any:
    return value.copy() if type(value) in (list, dict, set) else value


def _is_unchanged(before: Any, now: Any) -> bool:
    return before is now or (type(now) in (list, dict, set) and parameters.is_same(before, now))
