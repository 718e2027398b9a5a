"""Leave out what Python repairs after a fork, if the host has no thread that could have broken it.

`threading` and `logging` make their locks anew in each fork, in case another thread held one. That
copies about 55 of the 700 pages that a quick task's fork does. Other fork handlers still run.
"""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

# From 3.13 on, `threading` also notes the fork's own thread id.
_REPAIRERS = ("logging", "threading") if sys.version_info < (3, 13) else ("logging",)
_are_needed = True


def make_optional() -> None:
    """Call before those two are imported. A handler cannot be taken back later."""
    system: Any = os
    register = system.register_at_fork
    system.register_at_fork = lambda **handlers: register(
        **{when: _optional(each) for when, each in handlers.items()}
    )
    try:
        import logging  # noqa: F401
    finally:
        system.register_at_fork = register


@contextmanager
def left_out_if_alone() -> Iterator[None]:
    """A fork that is made in the block must call `resume`."""
    global _are_needed
    _are_needed = len(os.listdir("/proc/self/task")) + sys.modules["threading"].active_count() > 2
    try:
        yield
    finally:
        resume()


def resume() -> None:
    global _are_needed
    _are_needed = True


def _optional(handler: Callable[[], object]) -> Callable[[], object]:
    if getattr(handler, "__module__", None) not in _REPAIRERS:
        return handler
    return lambda: _are_needed and handler()
