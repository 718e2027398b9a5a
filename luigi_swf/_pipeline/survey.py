"""Read from a group's outputs how far it has got. `_protocol/groups.py` says why they can tell."""

import os
from contextlib import suppress

import luigi
from luigi.task import flatten

from luigi_swf._pipeline import finish_marks
from luigi_swf._pipeline.completeness import is_quietly_complete
from luigi_swf._protocol.groups import GROUP_SECONDS


def is_plainly_incomplete(task: luigi.Task) -> bool:
    """Luigi does not ask at this point, so an error must not fail a task."""
    try:
        return not is_quietly_complete(task)
    except Exception:
        return False


def count_begun(tasks: list[luigi.Task], run_id: str) -> int:
    """Count the tasks, from the first, that the lost worker is known to have begun."""
    marks = [finish_marks.find(task, finish_marks.of(task, run_id)) for task in tasks]
    finished = max((count for count, mark in enumerate(marks, 1) if mark), default=0)
    earlier = None
    for count, task in enumerate(tasks[finished:], finished):
        if not is_quietly_complete(task):
            return count + (count == finished > 0)  # It was this task that put the last mark.
        written = _written_at(task)
        # A task that took this long would have ended the group, so someone else has made it since.
        if earlier and written and written > earlier + 2 * GROUP_SECONDS:
            return count
        if marks[count] is False:
            return count + 1  # The next has not begun, whoever may have made its output.
        earlier = written or earlier
    return len(tasks)


def _written_at(task: luigi.Task) -> float | None:
    times = []
    for target in flatten(task.output()):
        with suppress(AttributeError, OSError, TypeError):
            times.append(os.path.getmtime(target.path))
    return max(times, default=None)
