"""Take a look for the tasks that wait: ask for their data, or poll or cancel an outside job."""

import json
from collections.abc import Iterator
from typing import Any

import luigi

from luigi_swf._pipeline import failures
from luigi_swf._pipeline.run import outside_job
from luigi_swf._pipeline.storage import parallel
from luigi_swf._pipeline.storage.completeness import missing
from luigi_swf._pipeline.transport import private
from luigi_swf._protocol.job import LookJob
from luigi_swf._protocol.results import Report
from luigi_swf._protocol.waiting import Answer, checked_answer
from luigi_swf._text import cut_middle
from luigi_swf.errors import JobFailed

_TEXT_CHARS = 300
_Found = tuple[Answer, str]


def take(job: LookJob, tasks: list[luigi.Task], forks: parallel.Forks) -> Report:
    found = [_at_job(job, tasks[0])] if job.handle is not None else _at_data(tasks, forks)
    mask = private.secrets.mask
    return Report(looks=[(answer, cut_middle(mask(text), _TEXT_CHARS)) for answer, text in found])


def _at_data(tasks: list[luigi.Task], forks: parallel.Forks) -> Iterator[_Found]:
    answers = parallel.are_complete(tasks, forks)
    for position, task in enumerate(tasks):
        try:
            yield (Answer.READY, "") if next(answers) else (Answer.NOT_YET, missing(task))
        except Exception as error:
            yield Answer.ERROR, failures.describe(error).summary
            answers = parallel.are_complete(tasks[position + 1 :], forks)


def _at_job(job: LookJob, task: Any) -> _Found:
    handle = json.loads(job.handle or "")
    try:
        if not job.cancels:
            return Answer.READY if checked_answer(task.poll(handle)) else Answer.NOT_YET, ""
        if not outside_job.has_own(task, "cancel"):
            return Answer.NOT_YET, "the task has no cancel()"
        task.cancel(handle)
        return Answer.READY, ""
    except Exception as error:
        has_failed = isinstance(error, JobFailed) and not job.cancels
        return Answer.JOB_FAILED if has_failed else Answer.ERROR, failures.describe(error).summary
