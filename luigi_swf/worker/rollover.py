"""Find the activity that carries an attempt on, after its workflow has continued as a new run."""

import logging
from collections.abc import Callable
from functools import partial
from itertools import islice

from luigi_swf._protocol import names
from luigi_swf._protocol.payload import Json
from luigi_swf._swf import aws, history, polling
from luigi_swf._swf.events import ENDS, Event
from luigi_swf._swf.retry import retry
from luigi_swf.worker.context import WorkerContext

logger = logging.getLogger("luigi_swf")
_CONTINUED = "WorkflowExecutionContinuedAsNew"
_EVENTS_READ = 50
_READ_ERRORS = (history.HistoryLags, *aws.AWS_ERRORS)


def carry_list(task: Json) -> str:
    return names.carry_list(task["workflowExecution"]["runId"], task["activityId"])


def has_continued(context: WorkerContext, task: Json, patience: float) -> bool | None:
    """Tell whether SWF has refused a task because its run has continued, or because it is over.

    Return None if no read has shown either within `patience` seconds.
    """
    run = task["workflowExecution"]
    where = (context.swf, context.domain, run["workflowId"], run["runId"])

    def read() -> bool:
        newest = history.read(*where, reverseOrder=True, maximumPageSize=_EVENTS_READ)
        for event in map(Event.from_swf, islice(newest, _EVENTS_READ)):
            is_its_end = event.attributes.get("startedEventId") == task["startedEventId"]
            if event.type in (_CONTINUED, *ENDS) or is_its_end:
                return event.type == _CONTINUED
        raise history.HistoryLags("SWF has yet to return the end of the run")

    try:
        return retry(read, history.may_read_later, patience, logger.debug, longest_pause=0.5)
    except _READ_ERRORS as error:
        return False if aws.is_unknown(error) else None  # Its domain keeps no closed runs.


def has_ended(context: WorkerContext, task: Json) -> bool:
    """Tell whether the task's whole chain of runs is known to be over."""
    run = task["workflowExecution"]
    try:
        _, last = history.end_of_chain(context.swf, context.domain, run["workflowId"], run["runId"])
    except _READ_ERRORS:
        return False
    return last.type in ENDS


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
