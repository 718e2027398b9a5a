"""Distrust the files that unfinished attempts left, when a closed workflow is started again.

A marker is trusted, since another workflow may have finished its task in the meantime.
"""

from collections.abc import Callable
from contextlib import suppress

import luigi

from luigi_swf._pipeline import rebuilding
from luigi_swf._pipeline.completeness import is_quietly_complete, writes_files
from luigi_swf._protocol.payload import Json


class Unfinished:
    def __init__(self, unfinished: Json) -> None:
        self._unfinished = unfinished
        self._children: dict[str, list[str]] = {}
        for task_id, each in unfinished.items():
            for parent in each["parents"]:
                self._children.setdefault(parent, []).append(task_id)

    def must_run(self, task_id: str, task: luigi.Task) -> bool:
        return task_id in self._unfinished and writes_files(task)

    def below(self, parent_id: str, is_ours: Callable[[luigi.Task], bool]) -> dict[str, luigi.Task]:
        """Return a task's former dependencies that only look complete.

        It may not name them again: a Range task leaves them out, and a `yield` goes past them.
        """
        found = {}
        for task_id in self._children.get(parent_id, ()):
            # One that can no longer be built is no longer needed, or is found by its requires().
            with suppress(Exception):
                ref = self._unfinished[task_id]["ref"]
                if "partial" in ref or rebuilding.corrected(ref, {}):
                    continue
                task = rebuilding.by_value(task_id, ref, {})
                if is_ours(task) and writes_files(task) and is_quietly_complete(task):
                    found[task_id] = task
        return found
