"""Find the activity that carries an attempt on, after its workflow has continued as a new run."""

import logging
from collections.abc import Callable
from functools import partial

from luigi_swf._protocol import names
from luigi_swf._protocol.payload import Json
from luigi_swf._swf import aws, history, polling
from luigi_swf._swf.events import ENDS
from luigi_swf._swf.retry import retry
from luigi_swf.worker.context import WorkerContext

logger = logging.getLogger("luigi_swf")
_CONTINUED = "WorkflowExecutionContinuedAsNew"
_READ_ERRORS = (history.HistoryLags, *aws.AWS_ERRORS)


def carry_list(task: Json) -> str:
    return names.carry_list(task["workflowExecution"]["runId"], task["activityId"])


def has_continued(context: WorkerContext, task: Json, patience: float) -> bool:
    """Ask about the run of a task that SWF has refused. A read may lag for `patience` seconds."""

    def read() -> bool:
        last = _last_event(context, task, task["workflowExecution"]["runId"])
        if last not in (_CONTINUED, *ENDS):
            raise history.HistoryLags("SWF has yet to return the end of the run")
        return last == _CONTINUED

    try:
        return retry(read, history.may_read_later, patience, logger.debug, longest_pause=0.5)
    except _READ_ERRORS:
        return False


def has_ended(context: WorkerContext, task: Json) -> bool:
    """Tell whether the task's whole chain of runs is known to be over."""
    run = task["workflowExecution"]
    try:
        latest = history.latest_run(context.swf, context.domain, run["workflowId"], run["runId"])
        return _last_event(context, task, latest) in ENDS
    except _READ_ERRORS:
        return False


def poll(context: WorkerContext, task_list: str, is_over: Callable[[], bool]) -> Json | None:
    request = {"taskList": {"name": task_list}, "identity": polling.identity(None)}
    call = partial(context.swf.poll_for_activity_task, domain=context.domain, **request)
    while not is_over():
        try:
            task: Json = retry(call, lambda e: aws.may_pass(e) and not is_over(), longest_pause=2)
        except aws.AWS_ERRORS as error:
            if not is_over():
                logger.warning("Cannot follow a task into its next run: %s", aws.explain(error))
            return None
        if task.get("taskToken"):
            return task
    return None


def _last_event(context: WorkerContext, task: Json, run_id: str) -> str:
    run = (context.swf, context.domain, task["workflowExecution"]["workflowId"], run_id)
    return str(next(history.read(*run, **history.LAST))["eventType"])
