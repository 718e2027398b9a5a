"""The signals of a local run: SIGTERM acts as Ctrl-C, and SIGUSR1 lets running tasks finish."""

import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING

from luigi_swf._protocol.names import DRAIN_SIGNAL
from luigi_swf.errors import ServiceError

if TYPE_CHECKING:
    from luigi_swf._client.execution import Execution


class Drain:
    """SIGUSR1 may come before the workflow has started."""

    def __init__(self) -> None:
        self._execution: Execution | None = None
        self._is_wanted = False

    def applies_to(self, execution: "Execution") -> None:
        self._execution = execution
        if self._is_wanted:
            self._send(execution)

    def on_signal(self, *_: object) -> None:
        self._is_wanted = True
        if self._execution:
            threading.Thread(target=self._send, args=(self._execution,), daemon=True).start()

    def _send(self, execution: "Execution") -> None:
        with suppress(ServiceError):  # It has just ended.
            execution.signal(DRAIN_SIGNAL)


@contextmanager
def local_signals() -> Iterator[Drain]:
    drain = Drain()
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            handlers = {signal.SIGTERM: signal.default_int_handler, signal.SIGUSR1: drain.on_signal}
            for number, handler in handlers.items():
                stack.callback(signal.signal, number, signal.signal(number, handler))  # type: ignore[arg-type]
        yield drain
