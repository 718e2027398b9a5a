"""See one activity through: start it, watch its deadlines, and report how it ended."""

import dataclasses
import logging
import math
import signal
import socket
import threading
import time
from dataclasses import dataclass, field
from typing import Any

from luigi_swf import aws, polling
from luigi_swf.protocol import names, payload
from luigi_swf.protocol.messages import Envelope, Failure, Job, Kind, Report
from luigi_swf.protocol.payload import Json
from luigi_swf.task_logs import LogStore
from luigi_swf.terminal import one_line
from luigi_swf.worker.hosts import Hosts
from luigi_swf.worker.lease import Lease
from luigi_swf.worker.output import Output
from luigi_swf.worker.process import Process

logger = logging.getLogger("luigi_swf.attempts")
_TIMEOUT_EVENT = "event.core.timeout"
_PROCESS_FAILURE_EVENT = "event.core.process_failure"
_HANDLER_SECONDS = 30
_UPLOAD_SECONDS = 20
_TICK_SECONDS = 0.1
_OWN_HEARTBEAT_SECONDS = 2


@dataclass
class Workplace:
    """What all of a worker's slots share."""

    swf: Any
    domain: str
    hosts: Hosts
    logs: LogStore
    cancel_grace: float
    heartbeat_interval: float = 10
    interactive: bool = False
    private_flags: Json = field(default_factory=dict)
    private_values: dict[str, str] = field(default_factory=dict)
    abort: threading.Event = field(default_factory=threading.Event)
    host_name: str = field(default_factory=socket.gethostname)


