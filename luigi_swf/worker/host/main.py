"""Take jobs from the worker, one at a time: plan here, and start a child for anything else."""

import atexit
import gc
import os
import select
import signal
import socket
import subprocess
import sys
import time
import traceback
from collections import deque
from contextlib import suppress
from functools import partial
from typing import NoReturn

from luigi_swf._pipeline import failures
from luigi_swf._pipeline.session import Session
from luigi_swf._pipeline.storage.parallel import Forks
from luigi_swf._pipeline.transport import private
from luigi_swf._protocol.job import FireJob, PlanJob, RunJob, WorkflowJob
from luigi_swf._protocol.results import Failure, Report
from luigi_swf.worker.host import child, descendants, fork_hygiene, lifeline
from luigi_swf.worker.host.channel import (
    DESCRIPTORS,
    END,
    IMPORTING,
    JOB,
    MOST_AHEAD,
    STARTING,
    Exited,
    Failed,
    JobResult,
    Order,
    OrdersAhead,
    OtherCode,
    Step,
    Taken,
    encode,
    receive,
)
from luigi_swf.worker.host.code_check import CodeCheck
from luigi_swf.worker.host.fork_pool import in_forks
from luigi_swf.worker.host.fork_safety import ForkSafety
from luigi_swf.worker.host.in_host import InHost
from luigi_swf.worker.host.link import Link
from luigi_swf.worker.host.new_interpreter import StartupState


