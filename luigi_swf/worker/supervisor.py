"""See one job's process through: start it, watch it, and kill it at a deadline.

Nothing here may wait for the network, a file or a stream while the process lives.
"""

import dataclasses
import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from functools import partial

from luigi_swf._protocol.job import FireJob, Job, NotifyJob, RunJob, WorkflowJob
from luigi_swf._protocol.limits import CLEANUP_SECONDS
from luigi_swf._protocol.lineage import NewDependencies
from luigi_swf._protocol.names import ALERT_LIST
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.results import CUT_OFF, OVERRAN, Failure, Report
from luigi_swf._swf import aws, history
from luigi_swf._text import one_line
from luigi_swf.errors import ServiceError
from luigi_swf.worker import notices
from luigi_swf.worker.child_process import ChildProcess
from luigi_swf.worker.context import WorkerContext
from luigi_swf.worker.endings import (
    PROCESS_FAILURE_EVENT,
    TIMEOUT_EVENT,
    Crashed,
    HandedBack,
    JobEnd,
    Killed,
    Unable,
)
from luigi_swf.worker.host import channel
from luigi_swf.worker.host.channel import Failed, Finished, Interrupted, Order, OtherCode
from luigi_swf.worker.host_process import ChildPipes, HostProcess
from luigi_swf.worker.lease import Lease
from luigi_swf.worker.log_file import LogFile
from luigi_swf.worker.output import Output
from luigi_swf.worker.progress_file import ProgressFile

logger = logging.getLogger("luigi_swf.attempts")
_SUBMISSIONS = 4
_HANDLER_SECONDS = 30
_TICK_SECONDS = 0.1
_OWN_HEARTBEAT_SECONDS = 2
_SHUTDOWN_SECONDS = 1
_UNANSWERED = "SWF does not answer its reads"
_NOT_OURS = "it cannot load this pipeline, which may be another team's"
_Watched = JobEnd | NewDependencies | OtherCode


