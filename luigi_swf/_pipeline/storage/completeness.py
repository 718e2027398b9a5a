"""Ask whether a task is complete."""

import time
from collections.abc import Callable
from typing import Any

import luigi
from luigi.task import flatten

from luigi_swf import config
from luigi_swf._pipeline.storage import s3_clients
from luigi_swf._pipeline.storage.outputs import deciding, has_luigis_complete
from luigi_swf.errors import PipelineError

_NAMED = 5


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
