"""Decide what becomes of a task whose last attempt was lost, or killed through no fault of its own.

Its output may be half written, and its work may be done. Only the output's class can tell which.
"""

import luigi

from luigi_swf._pipeline.settings import attributes, options
from luigi_swf._pipeline.storage import outputs, overwriting
from luigi_swf._pipeline.storage.completeness import is_quietly_complete
from luigi_swf._pipeline.transport import instances
from luigi_swf._protocol.job import RunJob
from luigi_swf._protocol.plan import Evidence
from luigi_swf.errors import PipelineError

WAYS_ON = "`luigi-swf retry` runs it again, and `luigi-swf mark-done` goes on without that"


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


def _is_done(task: luigi.Task, job: RunJob) -> bool:
    if options.has_no_run(task):
        return False
    if (choice := attributes.rerun_on_loss(task)) is False:
        raise Undecidable(f"An attempt was lost, and swf_rerun_on_loss is False: {WAYS_ON}")
    # If it runs, it must find what the calls in planning left.
    with instances.unchanged(task):
        kind = outputs.kind(targets := outputs.deciding(task))
        looks_complete = not options.is_wrapper(task) and _looks_complete(task, kind)
        markers = [each for each in targets if outputs.kind([each]) is outputs.Kind.MARKERS]
        is_partial = targets[1:] and kind is outputs.Kind.FILES and any(t.exists() for t in targets)
        if not looks_complete and targets[1:] and any(each.exists() for each in markers):
            kind, looks_complete = outputs.Kind.UNKNOWN, True  # One of its loads has finished.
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
    has_output = bool(looks_complete or is_partial or job.is_stale)
    overwriting.prepare_to_run_again(task, may_clear and has_output)
    return False


def _looks_complete(task: luigi.Task, kind: outputs.Kind) -> bool:
    try:
        return is_quietly_complete(task)
    except Exception:
        if kind is not outputs.Kind.UNKNOWN:
            raise
        return True  # The pipeline's own check may have choked on half an output.
