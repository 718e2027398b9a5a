"""Ask about the tasks that come next in several forks at once, when asking in turn is slow.

The caller still goes through its tasks one by one and calls their `output()` itself. It only finds
the answers of `exists()` waiting, so its tasks end up as if nobody had looked ahead.
"""

import os
import resource
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import PurePath
from typing import Any, Protocol

import luigi
import luigi.interface
from luigi.target import FileSystemTarget
from luigi.task import flatten

from luigi_swf._pipeline import instances, options, state, storage_changes
from luigi_swf._pipeline.completeness import is_complete, uses_outputs
from luigi_swf._protocol.payload import Json

_FORKS = 32
_SAMPLES = 3
_SLOW_SECONDS = 0.002
_WORTH_SECONDS = 0.2
_FEWEST, _MOST = 4, 2_048


class Forks(Protocol):
    def __call__(self, work: Callable[[Any], Any], items: Sequence[Any], count: int) -> list[Any]:
        """Return the result for each item, as JSON, or None where it could not be had."""


# A host or an attempt sets this. Without it everything is asked in turn.
forks: Forks | None = None


class Lookahead:
    def __init__(
        self,
        upcoming: Callable[[], Iterable[luigi.Task]],
        is_ours: Callable[[luigi.Task], bool],
        is_planning: bool = False,
    ) -> None:
        """`upcoming` yields those after the current task. `is_ours` is called only in forks."""
        self._upcoming, self._is_ours = upcoming, is_ours
        self._processes = _parallel_processes() if is_planning else 0
        self._waits: deque[float] = deque(maxlen=_SAMPLES)
        # By the id of the task object. None means that it has to be asked here.
        self._exist: dict[int, dict[str, bool] | None] = {}
        self._completions: dict[int, Json | None] = {}
        self._window, self._used, self._changes = _MOST // 2, 0, 0

    def ask(self, task: luigi.Task, directly: Callable[[luigi.Task], bool]) -> bool:
        if (answer := self.answer(task)) is not None:
            return answer
        with self.asking(task):
            return directly(task)

    def answer(self, task: luigi.Task) -> bool | None:
        """Return what `complete()` says, or None if the caller must ask, within `asking`."""
        if uses_outputs(task) and (known := self._existence(task)):
            targets = flatten(task.output())
            answers = ((known.get(_identity(each)), each) for each in targets)
            found = (each.exists() if answer is None else answer for answer, each in answers)
            return bool(targets) and all(found)
        if self._processes and (completion := self._completion(task)):
            if left := completion["left"]:  # the attributes that complete() has set
                state.give_task(task, {"values": left, "is_whole": True}, is_early=False)
            return bool(completion["answer"])
        return None

    @contextmanager
    def asking(self, task: luigi.Task) -> Iterator[None]:
        """Time the wait for storage, as opposed to work, or a wait for a busy processor."""
        began, sleeps = time.monotonic() - time.thread_time(), _sleeps()
        yield
        if uses_outputs(task):
            waited = time.monotonic() - time.thread_time() - began
            self._waits.append(waited if _sleeps() > sleeps else 0)

    def _existence(self, task: luigi.Task) -> dict[str, bool] | None:
        if self._exist and storage_changes.count() != self._changes:
            # The pipeline's own code may have made or removed an output since we looked.
            self._exist, self._window = {}, max(_FEWEST, 2 * self._used)
        if id(task) not in self._exist and forks and len(self._waits) == _SAMPLES:
            wait = sorted(self._waits)[_SAMPLES // 2]
            tasks = self._next(task, self._window) if wait > _SLOW_SECONDS else []
            if len(tasks) >= _FEWEST and (
                wait * len(tasks) > _WORTH_SECONDS or len(tasks) == self._window
            ):
                self._exist = dict(
                    zip(map(id, tasks), forks(self._look, tasks, _FORKS), strict=True)
                )
                self._waits.clear()  # The tasks after these may have quicker storage.
                self._window = min(4 * self._window, _MOST)
                self._used, self._changes = 0, storage_changes.count()
        self._used += 1
        return self._exist.pop(id(task), None)

    def _completion(self, task: luigi.Task) -> Json | None:
        """Luigi's `parallel_scheduling` also asks as soon as it has found a task."""
        if id(task) not in self._completions and forks:
            tasks = [each for each in self._next(task, _MOST) if id(each) not in self._completions]
            if len(tasks) > 1:
                answers = forks(self._complete, tasks, self._processes)
                self._completions.update(zip(map(id, tasks), answers, strict=True))
        return self._completions.pop(id(task), None)

    def _next(self, task: luigi.Task, count: int) -> list[luigi.Task]:
        return [task, *islice(self._upcoming(), count - 1)]

    def _look(self, task: luigi.Task) -> dict[str, bool]:
        found = {}
        for target in flatten(task.output()) if uses_outputs(task) and self._is_ours(task) else ():
            if not isinstance(target, FileSystemTarget):
                break
            name, exists = _identity(target), bool(target.exists())
            if name != _identity(target):
                break  # It keeps something from the call, and the caller's target would lack that.
            found[name] = exists
            if not exists:
                break
        return found

    def _complete(self, task: luigi.Task) -> Json | None:
        if options.is_wrapper(task) or not self._is_ours(task):
            return None
        before = state.of_task(task).get("values", {})
        answer, after = is_complete(task), state.of_task(task)
        left = {name: v for name, v in after.get("values", {}).items() if before.get(name) != v}
        return (
            {"answer": answer, "left": left}
            if after.get("is_whole", not instances.added_attributes(task))
            else None
        )


def _sleeps() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def _parallel_processes() -> int:
    core = luigi.interface.core()
    count = core.parallel_scheduling_processes or os.cpu_count() or 1
    return count if core.parallel_scheduling else 0


def _identity(target: Any) -> str:
    """A task's output may differ by the time that its turn comes, if another has set it up."""
    parts = (
        (target, vars(target).get("fs", vars(target).get("_fs")))
        if hasattr(target, "__dict__")
        else ()
    )
    plain = [
        (name, value)
        for part in parts
        for name, value in getattr(part, "__dict__", {}).items()
        if isinstance(value, str | bytes | int | float | PurePath)
    ]
    return repr((type(target), plain))
