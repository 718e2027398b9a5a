"""Take one step of an outside job, in place of its task's `run()`."""

import json
from typing import Any

from luigi_swf._pipeline import failures
from luigi_swf._pipeline.run.after_loss import WAYS_ON, Undecidable
from luigi_swf._pipeline.settings import attributes
from luigi_swf._pipeline.storage import overwriting
from luigi_swf._pipeline.transport import private
from luigi_swf._protocol.job import RunJob
from luigi_swf._protocol.plan import LOST
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._protocol.waiting import BadHandle, OutsideStep, checked_answer, handle_as_text
from luigi_swf._text import duration
from luigi_swf.errors import JobFailed
from luigi_swf.tasks import SwfExternalJob


def has_own(task: Any, method: str) -> bool:
    return getattr(type(task), method) is not getattr(SwfExternalJob, method)


def refuse_a_second_job(task: Any, job: RunJob, step: OutsideStep) -> None:
    """Raise Undecidable if submitting now could start a job beside one that is running."""
    choice = attributes.rerun_on_loss(task)
    if step.is_repeat and choice is False:
        raise Undecidable(f"submit() was cut short, and swf_rerun_on_loss is False: {WAYS_ON}")
    if step.is_repeat and job.is_stale and hasattr(task, "swf_clear"):
        raise Undecidable(
            "An attempt was lost in swf_clear() or submit(). Make sure that no job with the token "
            f"{step.token} is running: {WAYS_ON}"
        )
    if not step.is_repeat and job.evidence in LOST and not choice:
        raise Undecidable(f"An earlier outside job of this task may still be running: {WAYS_ON}")


def take_step(task: Any, job: RunJob, step: OutsideStep) -> Report | None:
    """Return a report if the job goes on, and None once the task has finished."""
    if step.handle is None:
        text = handle_as_text(task.submit(step.token))
        if private.secrets.mask(text) != text:
            raise BadHandle(f"The job is submitted, but its handle holds a private value: {text}")
        return Report(handle=text)
    handle = json.loads(step.handle)
    if not (step.has_succeeded or _has_succeeded(task, handle)):
        if step.is_overdue:
            _stop(task, handle, step)
        return Report(handle=step.handle)
    step.has_ended = True
    if job.is_stale or step.was_finishing:
        overwriting.prepare_to_run_again(task, may_clear=False)
    task.finish(handle)
    return None


def annotate(failure: Failure, error: BaseException | None, step: OutsideStep) -> None:
    """Say in a step's failure what has become of the job."""
    failure.job_has_ended = step.has_ended or isinstance(error, JobFailed)
    if isinstance(error, BadHandle):  # It is running, and nobody can follow it.
        failure.final = failure.asks_a_person = True


def _has_succeeded(task: Any, handle: Any) -> bool:
    try:
        return checked_answer(task.poll(handle))
    except JobFailed:
        raise
    except Exception as error:
        print(f"Polling failed: {failures.describe(error).summary}")
        return False


def _stop(task: Any, handle: Any, step: OutsideStep) -> None:
    limit = duration(attributes.wait_timeout(task) or 0)
    overdue = f"The outside job {step.handle} has passed swf_wait_timeout ({limit})"
    if not has_own(task, "cancel"):
        raise TimeoutError(f"{overdue}, and the task has no cancel()")
    try:
        task.cancel(handle)
    except Exception as error:
        raise TimeoutError(f"{overdue}, and cancel() raised") from error
    step.has_ended = True
    raise TimeoutError(f"{overdue}, and was cancelled")
