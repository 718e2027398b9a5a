"""Ask whether a task is complete."""

import time
import weakref
from collections.abc import Callable
from typing import Any

import luigi
from luigi.task import flatten

from luigi_swf import config
from luigi_swf._pipeline.storage import s3_clients
from luigi_swf._pipeline.storage.outputs import are_luigis_files, deciding, has_luigis_complete
from luigi_swf.errors import PipelineError

_NAMED = 5
_have_answered: weakref.WeakSet[object] = weakref.WeakSet()


def to_ask(task: luigi.Task) -> list[Any]:
    """Return the targets to ask in place of its complete(), if that is Luigi's."""
    return s3_clients.share(deciding(task))


def is_complete(task: luigi.Task) -> bool:
    answer = task.complete()
    if answer not in (True, False):
        raise PipelineError(f"{task.task_id}: complete() must return a boolean, not {answer!r}")
    return bool(answer)


def is_quietly_complete(task: luigi.Task) -> bool:
    """Ask whether a task is complete, without Luigi's warning about one that has no outputs."""
    if not has_luigis_complete(task):
        return bool(task.complete())
    targets = to_ask(task)
    return bool(targets) and all(each.exists() for each in targets)


def ask_unheeded(task: luigi.Task) -> None:
    """Ask only for what that leaves in this process, and to meet any error.

    One of Luigi's file clients that has answered here before would show nothing new.
    """
    if not has_luigis_complete(task):
        task.complete()
        return
    targets = to_ask(task)
    clients = [each.fs for each in targets] if are_luigis_files(targets) else []
    if not (clients and _have_answered.issuperset(clients)):
        all(each.exists() for each in targets)
        _have_answered.update(clients[:1])  # The others may not have been asked.


def is_complete_soon(task: luigi.Task, heartbeat: Callable[[], object]) -> bool:
    """Wait a little for a task that has run to be complete. Storage may show its output late."""
    started, pause = time.monotonic(), 0.05
    while not is_quietly_complete(task):
        left = started + config.number("late-output-sec", 10) - time.monotonic()
        if left <= 0 or (has_luigis_complete(task) and not flatten(task.output())):
            return False
        heartbeat()
        time.sleep(min(pause := 1.5 * pause, left, 0.5))
    return True


def missing(task: luigi.Task) -> str:
    """Say what an incomplete task lacks."""
    targets = flatten(task.output())
    is_the_one = len(targets) == 1 and has_luigis_complete(task)
    absent = [_place(each) for each in targets if is_the_one or not each.exists()]
    if not absent:
        return "complete() is false" if targets else "it has no output, and complete() is false"
    more = f" and {len(absent) - _NAMED} more" if len(absent) > _NAMED else ""
    return f"{', '.join(absent[:_NAMED])}{more} not found"


def _place(target: object) -> str:
    path = getattr(target, "path", target)
    return str(path() if callable(path) else path)
