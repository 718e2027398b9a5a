"""Do the same work on many items in short-lived forks, and collect the results."""

import gc
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from luigi_swf.worker.host import fork_hygiene

_CHUNKS_PER_FORK = 16
# The forks inherit it, so that only positions have to be sent to them.
_work: list[Callable[[], Any]] = []


def in_forks(
    why_not_fork: Callable[[], str], work: Callable[[Any], Any], items: Sequence[Any], count: int
) -> list[Any]:
    """Return each item's result, or None where it could not be had. See `parallel.Forks`.

    The forks stay in our process group, and so end with us.
    """
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    results: list[Any] = []
    if not why_not_fork():
        count, _work[:] = min(count, len(items)), [partial(work, item) for item in items]
        fork_hygiene.flush_files()
        before = multiprocessing.active_children()
        # The caller does whatever is left undone, and then meets any error itself.
        with (
            suppress(Exception),
            ProcessPoolExecutor(count, multiprocessing.get_context("fork"), _set_up) as pool,
        ):
            size = 1 + len(items) // (count * _CHUNKS_PER_FORK)
            results.extend(pool.map(_do, range(len(items)), chunksize=size))
        for stray in set(multiprocessing.active_children()).difference(before):
            stray.kill()  # The pool leaves them waiting if it could not start them all.
            stray.join()
        _work.clear()
    return results + [None] * (len(items) - len(results))


def _set_up() -> None:
    gc.freeze()  # Else the collector would touch, and so copy, the parent's pages.
    signal.set_wakeup_fd(-1)
    fork_hygiene.disown()


def _do(position: int) -> Any:
    with suppress(Exception, SystemExit):
        return _work[position]()
    return None
