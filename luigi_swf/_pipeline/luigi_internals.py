"""All that we use of Luigi's private names, and every patch that we make to Luigi.

No other file may do either. `tests/pipeline/test_luigi_internals.py` tries each of them, and so
says which one a new Luigi has changed. `pyproject.toml` allows only the releases that it passed on.
"""

import copy
import logging
import sys
import zlib
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import luigi
import luigi.worker
from luigi.cmdline_parser import CmdlineParser
from luigi.parameter import _no_value
from luigi.setup_logging import InterfaceLogging
from luigi.task_register import Register
from luigi.tools.range import RangeBase

_register: Any = Register
_parser: Any = CmdlineParser

# Task classes and instances

HASH_ATTRIBUTE = "_Task__hash"  # of every task
WARNED_ATTRIBUTE = "_unconsumed_params"  # Luigi adds it to a class, and keeps it up


def task_classes() -> list[Any]:
    """Return Luigi's own list of every task class. It grows as classes are defined."""
    return Register._reg


def made_tasks() -> Collection[Any]:
    """Return a live view of the tasks that have been constructed."""
    return (_register._Register__instance_cache or {}).values()


def is_found_by_name(cls: Any) -> bool:
    return bool(cls._visible_in_registry)


class UnlistedWrapper(luigi.WrapperTask):
    """A wrapper that Luigi does not find by name, so no pipeline's task clashes with it."""

    _visible_in_registry = False


def declared_class(task: luigi.Task) -> type[luigi.Task]:
    """Return a task's class, or the original if `externalize` has made a copy of that."""
    cls = type(task)
    while vars(cls).get("_visible_in_registry") is False and "__wrapped__" in vars(cls):
        cls = vars(cls)["__wrapped__"]
    return cls


def event_handlers(task: Any = luigi.Task) -> Mapping[type, Mapping[str, Collection[Any]]]:
    """Return the handlers of all task classes, by class and then by event."""
    handlers: Mapping[type, Mapping[str, Collection[Any]]] = task._event_callbacks
    return handlers


def with_whole_window(task: luigi.Task) -> luigi.Task:
    """Copy a Range task so that it requires its whole window, and asks no storage."""
    whole: Any = copy.copy(task)
    vars(whole).pop("_cached_requires", None)
    whole._missing_datetimes, whole._emit_metrics = list, lambda *_: None
    whole.task_limit = sys.maxsize
    return whole  # type: ignore[no-any-return]


# Parameters


def has_default(param: Any) -> bool:
    return param._default is not _no_value


def default_of(param: Any) -> Any:
    return param._default


def set_default(param: Any, value: object) -> None:
    param._default = value


def falls_to_default(param: Any, family: str, name: str) -> bool:
    """Tell whether neither a flag nor the config gives a parameter a value."""
    return param._get_value(family, name) is param._default


def is_in_config(param: Any, section: str, name: str) -> bool:
    """Tell whether the config sets a parameter, in its own section or at its `config_path`."""
    places = [(section, name)]
    if param._config_path:
        places.append((param._config_path["section"], param._config_path["name"]))
    return any(param._get_value_from_config(*place) is not _no_value for place in places)


def batched_value(param: Any, values: list[Any]) -> Any:
    """Combine the values of a batch's tasks with the parameter's `batch_method`."""
    return param._parse_list([param.serialize(each) for each in values])


# The command line and the config


def new_parser() -> ArgumentParser:
    """Return a parser for the flags of every task class that is defined so far."""
    parser: ArgumentParser = _parser._build_parser()
    return parser


def root_class(parser: Any) -> Any:
    """Return the class that a `CmdlineParser`'s command line names."""
    return parser._get_task_cls()


def apply_flags(flags: Mapping[str, Any]) -> None:
    """Make Luigi see the launch's flags. Call after the pipeline is imported, as Luigi does."""
    parser = _parser.__new__(_parser)
    parser.known_args = Namespace(**flags)
    _parser._instance = parser


