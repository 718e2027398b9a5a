"""Ask slow storage about many tasks at once, in forks.

Only Luigi's own file targets are asked so by default. Nothing is known of what the pipeline's
code needs or leaves behind, so that is called in turn unless `parallel_scheduling` is set.
"""

import os
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Protocol

import luigi
import luigi.interface

from luigi_swf._pipeline.storage import outputs, s3_clients
from luigi_swf._pipeline.storage.completeness import is_complete, is_quietly_complete, to_ask

BATCH = 2_048
_FORKS = 32
_SAMPLES = 2
_SLOW_SECONDS = 0.002
_WORTH_SECONDS = 0.2


class Forks(Protocol):
    def __call__(self, work: Callable[[Any], Any], items: Sequence[Any], count: int) -> list[Any]:
        """Return the result for each item, or None where it could not be had."""


def no_forks(work: Callable[[Any], Any], items: Sequence[Any], count: int) -> list[Any]:
    """Answer nothing, so that everything is asked in turn."""
    return [None] * len(items)


class Storage:
    """Asks whether targets exist, and learns from the waits which sorts of them are slow."""

    def __init__(self, forks: Forks) -> None:
        self._forks = forks
        self._waits: dict[type, deque[float]] = defaultdict(lambda: deque(maxlen=_SAMPLES))

    def has(self, targets: list[Any]) -> bool:
        began, answer = time.monotonic(), _exist(targets)
        self._waits[type(targets[0])].append(time.monotonic() - began)
        return answer

    def is_slow(self, targets: list[Any]) -> bool:
        """Tell whether these may be asked in forks, and would gain by it."""
        return self._wait(targets) > _SLOW_SECONDS and _may_fork(targets)

    def has_each(self, batch: Sequence[list[Any]]) -> list[bool | None]:
        """Ask of slow ones in forks. None stands for any that the caller must ask in turn."""
        slow = [n for n, targets in enumerate(batch) if _may_fork(targets)]
        answers = {}
        if sum(self._wait(batch[n]) for n in slow) > _WORTH_SECONDS:
            found = self._forks(_exist, [batch[n] for n in slow], _FORKS)
            answers = dict(zip(slow, found, strict=True))
        return [answers.get(n) for n in range(len(batch))]

    def _wait(self, targets: list[Any]) -> float:
        waits = self._waits[type(targets[0])] if targets else ()
        return min(waits) if len(waits) == _SAMPLES else 0


def are_complete(tasks: Iterable[luigi.Task], forks: Forks) -> Iterator[bool]:
    """Answer for each in order, and ask little further ahead than the caller reads."""
    storage, rest = Storage(forks), deque(tasks)
    while rest:
        batch = [rest.popleft()]
        targets = [to_ask(batch[0])]
        while rest and len(batch) < BATCH and storage.is_slow(targets[0]):
            batch.append(rest.popleft())
            targets.append(to_ask(batch[-1]))
        known = storage.has_each(targets) if batch[1:] else [None]
        for task, own, answer in zip(batch, targets, known, strict=True):
            if answer is None:
                answer = storage.has(own) if own else is_quietly_complete(task)
            yield answer


def scheduling_processes() -> int:
    """Return how many forks Luigi's `parallel_scheduling` asks for, if it is on."""
    core = luigi.interface.core()
    count = core.parallel_scheduling_processes or os.cpu_count() or 1
    return count if core.parallel_scheduling else 0


def complete_in_forks(tasks: list[luigi.Task], forks: Forks) -> list[bool | None]:
    """Do as `parallel_scheduling` does, which sends each task back with its answer."""
    if not tasks[1:]:
        return [None] * len(tasks)
    results = forks(lambda task: (is_complete(task), vars(task)), tasks, scheduling_processes())
    for task, result in zip(tasks, results, strict=True):
        vars(task).update(result[1] if result else {})
    return [result and result[0] for result in results]


def _exist(targets: list[Any]) -> bool:
    return all(each.exists() for each in targets)


def _may_fork(targets: list[Any]) -> bool:
    return outputs.are_luigis_files(targets) and s3_clients.are_ready(targets)
