"""Every change that we make to Luigi itself. They apply in hosts and in a dry run."""

import sys
import zlib
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from types import SimpleNamespace
from typing import Any

import luigi
from luigi.cmdline_parser import CmdlineParser
from luigi.task_register import Register

from luigi_swf._pipeline.transport import defaults, instances, parameters, private
from luigi_swf._protocol.payload import Json

_INSTANCES_PER_TASK = 1.5


class TooManyTasks(BaseException):
    """Not an Exception, so that it gets past a pipeline's own handlers."""


_instance_limit: int | None = None
# Also called with each task that is constructed, and the arguments that it was given.
on_construction: list[Callable[[luigi.Task, dict[str, Any]], None]] = []


def watch_construction(wf_run_id: str) -> None:
    """Give each new task the run's id and defaults, and note its private values."""
    luigi.Task.swf_wf_run_id = wf_run_id  # type: ignore[attr-defined]
    luigi.Task.swf_failed_deps = ()  # type: ignore[attr-defined]
    register: Any = Register
    construct = register.__call__
    seen = set()

    def watched(cls: Any, /, *args: Any, **kwargs: Any) -> Any:
        defaults.pin(cls)
        if cls not in seen:
            seen.add(cls)
            private.keep(private.configured(cls))
        if _instance_limit and len(register._Register__instance_cache or ()) > _instance_limit:
            raise TooManyTasks
        # Luigi's errors about arguments quote them all.
        if parameters.private_names(cls):
            private.keep_arguments(cls, _by_name(cls, args, kwargs))
        task = construct(cls, *args, **kwargs)
        private.keep_arguments(cls, getattr(task, "param_kwargs", {}))
        if cls.swf_wf_run_id is not wf_run_id and "swf_wf_run_id" not in parameters.of_class(cls):
            with suppress(AttributeError):
                task.swf_wf_run_id = wf_run_id
        if instances.has_own_init(cls):
            instances.note_construction(task, _by_name(cls, args, kwargs))
        for listener in on_construction:
            listener(task, _by_name(cls, args, kwargs))
        return task

    register.__call__ = watched


def _by_name(cls: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    positional = (name for name, param in parameters.of_class(cls).items() if param.positional)
    return {**dict(zip(positional, args, strict=False)), **kwargs}


@contextmanager
def limited(tasks: int) -> Iterator[None]:
    """Raise TooManyTasks in the block once far more than this many have been constructed."""
    global _instance_limit
    _instance_limit = int(_INSTANCES_PER_TASK * tasks) + 1000
    try:
        yield
    finally:
        _instance_limit = None


def apply_flags(flags: Json) -> None:
    """Make Luigi see the launch's flags. Call after the pipeline is imported, as Luigi does."""
    parser: Any = CmdlineParser.__new__(CmdlineParser)
    parser.known_args = Namespace(**flags)
    CmdlineParser._instance = parser


def name_the_run(run_id: str) -> None:
    """`RunAnywayTarget` tells runs apart by a process id, but one run has many hosts.

    Call after the pipeline's code may have imported it.
    """
    if simulate := sys.modules.get("luigi.contrib.simulate"):
        simulate.RunAnywayTarget.unique = SimpleNamespace(
            value=zlib.crc32(run_id.encode()) >> 1 or 1
        )


def cache_parameter_lists() -> None:
    """Cache `Task.get_params()`, which scans the whole class three times for each new task.

    Planning a fan-out of 10,000 takes 47% less time for it.
    """
    task: Any = luigi.Task
    register = type(task)
    scan = cache(task.get_params.__func__)

    def remembered(cls: Any) -> list[Any]:
        return list(scan(cls))

    def forgetting(change: Any) -> Any:
        def changed(cls: type, name: str, *value: object) -> None:
            # A class can gain parameters later, as by @inherits.
            if any(isinstance(each, luigi.Parameter) for each in (getattr(cls, name, 0), *value)):
                for cached in (scan, parameters.of_class, parameters.private_names):
                    cached.cache_clear()
            change(cls, name, *value)

        return changed

    task.get_params = classmethod(remembered)
    register.__setattr__ = forgetting(type.__setattr__)
    register.__delattr__ = forgetting(type.__delattr__)