class Supervisor:
    def __init__(self, workplace: Workplace, task: Json, job: Job) -> None:
        self._place, self._task, self._job = workplace, task, job
        self._name: str = task["activityId"]
        execution = task["workflowExecution"]
        self._envelope = Envelope(
            task["input"],
            workplace.domain,
            execution["workflowId"],
            execution["runId"],
            workplace.interactive,
            workplace.private_flags,
            workplace.private_values,
        )
        location = workplace.logs.location(
            workplace.domain, execution["workflowId"], execution["runId"], self._name
        )
        self._output = Output(workplace.logs, location)
        self._lease = Lease(
            workplace.swf, workplace.domain, task, job, workplace.heartbeat_interval
        )
        self._lease.details = {"host": workplace.host_name, "log": location}
        self._stops_itself = False
        self._worker_timeout: float = 0
        self._worker_deadline = self._kill_at = math.inf

    def run(self) -> None:
        logger.info("Starting %s", self._name)
        with self._place.hosts.use(self._job.host) as host:
            process = Process(host, self._job, self._envelope, self._output)
            try:
                outcome = self._watch(process)
                # Only an attempt that came to its own end may leave detached processes behind.
                if outcome.keys() & ("cancelled", "event", "silent"):
                    process.kill_with_descendants()
            finally:
                process.close()
        if not outcome.get("silent"):
            self._lease.last_sign_of_life = math.inf
        if "event" in outcome and self._job.kind is Kind.RUN:
            self._fire(outcome["event"], outcome["failure"]["reason"], not outcome.get("silent"))
        failure = Failure(**outcome["failure"]) if "failure" in outcome else None
        if failure:
            logger.warning("%s failed: %s", self._name, one_line(failure.summary[:500]))
            self._output.record(failure.traceback or f"{failure.reason}\n")
        upload, give_up = self._output.close(), time.monotonic() + _UPLOAD_SECONDS
        while upload and upload.is_alive() and time.monotonic() < give_up:
            upload.join(_TICK_SECONDS)
            self._lease.beat_if_due()
        if not outcome.get("silent"):
            self._report(outcome, failure)

    def _watch(self, process: Process) -> Json:
        lease, is_told = self._lease, False
        while True:
            for message in process.messages(_TICK_SECONDS):
                if "outcome" in message:
                    outcome: Json = message["outcome"]
                    return outcome
                if "exit" in message:
                    return {"cancelled": True} if is_told else self._crash(message["exit"])
                self._take(message)
            if forced := self._reason_to_kill():
                return forced
            if lease.cancel_requested and process.pid is None:
                return {"cancelled": True}
            if lease.cancel_requested and not is_told:
                is_told = True
                process.request_cancel(interrupt=not self._stops_itself)
                if not self._stops_itself:
                    self._kill_at = time.monotonic() + self._place.cancel_grace
            lease.beat_if_due()
            self._output.upload_if_due()

    def _take(self, message: Json) -> None:
        lease, now = self._lease, time.monotonic()
        if running := message.get("running"):
            self._stops_itself, self._worker_timeout = running["stops_itself"], running["timeout"]
            self._worker_deadline = now + (self._worker_timeout or math.inf)
        if self._job.own_heartbeat and (running or "beat" in message):
            lease.last_sign_of_life = now
        if "beat" in message:
            lease.interval = min(lease.interval, _OWN_HEARTBEAT_SECONDS)
        for kind in message.keys() & ("tracking_url", "status", "progress"):
            lease.details[kind] = message[kind]
            self._output.record(f"[{kind.replace('_', ' ')}] {message[kind]}\n")
        if "keep" in message:
            release = payload.encode({"activity": self._name, "keep": message["keep"]})
            arguments = (names.RELEASE_SIGNAL, release)
            threading.Thread(target=self._signal, args=arguments, daemon=True).start()

    def _reason_to_kill(self) -> Json | None:
        """An outcome that is `silent` is left for SWF to record as a timeout."""
        lease, now = self._lease, time.monotonic()
        subject = f"Task {self._job.tasks[0]}"
        is_mute = now >= lease.last_sign_of_life + self._job.heartbeat - lease.interval
        # SWF's clock started first, so its refusal may come just before our own deadline.
        if now >= lease.time_limit - (1 if lease.is_revoked else 0):
            reason = f"{subject} passed its time limit of {self._job.start_to_close} seconds"
        elif is_mute and (lease.is_revoked or now >= lease.silence_limit):
            reason = f"{subject} sent no heartbeat for {self._job.heartbeat} seconds"
        elif lease.is_revoked or now >= lease.silence_limit or self._place.abort.is_set():
            reason = f"{subject} was killed, because SWF no longer counts it as running"
            return {"failure": {"reason": reason}, "silent": True}
        elif now >= self._worker_deadline:
            reason = f"{subject} timed out after {self._worker_timeout} seconds and was terminated."
            return {"failure": {"reason": reason}, "event": _TIMEOUT_EVENT}
        else:
            return {"cancelled": True} if now >= self._kill_at else None
        return {"failure": {"reason": reason}, "event": _TIMEOUT_EVENT, "silent": True}

    def _crash(self, status: int | None) -> Json:
        how = f"with exit code {status}"
        if status is None:
            how = "with the interpreter that holds the pipeline; see the worker's error log"
        elif status < 0:
            how += f" ({signal.strsignal(-status)})"
        reason = f"Task {self._job.tasks[0]} died unexpectedly {how}"
        return {"failure": {"reason": reason}, "event": _PROCESS_FAILURE_EVENT}

    def _fire(self, event: str, message: str, keep_lease: bool) -> None:
        """Run Luigi's handlers for an attempt that could not, in a process of their own."""
        envelope = dataclasses.replace(self._envelope, event=[event, message])
        deadline = time.monotonic() + _HANDLER_SECONDS
        with self._place.hosts.use(self._job.host) as host:
            process = Process(host, self._job, envelope, self._output)
            try:
                while time.monotonic() < deadline and not self._place.abort.is_set():
                    if any(m.keys() & ("outcome", "exit") for m in process.messages(_TICK_SECONDS)):
                        return
                    if keep_lease:
                        self._lease.beat_if_due()
                process.kill_with_descendants()
            finally:
                process.close()

    def _report(self, outcome: Json, failure: Failure | None) -> None:
        swf, token = self._place.swf, self._task["taskToken"]
        facts: Json = {"host": self._place.host_name, "log": self._output.location}
        if failure:
            fields = dataclasses.replace(failure, **facts).encode()
            self._insist(swf.respond_activity_task_failed, taskToken=token, **fields)
            return
        text = outcome.get("plan") or Report(**outcome.get("report", {}), **facts).encode()
        if not payload.fits(text):
            parcel = payload.Parcel(text)
            for piece in parcel.pieces:
                self._lease.beat_if_due()
                if refusal := self._signal(names.PIECE_SIGNAL, piece):
                    self._report({}, Failure(f"Cannot send the plan: {refusal}"))
                    return
            text = Report(parcel=parcel.name, **facts).encode()
        # A suspension counts as neither a completion nor a failure in CloudWatch.
        if "cancelled" in outcome or ("plan" in outcome and self._job.kind is Kind.RUN):
            logger.info("%s %s", self._name, "waits" if "plan" in outcome else "was cancelled")
            self._insist(swf.respond_activity_task_canceled, taskToken=token, details=text)
        else:
            logger.info("Finished %s", self._name)
            self._insist(swf.respond_activity_task_completed, taskToken=token, result=text)

    def _signal(self, name: str, text: str) -> str | None:
        place, execution = self._place, self._task["workflowExecution"]
        send = place.swf.signal_workflow_execution
        return self._insist(send, domain=place.domain, signalName=name, input=text, **execution)

    def _insist(self, call: Any, **request: str) -> str | None:
        """Repeat a call until SWF takes it, or return why it was refused."""
        pauses = polling.pauses()
        while not self._place.abort.is_set():
            try:
                call(**request)
            except aws.AWS_ERRORS as error:
                logger.warning("%s: %s", self._name, aws.explain(error))
                if aws.is_refusal(error):
                    return aws.explain(error)
            else:
                return None
            self._lease.beat_if_due()
            self._place.abort.wait(min(next(pauses), self._lease.interval))
        return "the worker is stopping"
