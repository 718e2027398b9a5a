"""Do the same work on many items in short-lived forks, and collect the results."""

import gc
import json
import os
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from luigi_swf.worker.host import fork_hygiene


class Helpers:
    """Implements `lookahead.Forks`. They stay in our process group, and so end with us."""

    def __init__(self, objection: Callable[[], str]) -> None:
        self._objection = objection

    def __call__(self, work: Callable[[Any], Any], items: Sequence[Any], count: int) -> list[Any]:
        results: list[Any] = [None] * len(items)
        if self._objection():
            return results
        count, started = min(count, len(items)), []
        fork_hygiene.flush_files()
        with suppress(OSError):  # The caller does the share of those that cannot be started.
            for number in range(count):
                started.append(_start(work, items[number::count]))
        for number, (pid, reading) in enumerate(started):
            with open(reading, "rb") as pipe, suppress(ValueError):
                results[number::count] = json.load(pipe)
            with suppress(ChildProcessError):
                os.waitpid(pid, 0)
        return results


def _start(work: Callable[[Any], Any], items: Sequence[Any]) -> tuple[int, int]:
    reading, writing = os.pipe()
    try:
        if not (pid := fork_hygiene.fork()):
            _help(work, items, writing)
    except OSError:
        os.close(reading)
        raise
    finally:
        os.close(writing)
    return pid, reading


def _help(work: Callable[[Any], Any], items: Sequence[Any], writing: int) -> NoReturn:
    try:
        gc.freeze()
        signal.set_wakeup_fd(-1)
        fork_hygiene.disown()
        results: list[Any] = [None] * len(items)
        for position, item in enumerate(items):
            with suppress(Exception, SystemExit):  # The caller will meet the same error.
                results[position] = work(item)
        fork_hygiene.flush_files()
        with open(writing, "w") as pipe:
            json.dump(results, pipe)
    finally:
        os._exit(0)
