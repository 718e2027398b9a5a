"""See one activity through: start its process, kill it at a deadline, and report how it ended."""

import dataclasses
import logging
import math
import signal
import threading
import time
from dataclasses import dataclass
from functools import partial

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.limits import cleanup_seconds
from luigi_swf._protocol.lineage import NewDependencies
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._protocol.surroundings import Surroundings
from luigi_swf._text import one_line
from luigi_swf.worker.answers import Answers
from luigi_swf.worker.child_process import ChildProcess
from luigi_swf.worker.context import WorkerContext
from luigi_swf.worker.host import channel
from luigi_swf.worker.host.channel import Failed, Finished, Interrupted, Order, Planned
from luigi_swf.worker.lease import Lease
from luigi_swf.worker.output import Output

logger = logging.getLogger("luigi_swf.attempts")
_TIMEOUT_EVENT = "event.core.timeout"
_PROCESS_FAILURE_EVENT = "event.core.process_failure"
_SUBMISSIONS = 4
_HANDLER_SECONDS = 30
_UPLOAD_SECONDS = 20
_TICK_SECONDS = 0.1
_OWN_HEARTBEAT_SECONDS = 2


@dataclass
class Killed(Failed):
    """The process crashed, or we end it."""

    event: str | None = None  # the Luigi event to fire for it
    is_left_to_swf: bool = False  # we do not report it, so that SWF records a timeout


@dataclass
class HandedBack:
    reason: str


JobEnd = Finished | Planned | Failed | Interrupted | HandedBack