def config_tables() -> Mapping[str, Mapping[str, Any]]:
    """Return the config's sections as they were written, with nothing filled in."""
    parser = luigi.configuration.get_config()
    return getattr(parser, "data", None) or getattr(parser, "_sections", {})


def ignore_logging_section() -> None:
    """Keep Luigi from taking `[logging]` for a dictConfig."""
    setup: Any = InterfaceLogging
    setup._section = lambda _: False


# Patches


def intercept_construction(construct: Callable[..., Any]) -> Callable[..., Any]:
    """Have `construct(cls, ...)` called for every `SomeTask(...)`, and return Luigi's own."""
    original: Callable[..., Any] = _register.__call__
    _register.__call__ = construct
    return original


def cache_parameter_lists(on_change: Callable[[], None]) -> None:
    """Cache `Task.get_params()`, and call `on_change` when a class gains or loses a parameter.

    It scans the whole class three times for each new task. Planning a fan-out of 10,000 takes 47%
    less time with the cache.
    """
    task: Any = luigi.Task
    scan = cache(task.get_params.__func__)

    def remembered(cls: Any) -> list[Any]:
        return list(scan(cls))

    def forgetting(change: Any) -> Any:
        def changed(cls: type, name: str, *value: object) -> None:
            # A class can gain parameters later, as by @inherits.
            if any(isinstance(each, luigi.Parameter) for each in (getattr(cls, name, 0), *value)):
                scan.cache_clear()
                on_change()
            change(cls, name, *value)

        return changed

    task.get_params = classmethod(remembered)
    _register.__setattr__ = forgetting(type.__setattr__)
    _register.__delattr__ = forgetting(type.__delattr__)


def set_on_every_task(**attributes: object) -> None:
    for name, value in attributes.items():
        setattr(luigi.Task, name, value)


@contextmanager
def values_not_given() -> Iterator[list[tuple[str, str, Any]]]:
    """Collect the family, name and Parameter of each value that a constructor is not given.

    A task's value cannot tell us, since one that was passed may equal today's default.
    """
    parameter: Any = luigi.Parameter
    asked, original = [], parameter.task_value

    def task_value(param: Any, family: str, name: str) -> Any:
        asked.append((family, name, param))
        return original(param, family, name)

    parameter.task_value = task_value
    try:
        yield asked
    finally:
        parameter.task_value = original


def on_range_checked(listen: Callable[[Any, list[Any], Any], None]) -> None:
    """Call `listen` with each Range task, all that it finds missing, and its window's start."""
    base: Any = RangeBase
    emit = base._emit_metrics

    def told(task: Any, missing: list[Any], start: Any, stop: Any) -> None:
        listen(task, missing, start)
        emit(task, missing, start, stop)

    base._emit_metrics = told


def name_the_run(run_id: str) -> None:
    """Have `RunAnywayTarget` tell runs apart by this id, and not by that of a process.

    One run has many hosts. Call after the pipeline's code may have imported it.
    """
    if simulate := sys.modules.get("luigi.contrib.simulate"):
        simulate.RunAnywayTarget.unique = SimpleNamespace(
            value=zlib.crc32(run_id.encode()) >> 1 or 1
        )


def let_overwrite(storage: Any, paths: Collection[str], clear: Callable[[Any, str], None]) -> None:
    """Let `temporary_path()` replace these paths of a FileSystem class, as `open("w")` does.

    They take the place of those that an earlier attempt in this process has named.
    """
    refusing = getattr(storage.rename_dont_move, "refusing", storage.rename_dont_move)

    def rename(fs: Any, source: str, destination: str) -> None:
        if destination in paths:
            clear(fs, destination)
            fs.move(source, destination)
        else:
            refusing(fs, source, destination)

    vars(rename)["refusing"] = refusing
    storage.rename_dont_move = rename


