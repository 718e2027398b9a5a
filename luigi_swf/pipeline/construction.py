"""Watch every task being constructed in a host, and give it the run's context."""

import inspect
import warnings
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property
from typing import Any, NamedTuple

import luigi
from luigi.cmdline_parser import CmdlineParser
from luigi.task_register import Register

from luigi_swf import masking
from luigi_swf.pipeline import defaults, imports, parameters
from luigi_swf.protocol.messages import RunContext
from luigi_swf.protocol.payload import Json

_INSTANCES_PER_TASK = 1.5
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


class TooManyTasks(BaseException):
    """Not an Exception, so that it gets past a pipeline's own handlers."""


class _Birth(NamedTuple):
    task: luigi.Task  # keeps id(task) from being reused
    arguments: dict[str, Any]
    attributes: dict[str, Any]


_births: dict[int, _Birth] = {}  # of tasks whose class has its own __init__
_pinned: set[type] = set()
_carried: Json = {}
on_secrets: Callable[[set[str]], None] | None = None
_instance_limit: int | None = None


def install(context: RunContext, private_texts: list[str], wf_run_id: str) -> None:
    """Call once, before the pipeline is imported."""
    imports.script_names[:] = context.script
    for text in private_texts:
        _keep_secret(masking.spellings(text))
    watch(wf_run_id)
    parameters.remember_lists()
    # Luigi's warnings quote parameters, and a host's own output is not masked on its way.
    module: Any = warnings
    plain = warnings.formatwarning
    module.formatwarning = lambda *args, **kwargs: parameters.secrets.mask(plain(*args, **kwargs))


def apply_flags(flags: Json) -> None:
    """Call after the pipeline is imported, as Luigi does. Flags are looked up by name."""
    parser: Any = CmdlineParser.__new__(CmdlineParser)
    parser.known_args = Namespace(**flags)
    CmdlineParser._instance = parser


def watch(wf_run_id: str) -> None:
    luigi.Task.swf_wf_run_id = wf_run_id  # type: ignore[attr-defined]
    luigi.Task.swf_failed_deps = ()  # type: ignore[attr-defined]
    register: Any = Register
    construct = register.__call__

    def watched(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        if cls not in _pinned:
            _pinned.add(cls)
            defaults.pin(cls, _carried)
            _keep_secret(parameters.private_texts(cls))
        if _instance_limit and len(register._Register__instance_cache or ()) > _instance_limit:
            raise TooManyTasks
        # Luigi's errors about arguments quote them all.
        if parameters.private_names(cls):
            note_private(cls, _by_name(cls, args, kwargs))
        task = construct(cls, *args, **kwargs)
        note_private(cls, getattr(task, "param_kwargs", {}))
        if cls.swf_wf_run_id is not wf_run_id and "swf_wf_run_id" not in parameters.of_class(cls):
            with suppress(AttributeError):
                task.swf_wf_run_id = wf_run_id
        if has_own_init(cls) and id(task) not in _births:
            attributes = {name: _snapshot(value) for name, value in vars(task).items()}
            _births[id(task)] = _Birth(task, _by_name(cls, args, kwargs), attributes)
        return task

    register.__call__ = watched


def carry_defaults(carried: Json) -> None:
    if carried.keys() - _carried.keys():
        _carried.update(carried)
        _pinned.clear()


@contextmanager
def limited(tasks: int) -> Iterator[None]:
    """Raise TooManyTasks in the block once far more than this many have been constructed."""
    global _instance_limit
    _instance_limit = int(_INSTANCES_PER_TASK * tasks) + 1000
    try:
        yield
    finally:
        _instance_limit = None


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


def _by_name(cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    positional = (name for name, param in parameters.of_class(cls).items() if param.positional)
    return {**dict(zip(positional, args, strict=False)), **kwargs}


def note_private(cls: Any, given: dict[str, Any]) -> None:
    for name in parameters.private_names(cls):
        if name in given:
            _keep_secret(parameters.private_spellings(parameters.of_class(cls)[name], given[name]))


def _keep_secret(texts: set[str]) -> None:
    if fresh := texts - parameters.secrets.texts:
        parameters.secrets.texts |= fresh
        if on_secrets:
            on_secrets(fresh)
