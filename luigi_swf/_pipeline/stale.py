"""Plan a rerun: reach the stale tasks through complete ones, and see that they may run twice."""

from contextlib import suppress
from typing import Any

import luigi
from luigi.target import FileSystemTarget
from luigi.task import flatten

from luigi_swf._pipeline import options, rebuilding
from luigi_swf._pipeline.completeness import is_quietly_complete
from luigi_swf._pipeline.references import is_external
from luigi_swf._protocol.payload import Json


class Stale:
    def __init__(self, stale: Json) -> None:
        self.again = set(stale.get("again", ()))
        self.paths: Json = stale.get("paths", {})
        self.refusals: list[str] = []  # since they were last reported
        self._is_forced = stale.get("force", False)
        self._children: dict[str, list[str]] = {}
        for task_id, each in self.paths.items():
            for parent in each["parents"]:
                self._children.setdefault(parent, []).append(task_id)

    def must_run(self, task_id: str, task: luigi.Task) -> bool:
        return task_id in self.again and not (is_external(task) or options.is_wrapper(task))

    def check(self, task_id: str, task: luigi.Task) -> None:
        if not self._is_forced and could_load_twice(task):
            self.refusals.append(task_id)

    def below(self, parent_id: str, required: dict[str, luigi.Task]) -> dict[str, luigi.Task]:
        """Return a task's former dependencies on the way to stale ones, which it no longer names.

        A Range task leaves out what is complete, and a `yield` comes only with a run.
        """
        found = {}
        for task_id in self._children.get(parent_id, ()):
            ref = self.paths[task_id]["ref"]
            if task_id not in required and "partial" not in ref:
                # If nothing else reaches it either, the decider says so at the end.
                with suppress(Exception):
                    found[task_id] = rebuilding.by_value(task_id, ref, {})
        return found


def could_load_twice(task: luigi.Task) -> bool:
    """Running again replaces a file, but it may add to anything else, a folder too."""
    if is_external(task) or options.is_wrapper(task) or hasattr(task, "swf_clear"):
        return False
    targets = flatten(task.output())
    are_files = targets and all(_is_file(each) and not is_folder(each) for each in targets)
    return not are_files and is_quietly_complete(task)


def _is_file(target: object) -> bool:
    return isinstance(target, FileSystemTarget) or hasattr(target, "path")


def is_folder(target: Any) -> bool:
    with suppress(AttributeError, NotImplementedError):  # Not every storage has folders.
        return bool(target.fs.isdir(target.path))
    return False


def prepare_to_run_again(task: luigi.Task, may_clear: bool) -> None:
    """Call in the attempt's own process."""
    if may_clear and hasattr(task, "swf_clear"):
        task.swf_clear()
    targets = [each for each in flatten(task.output()) if isinstance(each, FileSystemTarget)]
    by_path = {each.path: each for each in targets}
    with suppress(AttributeError, NotImplementedError):  # A target may do without an `fs`.
        for storage in {type(each.fs) for each in targets}:
            _let_replace(storage, by_path)


def _let_replace(storage: Any, targets: dict[str, Any]) -> None:
    """`temporary_path()` refuses to replace an output, where `open("w")` does."""
    refusing = storage.rename_dont_move

    def rename(fs: Any, source: str, destination: str) -> None:
        if destination in targets:
            if is_folder(targets[destination]):
                fs.remove(destination, recursive=True)
            fs.move(source, destination)
        else:
            refusing(fs, source, destination)

    storage.rename_dont_move = rename


def refusal(task_ids: list[str]) -> str:
    more = f" and {len(task_ids) - 5} more" if len(task_ids) > 5 else ""
    return (
        f"{', '.join(task_ids[:5])}{more}: a task whose output is not a file could load its rows "
        "twice. Give it a swf_clear() method, or pass --force"
    )