class Host:
    def __init__(self, control: socket.socket, seed: str) -> None:
        self._startup = StartupState(seed)
        self._control = control
        self._session: Session | None = None
        self._children: dict[int, int] = {}  # the channel of each, by pid
        self._interpreters: dict[int, subprocess.Popen[bytes]] = {}  # those that are no forks
        self._in_host: InHost | None = None
        self._safety = ForkSafety()
        self._code = CodeCheck()
        self._killed: deque[tuple[int, float]] = deque(maxlen=1000)
        self._own_output = os.dup(1)  # for between jobs
        self._woken, self._waker = socket.socketpair()
        self._waker.setblocking(False)

    def serve(self) -> None:
        poller = select.poll()
        poller.register(self._control, select.POLLIN)
        poller.register(self._woken, select.POLLIN)
        try:
            while True:
                ready = dict(poller.poll())
                if self._woken.fileno() in ready:
                    self._woken.recv(4096)
                    self._reap()
                if self._control.fileno() in ready:
                    most = DESCRIPTORS * MOST_AHEAD + 1
                    request, descriptors, _, _ = socket.recv_fds(self._control, 1, most)
                    if request == END:
                        fork_hygiene.wait_for_helpers()
                        atexit._run_exitfuncs()
                        fork_hygiene.flush_files()
                    if request in (b"", END):
                        return
                    for descriptor in descriptors:
                        os.set_inheritable(descriptor, False)
                    (self._take_job if request == JOB else self._fork_ahead)(descriptors)
        except Exception:
            traceback.print_exc()
        finally:
            self.end()

    def end(self, *_: object) -> NoReturn:
        """Kill the host and all its children, since the worker has gone.

        Nothing may run on beside the retries of its attempts.
        """
        try:
            signal.signal(signal.SIGIO, signal.SIG_IGN)
            # Their own lifelines may have ended them a moment before ours ended us.
            just_killed = [pid for pid, when in self._killed if when > time.monotonic() - 1]
            descendants.kill(os.getpid(), {*self._children, *just_killed})
            for pid in self._children:
                with suppress(OSError):
                    os.killpg(pid, signal.SIGKILL)
        finally:
            os.killpg(os.getpid(), signal.SIGKILL)
            os._exit(1)

    def _fork_ahead(self, descriptors: list[int]) -> None:
        """Fork for a group's next tasks, as far as the host has them ready and has their code.

        The worker brings any task that gets no fork here again, when its turn comes.
        """
        orders, session, forks = receive(descriptors[-1]), self._session, []
        may_fork = child.has_folder() and session and not self._why_not_fork(descriptors)
        if isinstance(orders, OrdersAhead) and session and may_fork:
            jobs = orders.decode()
            for number, job in enumerate(jobs if self._code.is_known_to_match(jobs[0]) else ()):
                if not session.is_ready(job):
                    break
                own = descriptors[number * DESCRIPTORS : (number + 1) * DESCRIPTORS]
                forks.append(child.Fork(job, session.work(job, orders.info, None), own))
        _close(descriptors[len(forks) * DESCRIPTORS :])
        try:
            self._fork(forks)
        except OSError:
            _close([each for fork in forks for each in fork.descriptors])
        self._watch_children()

    def _take_job(self, descriptors: list[int]) -> None:
        channel, stdout, stderr, _ = descriptors
        order, link = receive(channel), Link(channel)
        try:
            os.dup2(stdout, 1)
            os.dup2(stderr, 2)
            if isinstance(order, Order):
                link.greet(Taken())
                outcome = self._do(order, link, descriptors)
                if outcome is None:
                    return
                fork_hygiene.flush_files()
                link.finish(outcome)
        except ConnectionError:
            pass  # The worker has given the job up.
        finally:
            private.announce_to(None)
            os.dup2(self._own_output, 1)
            os.dup2(self._own_output, 2)
        _close(descriptors)

    def _do(self, order: Order, link: Link, descriptors: list[int]) -> JobResult | None:
        """Return the job's outcome, or None if a child has taken it over."""
        job, info = order.decode(), order.info
        if isinstance(job, FireJob):
            from luigi_swf._pipeline.launch import firing

            return child.outcome_of(partial(firing.do, job, info))
        if self._in_host and not child.has_folder():  # A task may have left us in a temporary one.
            return OtherCode("", info.release_folder)
        check = partial(self._code.after_import, job, info, link.lineage)
        try:
            if not (self._session and self._session.is_loaded(job) and child.has_folder()):
                link.send(Step(IMPORTING))
                if not child.has_folder():
                    return Failed(Failure("The worker's working directory has been removed"))
                if not self._session and (
                    other := self._code.before_import(job, info, link.lineage)
                ):
                    return other
                self._session = self._session or Session(job, info)
                try:
                    self._session.load(job, info, link.lineage)
                except Exception:
                    if other := check():  # Another release need not have the workflow's modules.
                        return other
                    raise
            link.send(Step(STARTING))
            if other := check():
                return other
            is_unplanned = isinstance(job, RunJob) and job.unplanned
            if not order.event and (isinstance(job, PlanJob) or is_unplanned or order.found):
                forks = partial(in_forks, partial(self._why_not_fork, descriptors))
                return self._plan(self._session, job, order, link, forks)
            return self._start_child(self._session, job, order, link, descriptors)
        except BaseException as error:
            return Failed(failures.describe(error))
        finally:
            self._watch_children()

    def _plan(
        self, session: Session, job: WorkflowJob, order: Order, link: Link, forks: Forks
    ) -> JobResult:
        session.find(job, link.lineage)
        link.send(Step())

        def plan() -> Report | Failure:
            result = session.plan(job, order.info, order.found, link.planned, forks)
            if isinstance(result, Report) and result.entries:
                result.release = self._code.for_report(job, order.info)
            return result

        outcome = child.outcome_of(plan)
        gc.collect()  # What is left now gets frozen, and then stays for good.
        # Planning may have imported more.
        return self._code.after_import(job, order.info, link.lineage) or outcome

    def _start_child(
        self, session: Session, job: WorkflowJob, order: Order, link: Link, descriptors: list[int]
    ) -> JobResult | None:
        was_ready = not order.event and session.is_ready(job)
        session.prepare(job, link.lineage, bool(order.event))
        is_in_host = job.runs_in_host and not session.why_not_fork
        why = "" if is_in_host else self._why_not_fork(descriptors)
        # Finding the task may have imported more.
        is_in_doubt = why or not was_ready
        if is_in_doubt and (
            other := self._code.after_import(job, order.info, link.lineage, bool(why))
        ):
            return other
        if is_in_host:
            self._in_host = self._in_host or InHost()
            forks = partial(in_forks, partial(self._why_not_fork, descriptors))
            work = session.work(job, order.info, order.event)
            return self._in_host.do(work, link, descriptors[-1], forks)
        if why:
            order.lineage = link.lineage(job.tasks, everything=True)
            fork_hygiene.flush_files()
            interpreter = self._startup.start(order, descriptors, why)
            self._interpreters[interpreter.pid] = interpreter
            self._adopt(interpreter.pid, descriptors)
        else:
            work = session.work(job, order.info, order.event)
            self._fork([child.Fork(job, work, descriptors, was_ready)])
        return None

    def _watch_children(self) -> None:
        """Have the end of a child wake the host, and reap those that have ended.

        Call after the pipeline's code has run, as that may have set a handler of its own.
        """
        signal.signal(signal.SIGCHLD, _ignore)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        self._reap()

    def _own_descriptors(self) -> set[int]:
        sockets = (self._control, self._woken, self._waker)
        return {*(each.fileno() for each in sockets), self._own_output, *self._children.values()}

    def _why_not_fork(self, descriptors: list[int]) -> str:
        assert self._session
        ours = {*self._own_descriptors(), *descriptors}
        own = self._session.why_not_fork
        return own or self._safety.why_not_fork(self._session.fork_choice, ours)

    def _fork(self, forks: list[child.Fork]) -> None:
        """Start them in order. After an OSError, the list holds those that did not start.

        Call `_watch_children` afterwards.
        """
        if not forks:
            return
        assert self._session
        choice = self._session.fork_choice
        ours = self._own_descriptors().union(*(fork.descriptors for fork in forks))
        fork_hygiene.flush_files()
        # Keeps the collector in a fork from touching, and so copying, the host's pages.
        gc.freeze()
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        pids = []
        try:
            for fork in forks:
                if not (pid := fork_hygiene.fork()):
                    # The host's frames stay on our stack, so its sockets are never closed again.
                    child.run_fork(fork, ours.difference(fork.descriptors), choice)
                pids.append(pid)
        finally:
            for pid in pids:
                self._adopt(pid, forks.pop(0).descriptors)

    def _adopt(self, pid: int, descriptors: list[int]) -> None:
        """Keep the child's channel, to tell the worker if it dies."""
        self._children[pid] = descriptors[0]
        _close(descriptors[1:])

    def _reap(self) -> None:
        for pid in list(self._children):
            status = self._exit_status(pid)
            if status is not None:
                if status:
                    self._killed.append((pid, time.monotonic()))
                _tell_exit(self._children.pop(pid), status)

    def _exit_status(self, pid: int) -> int | None:
        if pid in self._interpreters:
            status = self._interpreters[pid].poll()
            return None if status is None else self._interpreters.pop(pid).returncode
        ended, status = os.waitpid(pid, os.WNOHANG)
        return os.waitstatus_to_exitcode(status) if ended else None


def _tell_exit(channel: int, status: int) -> None:
    with suppress(OSError):
        os.set_blocking(channel, False)
        os.write(channel, encode(Exited(status)))
    os.close(channel)


def _close(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _ignore(*_: object) -> None:
    """Do nothing. Python writes to the wake-up descriptor only for a signal that has a handler."""


def main(control: int, life: int, seed: str) -> None:
    for descriptor in (control, life):
        os.set_inheritable(descriptor, False)
    host = Host(socket.socket(fileno=control), seed)
    # A signal reaches us even in the middle of the pipeline's import.
    signal.signal(signal.SIGIO, host.end)
    if sys.platform == "linux":
        lifeline.watch(life)
    child.set_up_interpreter()
    host.serve()
