"""Keep a daemon's poll loop going through errors."""

import logging
import os
import random
import socket
import threading
from collections.abc import Callable, Iterator

from luigi_swf import aws
from luigi_swf.errors import ServiceError

logger = logging.getLogger("luigi_swf")
_LONGEST_PAUSE = 15


def identity(given: object) -> str:
    return f"{socket.gethostname()}:{os.getpid()}" if given is None else str(given)[:256]


def pauses() -> Iterator[float]:
    """Yield ever longer waits, with jitter so that daemons do not come back all at once."""
    pause = 0.2
    while True:
        yield pause * random.uniform(0.5, 1)
        pause = min(2 * pause, _LONGEST_PAUSE)


def poll_until(stop: threading.Event, poll_once: Callable[[], object]) -> None:
    """Poll until `stop` is set. The poll in flight is finished, as SWF may still give it a task.

    Raises ServiceError only if the very first poll shows that credentials or permissions are wrong.
    """
    waits, is_first = pauses(), True
    while not stop.is_set():
        try:
            poll_once()
        except aws.AWS_ERRORS as error:
            # The first launch may yet register the domain.
            may_pass = aws.is_passing(error) or aws.error_code(error) == "UnknownResourceFault"
            if is_first and not may_pass:
                raise ServiceError(aws.explain(error)) from error
            if not stop.is_set():
                logger.warning("%s; trying again", aws.explain(error))
            stop.wait(next(waits))
        except Exception:
            logger.exception("Unexpected error; carrying on")
            stop.wait(next(waits))
        else:
            waits = pauses()
        is_first = False