def unused_s3_options(client: Any) -> dict[str, Any] | None:
    """Return the options of Luigi's own `S3Client`, if it has yet to make its boto3 client."""
    cls = getattr(sys.modules.get("luigi.contrib.s3"), "S3Client", None)
    return client._options if type(client) is cls and client._s3 is None else None


def s3_head(client: Any, path: str) -> dict[str, Any]:
    """Make the call with which `S3Client.exists()` begins. Return all of its answer, or {}."""
    return {} if path.endswith("/") else _head(client, *client._path_to_bucket_and_key(path))


def quicken_s3(client: Any) -> None:
    """Have one `S3Client` give the same answers with less work, unless its class is patched."""

    def has_object(bucket: str, key: str) -> bool:
        luigis = type(client)._exists
        is_unpatched = getattr(luigis, "__globals__", {}).get("__name__") == "luigi.contrib.s3"
        return bool(_head(client, bucket, key) if is_unpatched else luigis(client, bucket, key))

    vars(client).setdefault("_exists", has_object)
    vars(client).setdefault("isdir", partial(s3_isdir, client))


def _head(client: Any, bucket: str, key: str) -> dict[str, Any]:
    # Luigi goes through `s3.Object()`, for which boto3 builds a class each time.
    s3 = client.s3.meta.client
    try:
        return dict(s3.head_object(Bucket=bucket, Key=key))
    except s3.exceptions.ClientError as error:
        if error.response["Error"]["Code"] in ("NoSuchKey", "404"):
            return {}
        raise


def s3_isdir(client: Any, path: str) -> bool:
    """Answer as `S3Client.isdir()` does, mostly with one call in place of three.

    It looks for two markers and then lists the folder. All those keys begin with the path's.
    """
    bucket, key = client._path_to_bucket_and_key(path)
    isdir, s3 = type(client).isdir, client.s3.meta.client
    is_unpatched = isdir is type(client).is_dir  # Luigi's old name for it
    if is_unpatched and not client._is_root(key):
        with suppress(s3.exceptions.ClientError):  # A policy may allow only Luigi's prefix.
            page = s3.list_objects(Bucket=bucket, Prefix=key, MaxKeys=1)
            found = [each["Key"] for each in page.get("Contents", [])]
            if not (found or page.get("IsTruncated")):
                return False
            if found and found[0].startswith(client._add_path_delimiter(key)):
                return True
    return bool(isdir(client, path))


# Running a task

# The worker tells of each start and end. TaskProcess's own lines would give every attempt a log.
_LUIGIS, _SILENT = luigi.worker.logger, logging.Logger("silent")
_SILENT.disabled = True


class _Checked(luigi.worker.TaskProcess):
    """Calls `may_run` first. Its place among the bases puts that inside the context."""

    may_run: Callable[[], bool]

    def run(self) -> None:
        try:
            may_run = self.may_run()
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._handle_run_exception(error)
            return
        if may_run:
            super().run()


class HookedProcess(luigi.worker.ContextManagedTaskProcess, _Checked):
    """Luigi's `TaskProcess`, with three of its steps left to us."""

    def run_with(self, may_run: Callable[[], bool], run_task: Callable[[], bool]) -> None:
        """Run it in this process. `may_run` takes the place of the check of dependencies.

        `run_task` calls the task's `run()`, and returns True if that has stopped at a `yield`.
        """
        self.may_run, self._run_task = may_run, run_task
        luigi.worker.logger = _SILENT
        self.run()

    def handle_error(self, error: BaseException) -> Any:
        """Fire the FAILURE event, and return what `on_failure()` does."""
        return super()._handle_run_exception(error)

    def _handle_run_exception(self, error: BaseException) -> Any:
        return self.handle_error(error)

    def _run_get_new_deps(self) -> bool:
        luigi.worker.logger = _LUIGIS  # for a nested luigi.build()
        try:
            return self._run_task()
        finally:
            luigi.worker.logger = _SILENT
