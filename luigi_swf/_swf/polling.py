"""Keep a daemon's poll loop going through errors."""

import logging
import os
import socket
import threading
from collections.abc import Callable

from luigi_swf._swf import aws
from luigi_swf._swf.retry import retry, warn
from luigi_swf.errors import LuigiSwfError, ServiceError

logger = logging.getLogger("luigi_swf")


def identity(given: object) -> str:
    return f"{socket.gethostname()}:{os.getpid()}" if given is None else str(given)[:256]


def log(error: Exception) -> None:
    if isinstance(error, (LuigiSwfError, *aws.AWS_ERRORS)):
        warn(error)
    else:
        logger.error("Unexpected error; carrying on", exc_info=error)


def poll_until(stop: threading.Event, poll_once: Callable[[], object]) -> None:
    """Poll until `stop` is set. The poll in flight is finished, as SWF may still give it a task.

    Raises ServiceError only if the very first poll shows that credentials or permissions are wrong.
    """
    polls = 0

    def poll() -> None:
        nonlocal polls
        polls += 1
        poll_once()

    def goes_on(error: Exception) -> bool:
        # The first launch may yet register the domain.
        is_temporary = aws.is_transient(error) or aws.is_unknown(error)
        if polls == 1 and isinstance(error, aws.AWS_ERRORS) and not is_temporary:
            raise ServiceError(aws.explain(error)) from error
        return True

    def tell(error: Exception) -> None:
        if not stop.is_set():
            log(error)

    while not stop.is_set():
        try:
            retry(poll, goes_on, tell=tell, wait=stop.wait)
        except Exception:
            if not stop.is_set():
                raise
