"""Read from a group's outputs how far it has got. `_protocol/groups.py` says why they can tell."""

import os
from contextlib import suppress

import luigi
from luigi.task import flatten

from luigi_swf._pipeline.completeness import is_quietly_complete
from luigi_swf._protocol.groups import GROUP_SECONDS


def is_plainly_incomplete(task: luigi.Task) -> bool:
    """Luigi does not ask at this point, so an error must not fail a task."""
    try:
        return not is_quietly_complete(task)
    except Exception:
        return False


def count_complete(tasks: list[luigi.Task]) -> int:
    """Count the tasks in a row, from the first, whose outputs the lost worker can have made."""
    earlier = None
    for count, task in enumerate(tasks):
        if not is_quietly_complete(task):
            return count
        written = _written_at(task)
        # A task that took this long would have ended the group, so someone else has made it since.
        if earlier and written and written > earlier + 2 * GROUP_SECONDS:
            return count
        earlier = written or earlier
    return len(tasks)


def _written_at(task: luigi.Task) -> float | None:
    times = []
    for target in flatten(task.output()):
        with suppress(AttributeError, OSError, TypeError):
            times.append(os.path.getmtime(target.path))
    return max(times, default=None)
