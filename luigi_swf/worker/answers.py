"""Tell SWF how an activity ended, however long that takes."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.pieces import Parcel
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._swf import aws
from luigi_swf._swf.retry import retry
from luigi_swf.worker.context import WorkerContext

logger = logging.getLogger("luigi_swf.attempts")


class Answers:
    def __init__(
        self,
        context: WorkerContext,
        task: Json,
        format: int,
        pause: Callable[[float], object] | None = None,
    ) -> None:
        """`pause` waits between tries, and can keep the activity alive meanwhile."""
        self.log: str | None = None
        self._context, self._task, self._format = context, task, format
        self._pause = pause or context.abort.wait

    def report(self, report: Report) -> str:
        return dataclasses.replace(report, **self._origin).encode(self._format)

    def complete(self, text: str) -> bool:
        """Return False if SWF did not take it."""
        fitting = self._send_ahead_if_long(text)
        return fitting is not None and self._respond(
            "respond_activity_task_completed", result=fitting
        )

    def tell_late(self, job: Job, finished: bool) -> None:
        """Say how an attempt ended that SWF has given up, which decides whether it is repeated."""
        if job.format < 2 or job.kind is not JobKind.RUN or job.only_check or job.unplanned:
            return
        late = {
            "late": job.first_run_id,
            "activity": self._task["activityId"],
            "finished": finished,
        }
        text = payload.encode({**late, "tasks": job.tasks}, job.format)
        if self.signal(names.LATE_SIGNAL, text):
            # Its run has closed. It may go on in a new one, or others may be waiting for the task.
            own = self._task["workflowExecution"]["workflowId"]
            self.signal(names.LATE_SIGNAL, text, {"workflowId": own})
            self.signal(
                names.BROKER_SIGNAL, payload.encode(late, job.format), {"workflowId": names.BROKER}
            )

    def cancel(self, text: str) -> None:
        """Close the activity as cancelled, which CloudWatch counts as no success or failure."""
        if fitting := self._send_ahead_if_long(text):
            self._respond("respond_activity_task_canceled", details=fitting)

    def hand_back(self, reason: str) -> None:
        self.cancel(self.report(Report(handed_back=reason)))

    def fail(self, failure: Failure) -> bool:
        fields = dataclasses.replace(failure, **self._origin).encode(self._format)
        return self._respond("respond_activity_task_failed", **fields)

    def signal(self, name: str, text: str, to: Json | None = None) -> str | None:
        request = {"domain": self._context.domain, **(to or self._task["workflowExecution"])}
        return self._call_until_taken(
            "signal_workflow_execution", signalName=name, input=text, **request
        )

    @property
    def _origin(self) -> Json:
        return {"host": self._context.host_name, "log": self.log}

    def _send_ahead_if_long(self, text: str) -> str | None:
        """Send a long report ahead in pieces, and return a short one that names them."""
        if payload.fits(text):
            return text
        parcel = Parcel(text)
        for piece in parcel.pieces:
            self._pause(0)
            if refusal := self.signal(names.PIECE_SIGNAL, piece):
                self.fail(Failure(f"Cannot send the plan: {refusal}"))
                return None
        return self.report(Report(parcel=parcel.name))

    def _respond(self, operation: str, **fields: str) -> bool:
        return not self._call_until_taken(operation, taskToken=self._task["taskToken"], **fields)

    def _call_until_taken(self, operation: str, **request: Any) -> str | None:
        """Repeat a call until SWF takes it, or return why it was refused."""

        def tell(error: Exception) -> None:
            logger.warning("%s: %s", self._task["activityId"], aws.explain(error))

        def is_temporary(error: Exception) -> bool:
            return isinstance(error, aws.AWS_ERRORS) and not aws.is_refusal(error)

        if self._context.abort.is_set():
            return "the worker is stopping"
        call = getattr(self._context.swf, operation)
        try:
            retry(lambda: call(**request), is_temporary, tell=tell, wait=self._pause)
        except aws.AWS_ERRORS as error:
            if not (aws.is_unknown(error) and "signalName" in request):
                tell(error)
            return aws.explain(error)
        return None
