"""The life of one forked process."""

import json
import multiprocessing
import os
import signal
import socket
import sys
import threading
from contextlib import suppress
from typing import NamedTuple, NoReturn

from luigi_swf.host import lifeline
from luigi_swf.pipeline import construction, failures, launching, link, parameters
from luigi_swf.pipeline.session import Session
from luigi_swf.protocol.messages import Envelope, Failure, Job, Report, to_json
from luigi_swf.protocol.payload import Json


class Assignment(NamedTuple):
    job: Job
    envelope: Envelope
    failure: Failure | None = None
    is_light: bool = False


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


def run(session: Session, channel: int, pipes: list[int], given: Assignment | None) -> NoReturn:
    try:
        pid = os.getpid()
        os.setsid()
        stdout, stderr, life = pipes
        lifeline.hold(life)
        for source, target in ((stdout, 1), (stderr, 2)):
            os.dup2(source, target)
            os.close(source)
        launching.inside_host = False
        line = link.connect(socket.socket(socket.AF_UNIX, socket.SOCK_STREAM, 0, channel))
        signal.signal(signal.SIGTERM, line.on_sigterm)
        job, envelope, failure, is_light = given or Assignment(*read_job(channel))
        line.send(pid=pid, secrets=list(parameters.secrets.texts), light=is_light)
        construction.on_secrets = lambda texts: line.send(secrets=list(texts))
        outcome = {"failure": to_json(failure)} if failure else _outcome(session, job, envelope)
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        for stream in (sys.stdout, sys.stderr):
            with suppress(Exception):
                stream.flush()
        # A child that the task forked and let run on must not answer in its place.
        if os.getpid() == pid:
            line.flush()
            line.send(outcome=outcome)
        os._exit(0)
    finally:
        os._exit(1)


def _outcome(session: Session, job: Job, envelope: Envelope) -> Json:
    try:
        result = session.work(job, envelope)
        if isinstance(result, Report):
            _wait_for_helpers()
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


def _wait_for_helpers() -> None:
    """Let threads and processes that the task left running finish, as Python does at exit."""
    if threading.active_count() > 1:
        threading._shutdown()  # type: ignore[attr-defined]
    for child in multiprocessing.active_children():
        if not child.daemon:
            child.join()
