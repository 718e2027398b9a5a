"""Decide what becomes of a task whose last attempt was lost, or killed through no fault of its own.

Its output may be half written, and its work may be done. Only the output's class can tell which.
"""

import os
from collections.abc import Iterator
from typing import Any

import luigi

from luigi_swf._pipeline.settings import attributes, options
from luigi_swf._pipeline.storage import outputs, overwriting, s3_clients
from luigi_swf._pipeline.storage.completeness import is_quietly_complete
from luigi_swf._pipeline.transport import instances
from luigi_swf._protocol.job import RunJob
from luigi_swf._protocol.plan import Evidence
from luigi_swf.errors import PipelineError

WAYS_ON = "`luigi-swf retry` runs it again, and `luigi-swf mark-done` goes on without that"


Leftover = tuple[str, Any]  # a file's path, and when it was written if that can be told


class Undecidable(PipelineError):
    """A person must say whether the task is to run again."""


def are_done(batch: list[luigi.Task], job: RunJob) -> bool:
    """Tell whether a lost attempt had finished its tasks.

    If they are not, make them ready to run again.
    """
    done = [_is_done(task, job) for task in batch]
    if any(done) and not all(done):
        raise Undecidable(f"An attempt was lost with part of its batch done: {WAYS_ON}")
    return all(done)


def in_folders(batch: list[luigi.Task], job: RunJob) -> set[Leftover]:
    """List what is in the output folders, unless it is to stay there."""
    return {
        file
        for task in batch
        if not (job.yields or attributes.rerun_on_loss(task))
        for target in outputs.deciding(task)
        if outputs.kind([target]) is outputs.Kind.FILES and overwriting.is_folder(target)
        for file in _files(target)
    }


def demand_replaced(leftovers: set[Leftover], batch: list[luigi.Task], job: RunJob) -> None:
    """Raise Undecidable if a file of the lost attempt is still in an output folder.

    Running again replaces a file, but it may only add to a folder.
    """
    if left := leftovers & in_folders(batch, job):
        raise Undecidable(
            f"It ran again, but {min(left)[0]} may be left from the lost attempt: remove the "
            "folder and use `luigi-swf retry`, or accept it with `luigi-swf mark-done`"
        )


def _files(folder: Any) -> Iterator[Leftover]:
    if s3_clients.is_s3(folder.fs):
        for each in folder.fs.listdir(folder.path, return_key=True):
            yield f"s3://{each.bucket_name}/{each.key}", (each.last_modified, each.e_tag)
        return
    for path in folder.fs.listdir(folder.path):
        yield path, os.lstat(path).st_mtime_ns if isinstance(folder, luigi.LocalTarget) else None


def _is_done(task: luigi.Task, job: RunJob) -> bool:
    if getattr(task.run, "__func__", None) is luigi.Task.run:
        return False
    if (choice := attributes.rerun_on_loss(task)) is False:
        raise Undecidable(f"An attempt was lost, and swf_rerun_on_loss is False: {WAYS_ON}")
    # If it runs, it must find what the calls in planning left.
    with instances.unchanged(task):
        kind = outputs.kind(outputs.deciding(task))
        looks_complete = not options.is_wrapper(task) and _looks_complete(task, kind)
    # After a yield, clearing could take what the yielded tasks have written. So it could a job's.
    may_clear = hasattr(task, "swf_clear") and (job.is_stale or not job.yields) and not job.outside
    if looks_complete and choice is None:
        has_finished = job.evidence == Evidence.VANISHED and not job.is_stale
        if kind is outputs.Kind.MARKERS and has_finished:
            return True
        if kind is not outputs.Kind.FILES and not may_clear:
            means = "swf_rerun_on_loss = True" + " or swf_clear()" * (
                not (job.yields or job.outside)
            )
            raise Undecidable(
                "An attempt did not finish, and its output may be whole or half written: "
                f"{WAYS_ON}. With {means} it runs again by itself"
            )
    overwriting.prepare_to_run_again(task, may_clear and (looks_complete or job.is_stale))
    return False


def _looks_complete(task: luigi.Task, kind: outputs.Kind) -> bool:
    try:
        return is_quietly_complete(task)
    except Exception:
        if kind is not outputs.Kind.UNKNOWN:
            raise
        return True  # The pipeline's own check may have choked on half an output.
