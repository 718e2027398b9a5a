"""Tell SWF how an activity ended, however long that takes."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any

from luigi_swf._protocol import names, payload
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

    def complete(self, text: str) -> None:
        if fitting := self._fitted(text):
            self._respond("respond_activity_task_completed", result=fitting)

    def cancel(self, text: str) -> None:
        """CloudWatch counts this as neither a completion nor a failure."""
        if fitting := self._fitted(text):
            self._respond("respond_activity_task_canceled", details=fitting)

    def hand_back(self, reason: str) -> None:
        self.cancel(self.report(Report(handed_back=reason)))

    def fail(self, failure: Failure) -> None:
        fields = dataclasses.replace(failure, **self._origin).encode(self._format)
        self._respond("respond_activity_task_failed", **fields)

    def signal(self, name: str, text: str) -> str | None:
        request = {"domain": self._context.domain, **self._task["workflowExecution"]}
        return self._insist("signal_workflow_execution", signalName=name, input=text, **request)

    @property
    def _origin(self) -> Json:
        return {"host": self._context.host_name, "log": self.log}

    def _fitted(self, text: str) -> str | None:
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

    def _respond(self, operation: str, **fields: str) -> None:
        self._insist(operation, taskToken=self._task["taskToken"], **fields)

    def _insist(self, operation: str, **request: Any) -> str | None:
        """Repeat a call until SWF takes it, or return why it was refused."""

        def tell(error: Exception) -> None:
            logger.warning("%s: %s", self._task["activityId"], aws.explain(error))

        def may_pass(error: Exception) -> bool:
            return isinstance(error, aws.AWS_ERRORS) and not aws.is_refusal(error)

        if self._context.abort.is_set():
            return "the worker is stopping"
        call = getattr(self._context.swf, operation)
        try:
            retry(lambda: call(**request), may_pass, tell=tell, wait=self._pause)
        except aws.AWS_ERRORS as error:
            tell(error)
            return aws.explain(error)
        return None
