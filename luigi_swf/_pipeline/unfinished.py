"""Distrust what unfinished attempts left, when a closed workflow is started again.

A marker is trusted, since another workflow may have finished its task in the meantime.
"""

from collections.abc import Callable
from contextlib import suppress

import luigi

from luigi_swf._pipeline import outputs, rebuilding
from luigi_swf._pipeline.completeness import is_quietly_complete
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import Evidence


class Unfinished:
    def __init__(self, unfinished: Json) -> None:
        self._unfinished = unfinished
        self._children: dict[str, list[str]] = {}
        for task_id, each in unfinished.items():
            for parent in each["parents"]:
                self._children.setdefault(parent, []).append(task_id)

    def is_doubted(self, task_id: str, task: luigi.Task) -> bool:
        """Tell whether a task is to be planned although it is complete."""
        if (left := self._unfinished.get(task_id)) is None:
            return False
        is_marker = outputs.kind(outputs.deciding(task)) is outputs.Kind.MARKERS
        return bool(left.get("must_run")) or not is_marker

    def evidence(self, task_id: str, is_complete: bool) -> str:
        """Say what the decider is to know of a task that is planned."""
        if (left := self._unfinished.get(task_id)) is None:
            return Evidence.NONE
        if left.get("must_run"):
            return Evidence.SPOILED
        known: str = left.get("evidence", Evidence.CUT_SHORT)
        if known == Evidence.SPOILED:
            # The failed attempt may have made it complete, or someone else may have run it since.
            return Evidence.CUT_SHORT if is_complete else Evidence.NONE
        return known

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
                if is_ours(task) and self.is_doubted(task_id, task) and is_quietly_complete(task):
                    found[task_id] = task
        return found