class Supervisor:
    def __init__(self, context: WorkerContext, task: Json, job: Job) -> None:
        self._context, self._job = context, job
        self._name: str = task["activityId"]
        execution = task["workflowExecution"]
        where = (context.domain, execution["workflowId"], execution["runId"])
        around = Surroundings(
            *where, context.interactive, context.private_flags, context.private_values
        )
        self._order = Order(task["input"], around)
        location = context.logs.location(*where, self._name)
        self._output = Output(context.logs, location)
        self._lease = Lease(context.swf, context.domain, task, job, context.heartbeat_interval)
        self._lease.details = {"host": context.host_name, "log": location}
        self._answers = Answers(context, task, job.format, self._pause)
        # A plan job has no task if it only looks for a worker.
        self._subject = f"Task {job.tasks[0]}" if job.tasks else "Planning"
        self._stops_itself = False
        self._worker_timeout: float = 0
        self._worker_deadline = self._kill_at = math.inf

    def run(self) -> None:
        logger.info("Starting %s", self._name)
        ending = self._carry_out(self._order)
        if isinstance(ending, NewDependencies):
            # The task's own deadlines have ended with its process.
            self._worker_deadline = self._lease.last_sign_of_life = math.inf
            ending = self._carry_out(dataclasses.replace(self._order, found=ending))
        assert not isinstance(ending, NewDependencies)
        is_ours_to_report = not (isinstance(ending, Killed) and ending.is_left_to_swf)
        if is_ours_to_report:
            self._lease.last_sign_of_life = math.inf
        if isinstance(ending, Killed) and ending.event and self._job.kind is JobKind.RUN:
            self._fire(ending.event, ending.failure.reason, keep_lease=is_ours_to_report)
        if isinstance(ending, Failed):
            logger.warning("%s failed: %s", self._name, one_line(ending.failure.summary[:500]))
            self._output.record(ending.failure.traceback or f"{ending.failure.reason}\n")
        upload, give_up = self._output.close(), time.monotonic() + _UPLOAD_SECONDS
        while upload and upload.is_alive() and time.monotonic() < give_up:
            upload.join(_TICK_SECONDS)
            self._lease.beat_if_due()
        if is_ours_to_report:
            self._report(ending)
        elif isinstance(ending, Killed) and not ending.event:
            # We may still be cut off, and that must not keep a draining worker from its exit.
            tell = partial(self._answers.tell_late, self._job, finished=False)
            threading.Thread(target=tell, daemon=True).start()

    def _carry_out(self, order: Order) -> JobEnd | NewDependencies:
        """Give an order to the host. If that dies before it gets to it, give it to the next."""
        job = self._job
        may_use_spare = job.kind is JobKind.RUN and not job.unplanned and not order.found
        for _ in range(_SUBMISSIONS):
            with self._context.hosts.use(job.host, order.around) as host:
                process = ChildProcess(host, order, self._output, may_use_spare)
                try:
                    ending = self._watch(process, may_hand_back=not order.found)
                    if isinstance(ending, Killed) and ending.event == _TIMEOUT_EVENT:
                        self._let_clean_up(process, ending)
                    # Only an attempt that came to its own end may leave detached processes behind.
                    if isinstance(ending, Killed | Interrupted):
                        process.kill_with_descendants()
                finally:
                    process.close()
            is_crash = isinstance(ending, Killed) and ending.event == _PROCESS_FAILURE_EVENT
            if process.is_taken or not is_crash:
                break
            may_use_spare = False
        return ending

    def _let_clean_up(self, process: ChildProcess, ending: Killed) -> None:
        def tick() -> None:
            if not ending.is_left_to_swf:
                self._lease.last_sign_of_life = math.inf
                self._lease.beat_if_due()
            time.sleep(_TICK_SECONDS / 5)

        process.terminate(time.monotonic() + cleanup_seconds(self._job.format), tick)

    def _watch(self, process: ChildProcess, may_hand_back: bool) -> JobEnd | NewDependencies:
        lease, is_told, job = self._lease, False, self._job
        # A time limit must not run out while the host plans for other jobs.
        has_limit = may_hand_back and job.format >= 2 and job.start_to_close
        patience_ends = time.monotonic() + max(1, (job.start_to_close or 0) / 10)
        while True:
            for message in process.messages(_TICK_SECONDS):
                if isinstance(message, channel.Exited):
                    return Interrupted() if is_told else self._crash(message.status)
                if isinstance(message, JobEnd | NewDependencies):
                    return message
                self._take(process, message)
            is_behind_others = not process.is_taken and process.host.users > 1
            if has_limit and is_behind_others and time.monotonic() > patience_ends:
                return HandedBack("its host is busy planning")
            if forced := self._reason_to_kill():
                return forced
            if lease.cancel_requested and process.pid is None:
                return Interrupted()
            if lease.cancel_requested and not is_told:
                is_told = True
                process.request_cancel(interrupt=not self._stops_itself)
                if not self._stops_itself:
                    self._kill_at = time.monotonic() + self._context.cancel_grace
            lease.beat_if_due()
            self._output.upload_if_due()

    def _take(self, process: ChildProcess, message: channel.Message) -> None:
        lease, now = self._lease, time.monotonic()
        if self._job.own_heartbeat and isinstance(message, channel.Running | channel.Heartbeat):
            lease.last_sign_of_life = now
        match message:
            case channel.LineageWanted():
                about = (self._context.swf, self._job, self._order.around, message)
                process.answer(partial(process.host.lineages.answer, *about))
            case channel.Running():
                self._stops_itself, self._worker_timeout = message.stops_itself, message.timeout
                self._worker_deadline = now + (message.timeout or math.inf)
            case channel.Heartbeat():
                lease.interval = min(lease.interval, _OWN_HEARTBEAT_SECONDS)
            case channel.StatusUpdate():
                lease.details[message.kind] = message.text
                self._output.record(f"[{message.kind.replace('_', ' ')}] {message.text}\n")
            case channel.ResourcesKept():
                kept = {"activity": self._name, "keep": message.amounts}
                arguments = (names.RELEASE_SIGNAL, payload.encode(kept, self._job.format))
                threading.Thread(target=self._answers.signal, args=arguments, daemon=True).start()

    def _reason_to_kill(self) -> Killed | Interrupted | None:
        """Every deadline of an attempt is checked here."""
        lease, now = self._lease, time.monotonic()
        subject = self._subject
        is_mute = now >= lease.last_sign_of_life + self._job.heartbeat - lease.interval
        # SWF's clock started first, so its refusal may come just before our own deadline.
        if now >= lease.time_limit - (1 if lease.is_revoked else 0):
            reason = f"{subject} passed its time limit of {self._job.start_to_close} seconds"
            return Killed(Failure(reason), _TIMEOUT_EVENT, is_left_to_swf=True)
        if is_mute and (lease.is_revoked or now >= lease.silence_limit):
            reason = f"{subject} sent no heartbeat for {self._job.heartbeat} seconds"
            return Killed(Failure(reason), _TIMEOUT_EVENT, is_left_to_swf=True)
        if lease.is_revoked or now >= lease.silence_limit or self._context.abort.is_set():
            reason = f"{subject} was killed, because SWF no longer counts it as running"
            return Killed(Failure(reason), is_left_to_swf=True)
        if now >= self._worker_deadline:
            reason = f"{subject} timed out after {self._worker_timeout} seconds and was terminated."
            return Killed(Failure(reason), _TIMEOUT_EVENT)
        return Interrupted() if now >= self._kill_at else None

    def _crash(self, status: int | None) -> Killed:
        how = f"with exit code {status}"
        if status is None:
            how = "with the interpreter that holds the pipeline; see its log"
        elif status < 0:
            how += f" ({signal.strsignal(-status)})"
        reason = f"{self._subject} died unexpectedly {how}"
        return Killed(Failure(reason), _PROCESS_FAILURE_EVENT)

    def _fire(self, event: str, message: str, keep_lease: bool) -> None:
        """Run Luigi's handlers for an attempt that could not, in a process of their own."""
        order = dataclasses.replace(self._order, event=[event, message])
        deadline = time.monotonic() + _HANDLER_SECONDS
        with self._context.hosts.use(self._job.host, order.around) as host:
            process = ChildProcess(host, order, self._output, may_use_spare=False)
            try:
                while time.monotonic() < deadline and not self._context.abort.is_set():
                    for each in process.messages(_TICK_SECONDS):
                        if isinstance(each, channel.JobResult):
                            return
                        self._take(process, each)
                    if keep_lease:
                        self._lease.beat_if_due()
                process.kill_with_descendants()
            finally:
                process.close()

    def _report(self, ending: JobEnd) -> None:
        answers = self._answers
        answers.log = self._output.location
        match ending:
            case Failed():
                if not answers.fail(ending.failure):
                    answers.tell_late(self._job, finished=False)
            case HandedBack():
                answers.hand_back(ending.reason)
            case Interrupted():
                logger.info("%s was cancelled", self._name)
                answers.cancel(answers.report(Report()))
            case Planned() if self._job.kind is JobKind.RUN:
                logger.info("%s waits", self._name)
                answers.cancel(ending.text)
            case Planned():
                logger.info("Finished %s", self._name)
                answers.complete(ending.text)
            case Finished() if ending.report.incomplete:
                answers.cancel(answers.report(ending.report))
            case Finished():
                logger.info("Finished %s", self._name)
                if not answers.complete(answers.report(ending.report)):
                    answers.tell_late(self._job, finished=True)

    def _pause(self, seconds: float) -> bool:
        self._lease.beat_if_due()
        return self._context.abort.wait(min(seconds, self._lease.interval))
