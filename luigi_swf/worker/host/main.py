"""Take jobs from the worker, one at a time: plan here, and start a child for anything else."""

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

from luigi_swf._pipeline import failures, lookahead, private
from luigi_swf._pipeline.session import Session
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.results import Failure
from luigi_swf.worker.host import child, descendants, fork_hygiene, lifeline, thread_repairs
from luigi_swf.worker.host.channel import (
    AHEAD,
    DESCRIPTORS,
    IMPORTING,
    JOB,
    MOST_SPARES,
    STARTING,
    Exited,
    Failed,
    JobResult,
    Order,
    OrdersAhead,
    Step,
    Taken,
    encode,
    receive,
)
from luigi_swf.worker.host.fork_safety import ForkSafety
from luigi_swf.worker.host.helpers import Helpers
from luigi_swf.worker.host.huge_pages import HugePages
from luigi_swf.worker.host.link import Link
from luigi_swf.worker.host.new_interpreter import StartupState

_CLEAN_EXIT = encode(Exited(0))


class Host:
    def __init__(self, control: socket.socket, seed: str) -> None:
        self._startup = StartupState(seed)
        self._control = control
        self._session: Session | None = None
        self._children: dict[int, int] = {}  # the channel of each, by pid
        self._interpreters: dict[int, subprocess.Popen[bytes]] = {}  # those that are no forks
        self._safety, self._huge_pages = ForkSafety(), HugePages()
        self._killed: deque[tuple[int, float]] = deque(maxlen=1000)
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
                    most = DESCRIPTORS * MOST_SPARES + 1
                    request, descriptors, _, _ = socket.recv_fds(self._control, 1, most)
                    if not request:
                        return
                    self._obey(request, descriptors)
        except Exception:
            traceback.print_exc()
        finally:
            self.end()

    def end(self, *_: object) -> NoReturn:
        """The worker has gone. Leave nothing that could run beside the retries of its attempts."""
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

    def _obey(self, request: bytes, descriptors: list[int]) -> None:
        for descriptor in descriptors:
            os.set_inheritable(descriptor, False)
        if request == JOB:
            self._take_job(descriptors)
        elif not self._session or self._objection(descriptors):
            _close(descriptors)  # The worker will bring those jobs to us.
        else:
            starts = range(0, len(descriptors) - (request == AHEAD), DESCRIPTORS)
            forks = [child.Fork(self._session, descriptors[n : n + DESCRIPTORS]) for n in starts]
            if len(forks) == MOST_SPARES:  # So many more may follow.
                self._huge_pages.update()
            self._fork(self._with_orders(forks, descriptors[-1]) if request == AHEAD else forks)

    def _with_orders(self, forks: list[child.Fork], descriptor: int) -> list[child.Fork]:
        """If a job needs work in the host, the worker will bring it again when its turn comes."""
        orders = receive(descriptor)
        os.close(descriptor)
        if isinstance(orders, OrdersAhead):
            for fork, position in zip(forks, orders.positions, strict=True):
                order = Order(orders.job, orders.around, position=position)
                if fork.session.is_ready(job := order.decode()):
                    fork.take(job, order)
                    fork.waits = True
        _close([n for fork in forks if not fork.waits for n in fork.descriptors])
        return [fork for fork in forks if fork.waits]

    def _take_job(self, descriptors: list[int]) -> None:
        channel, stdout, stderr, _ = descriptors
        order, link = receive(channel), Link(channel)
        try:
            # The worker masks these pipes. They stay ours until the next job.
            os.dup2(stdout, 1)
            os.dup2(stderr, 2)
            if isinstance(order, Order):
                link.greet(encode(Taken()))
                outcome = self._do(order, link, descriptors)
                if outcome is None:
                    return
                fork_hygiene.flush_files()
                link.finish(outcome)
        except ConnectionError:
            pass  # The worker has given the job up.
        finally:
            private.listener = None
        _close(descriptors)

    def _do(self, order: Order, link: Link, descriptors: list[int]) -> JobResult | None:
        """Return the job's outcome, or None if a child has taken it over."""
        job, around = order.decode(), order.around
        if job.kind is JobKind.FIRE:
            from luigi_swf._pipeline import firing

            return child.outcome_of(job, partial(firing.do, job, around))
        try:
            if not (self._session and self._session.is_loaded(job) and child.has_folder()):
                link.send(Step(IMPORTING))
                if not child.has_folder():
                    return Failed(Failure("The worker's working directory has been removed"))
                self._session = self._session or Session(job, around)
                self._session.load(job, around, link.lineage)
            link.send(Step(STARTING))
            if not order.event and (job.kind is JobKind.PLAN or job.unplanned or order.found):
                lookahead.forks = Helpers(partial(self._objection, descriptors))
                return self._plan(self._session, job, order, link)
            self._start_child(self._session, job, order, link, descriptors)
            return None
        except BaseException as error:
            return Failed(failures.describe(error))
        finally:
            lookahead.forks = None
            self._watch_children()

    def _plan(self, session: Session, job: Job, order: Order, link: Link) -> JobResult:
        session.find(job, link.lineage)
        link.send(Step())
        plan = partial(session.plan, job, order.around, order.found, link.planned)
        outcome = child.outcome_of(job, plan)
        gc.collect()  # What is left now gets frozen, and then stays for good.
        # A fork that replaced an entry of this cache would copy the page of the name that it held.
        sys._clear_type_cache()
        return outcome

    def _start_child(
        self, session: Session, job: Job, order: Order, link: Link, descriptors: list[int]
    ) -> None:
        suits_spares = not order.event and session.is_ready(job)
        session.prepare(job, link.lineage, bool(order.event))
        if why := self._objection(descriptors):
            order.lineage = session.hand_over(job, link.lineage)
            fork_hygiene.flush_files()
            interpreter = self._startup.start(order, descriptors, why)
            self._interpreters[interpreter.pid] = interpreter
            self._adopt(interpreter.pid, descriptors)
        else:
            fork = child.Fork(session, descriptors)
            fork.take(job, order)
            fork.suits_spares = suits_spares
            self._fork([fork])

    def _watch_children(self) -> None:
        """Call after the pipeline's code has run, as that may have set a handler of its own."""
        signal.signal(signal.SIGCHLD, _ignore)
        signal.set_wakeup_fd(self._waker.fileno(), warn_on_full_buffer=False)
        self._reap()

    def _objection(self, descriptors: list[int]) -> str:
        assert self._session
        sockets = (self._control, self._woken, self._waker)
        ours = {*(each.fileno() for each in sockets), *self._children.values(), *descriptors}
        return self._safety.objection(self._session.fork_choice, ours)

    def _fork(self, forks: list[child.Fork]) -> None:
        fork_hygiene.flush_files()
        # Keeps the collector in a fork from touching, and so copying, the host's pages.
        gc.freeze()
        # Whatever a fork does for itself copies pages, so this is done once for all of them.
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        try:
            with thread_repairs.left_out_if_alone():
                self._fork_each(forks)
        finally:
            self._watch_children()

    def _fork_each(self, forks: list[child.Fork]) -> None:
        """Between two forks the host does next to nothing, since each page it writes is copied."""
        sockets = [each.fileno() for each in (self._control, self._woken, self._waker)]
        ours = {
            *sockets,
            *self._children.values(),
            *(n for each in forks for n in each.descriptors),
        }
        for fork in forks:
            fork.unwanted = ours.difference(fork.descriptors)
        pids: list[int] = []
        try:
            for fork in forks:
                if not (pid := fork_hygiene.fork()):
                    # The host's frames stay on our stack, so its sockets are never closed again.
                    child.run_fork(fork)
                pids.append(pid)
        except OSError:
            if fork.job and not fork.waits:
                raise
            # The worker will do without these.
            _close([n for each in forks[len(pids) :] for n in each.descriptors])
        for pid, fork in zip(pids, forks, strict=False):
            self._adopt(pid, fork.descriptors)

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
        os.write(channel, _CLEAN_EXIT if status == 0 else encode(Exited(status)))
    os.close(channel)


def _close(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _ignore(*_: object) -> None:
    """Python writes to the wake-up descriptor only for a signal that has a handler."""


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
