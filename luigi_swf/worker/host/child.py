"""The life of one child of a host: it takes an order, does the job and reports."""

import atexit
import os
import signal
import sys
from typing import Any, NamedTuple, NoReturn

from luigi_swf._pipeline import failures, launching, private, reporting
from luigi_swf._pipeline.session import Session
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.results import Failure, Report
from luigi_swf.worker.host import channel, descendants, fork_hygiene, lifeline
from luigi_swf.worker.host.channel import Order
from luigi_swf.worker.host.link import Link
from luigi_swf.worker.host.new_interpreter import StartupState


class Assignment(NamedTuple):
    job: Job
    order: Order
    failure: Failure | None = None
    suits_spares: bool = False


def set_up_interpreter() -> None:
    launching.inside_host = True
    stdout: Any = sys.stdout
    stdout.reconfigure(line_buffering=True, errors="backslashreplace")


def read_order(descriptor: int) -> tuple[Job, Order]:
    """The worker writes nothing after an order until the child has answered."""
    line = b""
    while not line[1:].endswith(b"\n"):
        if not (data := os.read(descriptor, 1 << 16)):
            os._exit(0)  # The worker has gone, or no longer needs this spare.
        line += data
    order = channel.decode(line)
    assert isinstance(order, Order)
    return Job.decode(order.job), order


def assign(session: Session, job: Job, order: Order) -> Assignment:
    try:
        return Assignment(job, order, suits_spares=session.prepare(job, order.around))
    except BaseException as error:
        return Assignment(job, order, failures.describe(error))


def run(
    session: Session,
    socket: int,
    pipes: list[int],
    given: Assignment | None,
    startup: StartupState | None,
) -> NoReturn:
    """Do a job in a fork. A spare is given none, and waits for its order."""
    try:
        os.setpgid(0, 0)
        stdout, stderr, life = pipes
        lifeline.hold(life)
        for source, target in ((stdout, 1), (stderr, 2)):
            os.dup2(source, target)
            os.close(source)
        fork_hygiene.disown_processes()
        link = _connect(socket)
        given = given or Assignment(*read_order(socket))
        if startup and not given.failure:
            startup.become_interpreter(given.order, socket, life)
        _greet(link, given.suits_spares)
        _work(session, link, given)
    finally:
        os._exit(1)


def run_in_new_interpreter(stored: int, socket: int) -> NoReturn:
    try:
        set_up_interpreter()
        os.set_inheritable(socket, False)
        job, order = read_order(stored)
        os.close(stored)
        link, session = _connect(socket), Session(job, order.around)
        _greet(link, suits_spares=False)
        _work(session, link, assign(session, job, order), owns_exit_handlers=True)
    finally:
        os._exit(1)


def _connect(socket: int) -> Link:
    reporting.reporter = link = Link(socket)
    signal.signal(signal.SIGTERM, link.on_sigterm)
    return link


def _greet(link: Link, suits_spares: bool) -> None:
    known = channel.PrivateValues(list(private.secrets.texts))
    link.send(known, channel.Started(os.getpid(), suits_spares))
    private.listener = lambda texts: link.send(channel.PrivateValues(list(texts)))


def _work(
    session: Session, link: Link, given: Assignment, owns_exit_handlers: bool = False
) -> NoReturn:
    pid, launching.inside_host = os.getpid(), False
    descendants.mark()
    outcome = _outcome(session, given)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if owns_exit_handlers:
        atexit._run_exitfuncs()
    fork_hygiene.flush_files()
    # A child that the task forked and let run on must not answer in its place.
    if os.getpid() == pid:
        link.finish(outcome)
    os._exit(0)


def _outcome(session: Session, given: Assignment) -> channel.Outcome:
    job, order = given.job, given.order
    try:
        result = given.failure or session.work(job, order.around, order.event)
        # After planning, a thread is a client's idle helper rather than unfinished work.
        if isinstance(result, Report) and not result.entries and job.kind is JobKind.RUN:
            fork_hygiene.wait_for_helpers()
    except reporting.Cancelled:
        return channel.Interrupted()
    except BaseException as error:
        result = failures.describe(error)
    if isinstance(result, Failure):
        result.reason = private.secrets.mask(result.reason)
        return channel.Failed(result)
    if result.entries or result.fatal:
        return channel.Planned(result.encode(job.format))
    return channel.Finished(result)
