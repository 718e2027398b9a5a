"""Run a task again over its old output, and tell whether that is safe."""

import os
import stat
from contextlib import suppress
from typing import Any

import luigi
from luigi.target import FileSystemTarget
from luigi.task import flatten

from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.settings import options
from luigi_swf._pipeline.storage import outputs, s3_clients
from luigi_swf._pipeline.transport.references import is_external

_FLAG = "_SUCCESS"
_HEADER_BYTES = 512  # A compressed file has a size even if it is empty.


def could_load_twice(task: luigi.Task) -> bool:
    """Tell whether running a complete task again could add to its output, and not replace it."""
    does_nothing = options.has_no_run(task) or is_external(task) or options.is_wrapper(task)
    if does_nothing or hasattr(task, "swf_clear"):
        return False
    targets = flatten(task.output())
    return not (targets and all(map(_holds_the_data, targets)))


def _holds_the_data(target: Any) -> bool:
    """Tell whether a target is a file with content.

    An empty file or a flag stands for work that was done elsewhere.
    """
    if not isinstance(target, FileSystemTarget) or is_folder(target):
        return False
    if os.path.basename(target.path) == _FLAG:
        return False
    try:
        if isinstance(target, luigi.LocalTarget) and os.path.getsize(target.path) > _HEADER_BYTES:
            return True
        with target.open("r") as file:
            return bool(file.read(1))
    except Exception as error:
        return isinstance(error, UnicodeDecodeError)


def are_a_record(targets: list[Any]) -> bool:
    """Tell whether a finished task's outputs can stand in for a heartbeat. See `survey.py`.

    A task with files may then run again. That could add to a folder, or repeat what a flag is for.
    """
    if outputs.kind(targets) is not outputs.Kind.FILES:
        return outputs.kind(targets) is outputs.Kind.MARKERS
    return all(os.path.basename(each.path) != _FLAG and _file_size(each) for each in targets)


def _file_size(target: Any) -> int:
    """Return 0 unless one call shows a file with content."""
    with suppress(Exception):
        if isinstance(target, luigi.LocalTarget):
            found = os.stat(target.path)
            return found.st_size if stat.S_ISREG(found.st_mode) else 0
        if s3_clients.is_s3(target.fs):
            return int(luigi_internals.s3_head(target.fs, target.path).get("ContentLength", 0))
    return 0


def is_folder(target: Any) -> bool:
    with suppress(AttributeError, NotImplementedError):  # Not every storage has folders.
        return bool(target.fs.isdir(target.path))
    return False


def prepare_to_run_again(task: luigi.Task, may_clear: bool) -> None:
    """Call `swf_clear()` if allowed, and let the task overwrite its files.

    Call in the attempt's own process.
    """
    if may_clear and hasattr(task, "swf_clear"):
        task.swf_clear()
    targets = [each for each in flatten(task.output()) if isinstance(each, FileSystemTarget)]
    by_path = {each.path: each for each in targets}

    def clear(fs: Any, path: str) -> None:
        if is_folder(by_path[path]):
            fs.remove(path, recursive=True)

    with suppress(AttributeError, NotImplementedError):  # A target may do without an `fs`.
        for storage in {type(each.fs) for each in targets}:
            luigi_internals.let_overwrite(storage, by_path, clear)
