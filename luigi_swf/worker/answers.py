"""Tell SWF how an activity ended, however long that takes."""

import dataclasses
import logging
from functools import partial
from typing import Any

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.job import Job, RunJob
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.pieces import Parcel
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._protocol.sharing import AttemptEnd
from luigi_swf._swf import aws
from luigi_swf._swf.retry import retry
from luigi_swf.worker.context import WorkerContext

logger = logging.getLogger("luigi_swf.attempts")
_FIRST_LOOK_SECONDS = 0.04
# After an outage, a report should be in before the decider acts on the timeout.
_LONGEST_PAUSE_SECONDS = 2


class Answers:
    def __init__(self, context: WorkerContext, task: Json) -> None:
        self.log: str | None = None
        self.group: Json = {}  # a GroupProgress
        self.was_unknown = False  # at the latest call, SWF no longer knew the task or its run
        self._context, self._task = context, task

    def report(self, report: Report) -> str:
        return dataclasses.replace(report, **self._origin).encode()

    def complete(self, text: str) -> bool:
        """Return False if SWF did not take it."""
        fitting = self._send_ahead_if_long(text)
        return fitting is not None and self._respond(
            "respond_activity_task_completed", result=fitting
        )

    def tell_late(self, job: Job, finished: bool, why: str = "", has_more: bool = False) -> None:
        """Say how an attempt ended that SWF has given up, which decides whether it is repeated.

        `has_more` says that the rest of its group has not run.
        """
        if not isinstance(job, RunJob):
            return
        only_asks = job.only_check or job.unplanned
        if only_asks and finished:
            return
        late = {
            "late": job.first_run_id,
            "activity": self._task["activityId"],
            "finished": finished,
        }
        more = {"tasks": job.tasks, "why": why, "only_asks": only_asks}
        if self.group:
            more |= {"group": self.group, "host": self._context.host_name}
        text = payload.encode({**late, **more})
        if self.signal(names.LATE_SIGNAL, text) and not only_asks:
            # Its run has closed. It may go on in a new one, or others may be waiting for the task.
            own = self._task["workflowExecution"]["workflowId"]
            self.signal(names.LATE_SIGNAL, text, {"workflowId": own})
            late["finished"] = finished and not has_more  # The broker takes it for all its tasks.
            late["end"] = AttemptEnd.CUT_SHORT
            self.signal(names.BROKER_SIGNAL, payload.encode(late), {"workflowId": names.BROKER})

    def cancel(self, text: str) -> None:
        """Close the activity as cancelled, which CloudWatch counts as no success or failure."""
        if not (fitting := self._send_ahead_if_long(text)):
            return
        respond = partial(self._respond, "respond_activity_task_canceled", details=fitting)
        if not self._context.refuses_cancels and respond(is_quiet=True):
            return
        if self._get_cancel_requested():
            self._context.refuses_cancels = True
            if not respond():
                self.fail(Failure("SWF refused RespondActivityTaskCanceled; see the worker's log"))

    def hand_back(
        self, reason: str, is_cut_short: bool = False, unable: Json | None = None
    ) -> None:
        end = AttemptEnd.CUT_SHORT.value if is_cut_short else ""
        self.cancel(self.report(Report(handed_back=reason, cut_short=end, unable=unable or {})))

    def fail(self, failure: Failure) -> bool:
        fields = dataclasses.replace(failure, **self._origin).encode()
        return self._respond("respond_activity_task_failed", is_quiet=False, **fields)

    def signal(self, name: str, text: str, to: Json | None = None) -> str | None:
        request = {"domain": self._context.domain, **(to or self._task["workflowExecution"])}
        return self._call_until_taken(
            "signal_workflow_execution", signalName=name, input=text, **request
        )

    @property
    def _origin(self) -> Json:
        return {"host": self._context.host_name, "log": self.log, "group": self.group}

    @property
    def _beat_details(self) -> Json:
        succeeded = self.group.get("finished", 0) - ("unconfirmed" in self.group)
        group = {"group": {"finished": succeeded}} if self.group else {}
        return {"host": self._context.host_name, "log": self.log, **group}

    def _send_ahead_if_long(self, text: str) -> str | None:
        """Send a long report ahead in pieces, and return a short one that names them."""
        if payload.fits(text):
            return text
        parcel = Parcel(text)
        for piece in parcel.pieces:
            if refusal := self.signal(names.PIECE_SIGNAL, piece):
                self.fail(Failure(f"Cannot send the plan: {refusal}"))
                return None
        return self.report(Report(parcel=parcel.name))

    def _get_cancel_requested(self) -> bool:
        """Have the decider ask to cancel the activity, since AWS may refuse an unasked cancel.

        Return False if the activity has closed meanwhile.
        """
        request = payload.encode({"activity": self._task["activityId"]})
        beat, token = self._context.swf.record_activity_task_heartbeat, self._task["taskToken"]
        details = payload.encode(self._beat_details)
        # A first refusal may only have meant that the activity had closed.
        has_asked, pause = False, _FIRST_LOOK_SECONDS
        while not self._context.abort.is_set():
            if has_asked or not self._context.refuses_cancels:
                try:
                    if beat(taskToken=token, details=details).get("cancelRequested"):
                        return True
                except aws.AWS_ERRORS as error:
                    if aws.is_refusal(error):
                        self.was_unknown = aws.is_unknown(error)
                        return False
            if not has_asked and (refusal := self.signal(names.WITHDRAW_SIGNAL, request)):
                self.fail(Failure(f"Cannot give the task back: {refusal}"))
                return False
            self._context.abort.wait(pause)
            has_asked, pause = True, min(1.5 * pause, _LONGEST_PAUSE_SECONDS)
        return False

    def _respond(self, operation: str, is_quiet: bool = False, **fields: Any) -> bool:
        token = self._task["taskToken"]
        return not self._call_until_taken(operation, is_quiet, taskToken=token, **fields)

    def _call_until_taken(
        self, operation: str, is_quiet: bool = False, **request: Any
    ) -> str | None:
        """Repeat a call until SWF takes it, or return why it was refused."""

        def tell(error: Exception) -> None:
            logger.warning("%s: %s", self._task["activityId"], aws.explain(error))

        if self._context.abort.is_set():
            return "the worker is stopping"
        call, self.was_unknown = getattr(self._context.swf, operation), False
        try:
            retry(
                lambda: call(**request),
                aws.may_pass,
                tell=tell,
                wait=self._context.abort.wait,
                longest_pause=_LONGEST_PAUSE_SECONDS,
            )
        except aws.AWS_ERRORS as error:
            self.was_unknown = aws.is_unknown(error)
            if not (is_quiet or self.was_unknown):
                tell(error)
            return aws.explain(error)
        return None
