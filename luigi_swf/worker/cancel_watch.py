"""Tell a cancelled workflow from a withdrawn activity, which look the same in a heartbeat's reply.

DescribeWorkflowExecution would say, but a whole account may call that only six times a second.
"""

import logging

from luigi_swf._protocol.payload import Json
from luigi_swf._swf import aws, history
from luigi_swf._swf.events import Event
from luigi_swf.worker.context import WorkerContext

logger = logging.getLogger("luigi_swf")
_FIRST_PAGE, _LATER_PAGE = 1_000, 100


class CancelWatch:
    """Serves one activity."""

    def __init__(self, context: WorkerContext) -> None:
        self._context = context
        self._read_to: dict[str, int] = {}  # by run id
        self._has_warned = False

    def has_come(self, task: Json) -> bool:
        """Tell whether the history is known to hold a request to cancel the whole workflow."""
        try:
            return self._read(task)
        except (history.HistoryLags, *aws.AWS_ERRORS) as error:
            if not (self._has_warned or history.may_be_lag(error)):
                self._has_warned = True
                logger.warning("Cannot confirm a cancel request: %s", aws.explain(error))
            return False  # The next heartbeat asks again.

    def _read(self, task: Json) -> bool:
        """Read back to the last look, or to the decision that scheduled the activity."""
        run = task["workflowExecution"]
        where = (self._context.swf, self._context.domain, run["workflowId"], run["runId"])
        newest = known = self._read_to.get(run["runId"], 0)
        size, is_before_it = _LATER_PAGE if known else _FIRST_PAGE, False
        for wire in history.read(*where, reverseOrder=True, maximumPageSize=size):
            event = Event.from_swf(wire)
            newest = max(newest, event.id)
            if event.type == "WorkflowExecutionCancelRequested":
                return True
            if event.id <= known or (is_before_it and event.type == "DecisionTaskStarted"):
                break
            if event.type == "ActivityTaskScheduled":
                is_before_it |= event.attributes["activityId"] == task["activityId"]
        self._read_to[run["runId"]] = newest
        return False
