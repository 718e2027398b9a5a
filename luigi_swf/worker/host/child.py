"""The life of one child of a host: it does one job and reports."""

import atexit
import os
import signal
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NoReturn

from luigi_swf._pipeline import failures, reporting
from luigi_swf._pipeline.reporting import Reporter
from luigi_swf._pipeline.run.attempt import Result
from luigi_swf._pipeline.session import Session, Work
from luigi_swf._pipeline.storage import parallel
from luigi_swf._pipeline.storage.parallel import Forks
from luigi_swf._pipeline.transport import private
from luigi_swf._protocol.job import Job, RunJob, WorkflowJob
from luigi_swf._protocol.lineage import Lineage, NewDependencies
from luigi_swf._protocol.results import Failure, Report
from luigi_swf.worker.host import channel, descendants, fork_hygiene, lifeline
from luigi_swf.worker.host.channel import Order, Started
from luigi_swf.worker.host.code_check import CodeCheck
from luigi_swf.worker.host.fork_pool import in_forks
from luigi_swf.worker.host.fork_safety import ForkSafety
from luigi_swf.worker.host.link import Link


def set_up_interpreter() -> None:
    stdout: Any = sys.stdout
    stdout.reconfigure(line_buffering=True, errors="backslashreplace")
    fork_hygiene.watch_connections()
    # SIGUSR1 drains a worker, and `pkill` may send it to all of a worker's processes.
    signal.signal(signal.SIGUSR1, lambda *_: None)


def has_folder() -> bool:
    """Tell whether our working directory still exists. Old releases get pruned."""
    try:
        return bool(os.getcwd())
    except FileNotFoundError:
        return False


@dataclass
class Fork:
    """What a fork is made for."""

    job: Job
    work: Work
    descriptors: list[int]
    was_ready: bool = True


def run_fork(fork: Fork, unwanted: set[int], choice: bool | None) -> NoReturn:
    """Set a new fork up, do its job, and exit.

    `unwanted` are the host's other descriptors, and `choice` is the root's `swf_wf_fork`.
    """
    try:
        for descriptor in unwanted:
            os.close(descriptor)
        os.setpgid(0, 0)
        socket, stdout, stderr, life = fork.descriptors
        lifeline.hold(life)
        for source, target in ((stdout, 1), (stderr, 2)):
            os.dup2(source, target)
            os.close(source)
        fork_hygiene.disown()
        fork_hygiene.reseed()
        forks = partial(in_forks, lambda: ForkSafety().why_not_fork(choice, {socket}))
        _work(Link(socket), Started(os.getpid(), fork.was_ready), fork.job, fork.work, forks)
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
        job = order.decode()
        assert isinstance(job, WorkflowJob)

        def ask(tasks: list[str], everything: bool = False) -> Lineage:
            assert order.lineage
            return order.lineage

        def work(reporter: Reporter, forks: Forks) -> Result:
            code, session = CodeCheck(), Session(job, order.info)
            session.load(job, order.info, ask)
            session.prepare(job, ask, bool(order.event))
            if other := code.after_import(job, order.info, ask):
                return Report(handed_back=f"its module {other.module} has just been replaced")
            return session.work(job, order.info, order.event)(reporter, forks)

        greeting = Started(os.getpid(), False, why)
        _work(Link(socket), greeting, job, work, parallel.no_forks, owns_exit_handlers=True)
    finally:
        os._exit(1)


def outcome_of(work: Callable[[], Result]) -> channel.JobResult:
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


def _work(
    link: Link,
    greeting: Started,
    job: Job,
    work: Work,
    forks: Forks,
    owns_exit_handlers: bool = False,
) -> NoReturn:
    def work_and_wait() -> Result:
        result = work(link, forks)
        if isinstance(result, Report) and isinstance(job, RunJob):
            fork_hygiene.wait_for_helpers()
        return result

    descendants.mark(os.getppid())
    fork_hygiene.set_own_handler(signal.SIGTERM, link.on_sigterm)
    link.greet(greeting)
    if not link.wait_for_go():
        os._exit(0)
    outcome = outcome_of(work_and_wait)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if owns_exit_handlers:
        atexit._run_exitfuncs()
    fork_hygiene.flush_files()
    # A child that the task forked and let run on must not answer in its place.
    if os.getpid() == greeting.pid:
        if isinstance(outcome, channel.Failed):
            outcome.is_childless = descendants.has_none()
        link.finish(outcome)
        if isinstance(outcome, channel.Failed):
            link.wait_for_the_end()  # The worker finds our children by their descent from us.
    os._exit(0)
