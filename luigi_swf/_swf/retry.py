"""Repeat a call that failed, with growing pauses."""

import logging
import math
import random
import time
from collections.abc import Callable
from typing import TypeVar

from luigi_swf._swf import aws
from luigi_swf._text import one_line

Result = TypeVar("Result")

logger = logging.getLogger("luigi_swf")
_FIRST_PAUSE = 0.2
_LONGEST_PAUSE = 15


def warn(error: Exception) -> None:
    logger.warning("%s; trying again", one_line(aws.explain(error)))


def retry(
    call: Callable[[], Result],
    when: Callable[[Exception], bool] = aws.is_transient,
    seconds: float = math.inf,
    tell: Callable[[Exception], object] = warn,
    wait: Callable[[float], object] | None = None,
    longest_pause: float = _LONGEST_PAUSE,
) -> Result:
    """Return the call's result, or raise its last error.

    An error is final if `when` rejects it, or if the next try would come after `seconds`.
    `wait` takes the place of sleeping, and ends the tries by returning True, as `Event.wait` does.
    """
    deadline, longest = time.monotonic() + seconds, _FIRST_PAUSE
    while True:
        try:
            return call()
        except Exception as error:
            # The jitter keeps daemons from all coming back at once.
            pause = longest * random.uniform(0.5, 1)
            if not when(error) or time.monotonic() + pause > deadline:
                raise
            tell(error)
            if (wait or time.sleep)(pause):
                raise
        longest = min(2 * longest, longest_pause)
