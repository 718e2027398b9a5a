"""The life of one child of a host: it does one job and reports."""

import atexit
import os
import signal
import sys
from collections.abc import Callable
from typing import Any, NoReturn

from luigi_swf._pipeline import failures, lookahead, private, reporting
from luigi_swf._pipeline.session import Session
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.lineage import NewDependencies
from luigi_swf._protocol.results import Failure, Report
from luigi_swf.worker.host import channel, descendants, fork_hygiene, lifeline, thread_repairs
from luigi_swf.worker.host.channel import Order, Started
from luigi_swf.worker.host.fork_safety import ForkSafety
from luigi_swf.worker.host.helpers import Helpers
from luigi_swf.worker.host.link import Link

Result = Report | Failure | NewDependencies


def set_up_interpreter() -> None:
    stdout: Any = sys.stdout
    stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    fork_hygiene.watch_connections()
    # SIGUSR1 drains a worker, and `pkill` may send it to all of a worker's processes.
    signal.signal(signal.SIGUSR1, lambda *_: None)


def has_folder() -> bool:
    """Old releases get pruned, and one may have been our working directory."""
    try:
        return bool(os.getcwd())
    except FileNotFoundError:
        return False


class Fork:
    """What a fork is made for. A spare has no order yet, and waits for one.

    All that the host can build for it is built here: whatever code a fork runs copies pages.
    """

    def __init__(self, session: Session, descriptors: list[int]) -> None:
        self.session, self.descriptors = session, descriptors
        self.link = Link(socket := descriptors[0])
        self.catch_sigterm = fork_hygiene.handler_setter(signal.SIGTERM, self.link.on_sigterm)
        self.helpers = Helpers(lambda: ForkSafety().objection(session.fork_choice, {socket}))
        self.unwanted: set[int] = set()  # the host's other descriptors
        self.job: Job | None = None
        self.work: Callable[[], Result] | None = None
        self.suits_spares = True
        self.waits = False  # for `GO`

    def take(self, job: Job, order: Order) -> None:
        self.job, self.work = job, self.session.work(job, order.around, order.event)


def run_fork(fork: Fork) -> NoReturn:
    try:
        thread_repairs.resume()
        for descriptor in fork.unwanted:
            os.close(descriptor)
        private.listener, lookahead.forks = None, fork.helpers
        os.setpgid(0, 0)
        socket, stdout, stderr, life = fork.descriptors
        lifeline.hold(life)
        for source, target in ((stdout, 1), (stderr, 2)):
            os.dup2(source, target)
            os.close(source)
        fork_hygiene.disown()
        fork_hygiene.reseed()
        if fork.job is None:
            order = channel.receive(socket)
            if isinstance(order, Order) and fork.session.is_ready(job := order.decode()):
                fork.take(job, order)
        is_wanted = not fork.waits or os.read(socket, 1) == channel.GO
        # If this ends without a word, the worker gives the job to the host.
        if not (fork.job and fork.work and is_wanted and has_folder()):
            os._exit(0)
        pid = os.getpid()
        greeting = (
            channel.FORK_STARTED % pid if fork.suits_spares else channel.encode(Started(pid, False))
        )
        fork.catch_sigterm()
        _connect(fork.link, greeting)
        _work(fork.link, fork.job, fork.work)
    finally:
        os._exit(1)


def run_new_interpreter(stored: int, socket: int, life: int, why: str) -> NoReturn:
    try:
        lifeline.hold(life)
        set_up_interpreter()
        for descriptor in (socket, life):
            os.set_inheritable(descriptor, False)
        order = channel.receive(stored)
        os.close(stored)
        assert isinstance(order, Order)
        link, job = Link(socket), order.decode()
        fork_hygiene.handler_setter(signal.SIGTERM, link.on_sigterm)()
        _connect(link, channel.encode(Started(os.getpid(), False, why)))

        def work() -> Result:
            assert order.lineage
            session = Session(job, order.around)
            session.take_over(job, order.around, order.lineage, bool(order.event))
            return session.work(job, order.around, order.event)()

        _work(link, job, work, owns_exit_handlers=True)
    finally:
        os._exit(1)


def outcome_of(job: Job, work: Callable[[], Result]) -> channel.JobResult:
    try:
        result = work()
    except reporting.Cancelled:
        return channel.Interrupted()
    except BaseException as error:
        result = failures.describe(error)
    if isinstance(result, NewDependencies):
        return result
    if isinstance(result, Failure):
        result.reason = private.secrets.mask(result.reason)
        return channel.Failed(result)
    if result.entries or result.fatal:
        return channel.Planned(result.encode())
    return channel.Finished(result)


def _connect(link: Link, greeting: bytes) -> None:
    reporting.reporter = link
    descendants.mark()
    link.greet(greeting)


def _work(
    link: Link, job: Job, work: Callable[[], Result], owns_exit_handlers: bool = False
) -> NoReturn:
    def work_and_wait() -> Result:
        result = work()
        if isinstance(result, Report) and job.kind is JobKind.RUN:
            fork_hygiene.wait_for_helpers()
        return result

    pid = os.getpid()
    outcome = outcome_of(job, work_and_wait)
    fork_hygiene.ignore(signal.SIGTERM)
    if owns_exit_handlers:
        atexit._run_exitfuncs()
    fork_hygiene.flush_files()
    # A child that the task forked and let run on must not answer in its place.
    if os.getpid() == pid:
        link.finish(outcome)
        if isinstance(outcome, channel.Failed):
            link.wait_for_the_end()  # The worker finds our children by their descent from us.
    os._exit(0)
