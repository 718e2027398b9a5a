"""Distrust what unfinished attempts left, when a closed workflow is started again.

A marker is trusted, since another workflow may have finished its task in the meantime.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import luigi
from luigi.task import flatten

from luigi_swf._pipeline.storage import outputs
from luigi_swf._pipeline.storage.completeness import is_quietly_complete
from luigi_swf._pipeline.transport import building
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import AFTER_A_LOSS, LOST, Evidence


class Unfinished:
    """Answers the planner's questions from a `RunContext.unfinished`."""

    def __init__(self, unfinished: Json) -> None:
        self._known = unfinished
        self._begun = {
            task_id: each for task_id, each in unfinished.items() if "is_above" not in each
        }
        self._looks_complete: dict[str, bool] = {}
        self._children: dict[str, list[str]] = {}
        for task_id, each in unfinished.items():
            for parent in each["parents"]:
                self._children.setdefault(parent, []).append(task_id)

    def has_begun(self, task_id: str) -> bool:
        return task_id in self._begun

    def is_doubted(
        self, task_id: str, task: luigi.Task, may_ask: Callable[[luigi.Task], bool]
    ) -> bool:
        """Tell whether a task is to be planned although it is complete."""
        if task_id in self._begun and not self._is_trusted(task_id, task):
            return True
        # It may be complete only by what a task below it has left.
        return any(
            below is None or outputs.may_be_complete_by(task, below)
            for below in self._suspects(self._children.get(task_id, []), may_ask)
        )

    def evidence(self, task_id: str, task: luigi.Task, is_complete: bool) -> str:
        """Say what the decider is to know of a task that is planned."""
        if task_id not in self._known:
            return Evidence.NONE
        if (left := self._begun.get(task_id)) is None:
            # It never began, but someone else may have run it since.
            return Evidence.CUT_SHORT if is_complete and flatten(task.output()) else Evidence.NONE
        known: str = left.get("evidence", Evidence.CUT_SHORT)
        if left.get("must_run"):
            return Evidence.LEFT_OVER if known in AFTER_A_LOSS else Evidence.SPOILED
        if is_complete and known not in LOST:
            return Evidence.CUT_SHORT
        return Evidence.NONE if known == Evidence.SPOILED else known

    def below(self, parent_id: str, may_ask: Callable[[luigi.Task], bool]) -> dict[str, luigi.Task]:
        """Return a task's former dependencies that only look complete, or that lead to such.

        It may not name them again: a Range task leaves them out, and a `yield` goes past them.
        """
        return {
            task_id: task
            for task_id in self._children.get(parent_id, ())
            if (task := self._built.get(task_id))
            and any(each and may_ask(each) for each in self._suspects([task_id], may_ask))
        }

    def _suspects(
        self, task_ids: list[str], may_ask: Callable[[luigi.Task], bool]
    ) -> list[luigi.Task | None]:
        """Return the tasks at or below these that may have left a false output.

        None stands for one that only its parent can build.
        """
        found: list[luigi.Task | None] = []
        stack, seen = list(task_ids), set(task_ids)
        while stack:
            task_id = stack.pop()
            stack += (fresh := [n for n in self._children.get(task_id, ()) if n not in seen])
            seen.update(fresh)
            if task_id not in self._begun:
                continue
            if "partial" in self._begun[task_id]["ref"]:
                found.append(None)
            elif (task := self._built.get(task_id)) and self._is_suspect(task_id, task, may_ask):
                found.append(task)
        return found

    def _is_suspect(
        self, task_id: str, task: luigi.Task, may_ask: Callable[[luigi.Task], bool]
    ) -> bool:
        if task_id not in self._looks_complete and may_ask(task):
            self._looks_complete[task_id] = True
            with suppress(Exception):
                is_trusted = self._is_trusted(task_id, task)
                self._looks_complete[task_id] = not is_trusted and is_quietly_complete(task)
        return self._looks_complete.get(task_id, True)

    def _is_trusted(self, task_id: str, task: luigi.Task) -> bool:
        is_marker = outputs.kind(outputs.deciding(task)) is outputs.Kind.MARKERS
        return is_marker and not self._begun[task_id].get("must_run")

    @cached_property
    def _built(self) -> dict[str, luigi.Task]:
        """Build the unfinished tasks from their references, as far as that works.

        One that can no longer be built is no longer needed, or is found by a requires().
        """
        built = {}
        for task_id, each in self._known.items():
            with suppress(Exception):
                if "partial" not in each["ref"] and not building.corrected(each["ref"], {}):
                    built[task_id] = building.by_value(task_id, each["ref"], {})
        return built