class Supervisor:
    def __init__(
        self,
        context: WorkerContext,
        lease: Lease,
        job: Job,
        order: Order,
        name: str,
        listener: Callable[[channel.Message | None], None],
        take_fork: Callable[[HostProcess], ChildPipes | None] | None = None,
    ) -> None:
        """`name` is that of its log. The listener gets each message, and None now and then."""
        self._context, self._lease, self._job, self._order = context, lease, job, order
        self._name, self._listener, info = name, listener, order.info
        self._take_fork = take_fork
        self.log_location = context.logs.location(info.domain, info.workflow_id, info.run_id, name)
        self._log = LogFile(context.logs, self.log_location)
        self._progress = ProgressFile(context.logs, self.log_location)
        fields = {"workflow": info.workflow_id, "activity": name}
        self._output = Output(self._log, fields if context.prints_json else None)
        # A plan job has no task if it only looks for a worker.
        tasks = job.tasks if isinstance(job, WorkflowJob) else []
        self._subject = f"Task {tasks[0]}" if tasks else "Planning"
        self._has_own_heartbeat = isinstance(job, RunJob) and job.own_heartbeat
        self._stops_itself = False
        self._is_cut_short = False  # its run() may have begun, and has not told how it ended
        self._worker_timeout: float = 0
        self._worker_deadline = self._kill_at = self._evicted_at = math.inf

    def finish(self, ending: JobEnd) -> str | None:
        """Do what is left once the process has ended. Return where its log is, if it has one."""
        self._progress.close()
        if isinstance(ending, Killed) and ending.event and isinstance(self._job, RunJob):
            self._fire(ending.event, ending.failure.reason)
        if isinstance(ending, Unable) and ending.is_routine:
            logger.info("Handing %s back: %s", self._name, ending.failure.reason)
        elif isinstance(ending, Failed | Unable):
            failure = ending.failure
            logger.warning("%s failed: %s", self._name, one_line(failure.summary[:500]))
            self._log.add(failure.traceback or f"{failure.reason}\n")
        self._output.close()
        return self._log.location

    def run(self) -> JobEnd:
        logger.info("Starting %s", self._name)
        try:
            if isinstance(self._job, NotifyJob) and self._job.notices_at:
                with aws.explained():
                    whole = notices.filled_in(self._context.swf, self._job, self._order.info)
                self._order.job = whole.encode()
            if isinstance(self._job, FireJob) and (after := self._job.firing.get("after")):
                with aws.explained():
                    closed_at = history.closed_at(self._context.swf, self._context.domain, *after)
                found: Json = {"is_busy": True} if closed_at is None else {"closed_at": closed_at}
                return Finished(Report(fired=found))
            ending = self._carry_out(self._order)
            if isinstance(ending, NewDependencies):
                # The task's own deadlines have ended with its process.
                self._is_cut_short = False
                self._worker_deadline = self._lease.last_sign_of_life = math.inf
                ending = self._carry_out(dataclasses.replace(self._order, found=ending))
        except (OSError, RuntimeError, ServiceError) as error:
            ending = self._unable(Failure(f"The worker cannot run the attempt: {error}"))
            ending = HandedBack(_UNANSWERED) if history.is_unanswered(error) else ending
        assert not isinstance(ending, NewDependencies)
        if isinstance(ending, HandedBack | Unable):
            ending.is_cut_short = self._is_cut_short
        return ending

    def _carry_out(self, order: Order) -> JobEnd | NewDependencies:
        """Give an order to the host. If that dies before it gets to it, give it to the next."""
        job, take_fork = self._job, None if order.found else self._take_fork
        began = time.monotonic()
        for _ in range(_SUBMISSIONS):
            with self._context.hosts.use(job.host, order.info, job.runs_in_host) as host:
                if not self._lease.wait_until_fresh():
                    return self._given_up("was not started")
                order.info.release_folder = host.release_folder
                # The worker's name for its release does not go with the link.
                is_named = host.release_folder == self._context.hosts.first_target
                order.info.release_name = self._context.release_name * is_named
                pipes = (take_fork and take_fork(host)) or host.submit(order)
                try:
                    with self._process(host, pipes) as process:
                        ending = self._watch(process, may_hand_back=not order.found)
                        self._end(process, ending)
                finally:
                    host.is_retired |= isinstance(job, FireJob)
                if isinstance(ending, OtherCode):
                    if ending.folder is None:
                        return self._has_other_code(ending)
                    self._context.hosts.replace(host, ending.folder)
                    failure, take_fork = Failure("The pipeline's code keeps changing"), None
                    continue
                if self._is_evicted(ending):
                    return HandedBack("its drain has timed out")
                if not isinstance(ending, Failed) or type(ending) is Killed:
                    return ending
                if self._is_shutdown(process, ending):
                    return HandedBack("it is shutting down")
                if host.lineages.unanswered_at > began and not process.has_begun:
                    return HandedBack(_UNANSWERED)
                # A module that is missing in run() is the task's own failure: it has begun.
                failure = ending.failure
                if process.step or (failure.missing_module and not process.has_begun):
                    # The next host may find it mended.
                    host.is_retired |= process.step == channel.IMPORTING
                    if process.step == channel.IMPORTING and job.task_list == ALERT_LIST:
                        return Unable(Failure(_NOT_OURS), is_routine=True)
                    return self._unable(failure)
            if process.is_taken:
                return ending
            take_fork = None
        return self._unable(failure)

    @contextmanager
    def _process(self, host: HostProcess, pipes: ChildPipes) -> Iterator[ChildProcess]:
        """Yield the job's process, and kill it with its descendants if the block raises."""
        process = ChildProcess(host, pipes, self._order.info.workflow_id, self._output)
        with closing(process):
            try:
                yield process
            except BaseException:
                process.kill_with_descendants()
                raise

    def _end(self, process: ChildProcess, ending: _Watched) -> None:
        """Kill what is left of an attempt, as its ending calls for.

        Only an attempt that succeeded or yielded may leave detached processes behind.
        """
        if isinstance(ending, Killed) and ending.event == TIMEOUT_EVENT:
            if not ending.is_left_to_swf:
                self._lease.last_sign_of_life = math.inf
            with suppress(OSError):  # It is killed all the same, and has still timed out.
                process.terminate(time.monotonic() + CLEANUP_SECONDS)
        is_cut_short = isinstance(ending, Killed | Interrupted)
        # As under Luigi's single worker, a task that only raises leaves a reused process standing.
        stays = process.is_the_host and type(ending) is Failed
        if is_cut_short or (
            process.has_begun and isinstance(ending, Failed | HandedBack) and not stays
        ):
            process.kill_with_descendants(isinstance(ending, Failed) and ending.is_childless)

    def _is_evicted(self, ending: JobEnd | NewDependencies) -> bool:
        """Tell whether the end of a drain has interrupted the task.

        An interrupted task may also end with an error of its own clean-up.
        """
        was_interrupted = isinstance(ending, Interrupted) or (
            type(ending) is Failed and self._evicted_at < math.inf
        )
        return (
            was_interrupted
            and self._context.drain_is_over.is_set()
            and not self._lease.cancel_requested
        )

    def _is_shutdown(self, process: ChildProcess, ending: Failed) -> bool:
        """Tell whether SIGTERM has gone to all our processes, which it reaches in any order."""
        draining, status = self._context.draining, getattr(ending, "status", 0)

        def is_hit() -> bool:
            return status == -signal.SIGTERM or process.host.has_died

        def is_certain() -> bool:
            return process.host.was_terminated or (draining.is_set() and is_hit())

        if not self._context.has_peers or not (draining.is_set() or is_hit()):
            return False
        deadline = time.monotonic() + _SHUTDOWN_SECONDS
        while not is_certain() and time.monotonic() < deadline:
            time.sleep(_TICK_SECONDS / 5)
        return is_certain()

    def _unable(self, failure: Failure) -> JobEnd:
        return Unable(failure) if self._context.has_peers else Failed(failure)

    def _has_other_code(self, found: OtherCode) -> Unable:
        name = self._order.info.release_name
        what = f"version of the module {found.module}" if found.module else "release"
        reason = f"it has another {what}" + f" ({name})" * bool(name)
        return Unable(Failure(reason), has_other_code=True, is_routine=True)

    def _watch(self, process: ChildProcess, may_hand_back: bool) -> _Watched:
        lease, is_told, job = self._lease, False, self._job
        # A time limit must not run out while the host plans for other jobs.
        has_limit = may_hand_back and job.start_to_close
        patience_ends = lease.now() + max(1, (job.start_to_close or 0) / 10)
        while True:
            for message in process.messages(_TICK_SECONDS):
                if isinstance(message, channel.Exited):
                    return Interrupted() if is_told else self._crash(message.status)
                if isinstance(message, _Watched):
                    return message
                self._take(process, message)
            is_behind_others = not (process.is_taken or process.pid) and process.host.users > 1
            if has_limit and is_behind_others and lease.now() > patience_ends:
                return HandedBack("its host is busy planning")
            if self._import_hangs(process):
                process.kill_with_descendants()
                return Failed(Failure(f"Importing the pipeline took over {job.import_limit} s"))
            if forced := self._reason_to_kill():
                return forced
            is_evicted = self._context.drain_is_over.is_set()
            must_stop = is_evicted or lease.cancel_requested
            if must_stop and not process.has_begun:
                return Interrupted()
            if process.pid and not process.has_begun:
                self._is_cut_short = isinstance(job, RunJob)
                process.begin()
            if is_evicted:
                self._evicted_at = min(self._evicted_at, lease.now())
            # A task that stops itself gets the first half of the grace to do so.
            grace, has_waited = self._context.cancel_grace, False
            if is_evicted and self._stops_itself:
                grace /= 2
                has_waited = lease.now() >= self._evicted_at + grace
            interrupts = has_waited or (must_stop and not self._stops_itself)
            if interrupts and self._kill_at == math.inf:
                is_told, self._kill_at = True, lease.now() + grace
                process.request_cancel(interrupt=True)
            elif must_stop and not is_told:
                is_told = True
                process.request_cancel(interrupt=False)
            self._log.upload_if_due()
            self._listener(None)

    def _import_hangs(self, process: ChildProcess) -> bool:
        is_importing = process.step == channel.IMPORTING and self._context.has_peers
        return is_importing and time.monotonic() > process.step_began + self._job.import_limit

    def _take(self, process: ChildProcess, message: channel.Message) -> None:
        lease, now = self._lease, self._lease.now()
        if self._has_own_heartbeat and isinstance(message, channel.Running | channel.Heartbeat):
            lease.last_sign_of_life = now
        match message:
            case channel.LineageWanted() if isinstance(self._job, WorkflowJob):
                about = (self._context.swf, self._job, self._order.info, message)
                process.answer(partial(process.host.lineages.answer, *about))
            case channel.Running():
                self._stops_itself, self._worker_timeout = message.stops_itself, message.timeout
                self._worker_deadline = now + (message.timeout or math.inf)
            case channel.Heartbeat():
                lease.interval = min(lease.interval, _OWN_HEARTBEAT_SECONDS)
            case channel.StatusUpdate():
                self._progress.set(message.kind, message.text)
                lease.details[message.kind] = message.text
                self._log.add(f"[{message.kind.replace('_', ' ')}] {message.text}\n")
            case _:
                self._listener(message)

    def _reason_to_kill(self) -> Killed | Interrupted | None:
        """Check every deadline of an attempt, and return the ending for one that has passed."""
        lease, job, now = self._lease, self._job, self._lease.now()
        has_lapsed = lease.is_revoked or now >= lease.silence_limit
        # SWF's clock started first, so its refusal may come just before our own deadline.
        if now >= lease.time_limit - (1 if lease.is_revoked else 0):
            return self._overran("swf_start_to_close_timeout", job.start_to_close)
        if now >= lease.last_sign_of_life + job.heartbeat - (lease.interval if has_lapsed else 0):
            return self._overran("swf_heartbeat_timeout", job.heartbeat)
        if has_lapsed or self._context.abort.is_set():
            return self._given_up("was killed")
        if now >= self._worker_deadline:
            reason = f"timed out after {self._worker_timeout} seconds and was terminated."
            return Killed(Failure(f"{self._subject} {reason}"), TIMEOUT_EVENT)
        return Interrupted() if now >= self._kill_at else None

    def _overran(self, attribute: str, seconds: int | None) -> Killed:
        failure = Failure.overran(attribute, seconds)
        return Killed(failure, TIMEOUT_EVENT, self._job.is_timed_by_swf, OVERRAN)

    def _given_up(self, what: str) -> Killed:
        is_cut_off = time.monotonic() >= self._lease.silence_limit
        cause = "could not be reached" if is_cut_off else "no longer counts it as running"
        failure = Failure(f"{self._subject} {what}, because SWF {cause}")
        return Killed(failure, is_left_to_swf=True, why=CUT_OFF if is_cut_off else "")

    def _crash(self, status: int | None) -> Crashed:
        how = f"with exit code {status}"
        if status is None:
            how = "with the interpreter that holds the pipeline; see its log"
        elif status < 0:
            how += f" ({signal.strsignal(-status)})"
        reason = f"{self._subject} died unexpectedly {how}"
        return Crashed(Failure(reason), PROCESS_FAILURE_EVENT, status=status)

    def _fire(self, event: str, message: str) -> None:
        """Run Luigi's handlers for an attempt that could not, in a process of their own."""
        order = dataclasses.replace(self._order, event=[event, message])
        deadline = time.monotonic() + _HANDLER_SECONDS
        with (
            suppress(OSError, RuntimeError),
            self._context.hosts.use(self._job.host, order.info, self._job.runs_in_host) as host,
            self._process(host, host.submit(order)) as process,
        ):
            while time.monotonic() < deadline and not self._context.abort.is_set():
                for each in process.messages(_TICK_SECONDS):
                    if isinstance(each, channel.JobResult):
                        return
                    self._take(process, each)
                if process.pid and not process.has_begun:
                    process.begin()
            process.kill_with_descendants()
