"""The life of one forked process."""

import atexit
import json
import os
import signal
import socket
import sys
from typing import Any, NamedTuple, NoReturn

from luigi_swf import strays
from luigi_swf.host import leftovers, lifeline
from luigi_swf.host.afresh import Beginning
from luigi_swf.pipeline import construction, failures, launching, link, parameters
from luigi_swf.pipeline.session import Session
from luigi_swf.protocol.messages import Envelope, Failure, Job, Kind, Report, to_json
from luigi_swf.protocol.payload import Json


class Assignment(NamedTuple):
    job: Job
    envelope: Envelope
    failure: Failure | None = None
    is_light: bool = False


def set_up_interpreter() -> None:
    launching.inside_host = True
    stdout: Any = sys.stdout
    stdout.reconfigure(line_buffering=True, errors="backslashreplace")


def read_job(channel: int) -> tuple[Job, Envelope]:
    """Read one line. The worker writes nothing more until the fork has answered."""
    line = b""
    while not line.endswith(b"\n"):
        if not (data := os.read(channel, 1 << 16)):
            os._exit(0)  # The worker has gone, or no longer needs this spare.
        line += data
    envelope = Envelope(**json.loads(line))
    return Job.decode(envelope.job), envelope


def assign(session: Session, job: Job, envelope: Envelope) -> Assignment:
    try:
        return Assignment(job, envelope, is_light=session.prepare(job, envelope))
    except BaseException as error:
        return Assignment(job, envelope, failures.describe(error))


def run(
    session: Session,
    channel: int,
    pipes: list[int],
    given: Assignment | None,
    afresh: Beginning | None,
) -> NoReturn:
    """Do a job, which a spare has yet to be given."""
    try:
        os.setpgid(0, 0)
        stdout, stderr, life = pipes
        lifeline.hold(life)
        for source, target in ((stdout, 1), (stderr, 2)):
            os.dup2(source, target)
            os.close(source)
        leftovers.disown_processes()
        line = _connect(channel)
        given = given or Assignment(*read_job(channel))
        if afresh and not given.failure:
            afresh.become_interpreter(given.envelope, channel, life)
        _greet(line, given.is_light)
        _work(session, line, given)
    finally:
        os._exit(1)


def run_afresh(stored: int, channel: int) -> NoReturn:
    try:
        set_up_interpreter()
        os.set_inheritable(channel, False)
        job, envelope = read_job(stored)
        os.close(stored)
        line, session = _connect(channel), Session(job, envelope)
        _greet(line, is_light=False)
        _work(session, line, assign(session, job, envelope), owns_exit_handlers=True)
    finally:
        os._exit(1)


def _connect(channel: int) -> link.Link:
    line = link.connect(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, channel))
    signal.signal(signal.SIGTERM, line.on_sigterm)
    return line


def _greet(line: link.Link, is_light: bool) -> None:
    line.send(pid=os.getpid(), secrets=list(parameters.secrets.texts), light=is_light)
    construction.on_secrets = lambda texts: line.send(secrets=list(texts))


def _work(
    session: Session, line: link.Link, given: Assignment, owns_exit_handlers: bool = False
) -> NoReturn:
    pid, launching.inside_host = os.getpid(), False
    strays.mark()
    outcome = _outcome(session, given)
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    if owns_exit_handlers:
        atexit._run_exitfuncs()
    leftovers.flush_files()
    # A child that the task forked and let run on must not answer in its place.
    if os.getpid() == pid:
        line.flush()
        line.send(outcome=outcome)
    os._exit(0)


def _outcome(session: Session, given: Assignment) -> Json:
    try:
        result = given.failure or session.work(given.job, given.envelope)
        # After planning, a thread is a client's idle helper rather than unfinished work.
        if isinstance(result, Report) and not result.entries and given.job.kind is Kind.RUN:
            leftovers.wait_for_helpers()
    except link.Cancelled:
        return {"cancelled": True}
    except BaseException as error:
        result = failures.describe(error)
    if isinstance(result, Failure):
        result.reason = parameters.secrets.mask(result.reason)
        return {"failure": to_json(result)}
    if result.entries or result.fatal:
        return {"plan": result.encode()}
    return {"report": to_json(result)}
