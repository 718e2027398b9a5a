"""Read from a group's outputs how far it has got. `_protocol/groups.py` says why they can tell."""

import os
from contextlib import suppress

import luigi
from luigi.task import flatten

from luigi_swf import _finish_marks
from luigi_swf._protocol.job import Job


def path_to_mark(task: luigi.Task) -> str | None:
    with suppress(Exception):  # Luigi does not ask at this point, so an error must not fail a task.
        for target in flatten(task.output()):
            if isinstance(target, luigi.LocalTarget):
                return os.fsdecode(target.path)
    return None


def count_finished(job: Job, tasks: list[luigi.Task]) -> int:
    """Count up to the last mark. A task may have removed the outputs of those before it."""
    for position in reversed(range(len(tasks))):
        path = path_to_mark(tasks[position])
        if path and _finish_marks.is_on(path, _finish_marks.of(job, job.tasks[position])):
            return position + 1
    return 0
