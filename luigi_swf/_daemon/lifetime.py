"""Serve until a signal says otherwise."""

import logging
import os
import queue
import signal
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from luigi_swf._daemon import logs

Serve = Callable[[threading.Event], None]

logger = logging.getLogger("luigi_swf")
_INSISTENT = (signal.SIGTERM, signal.SIGINT)
_TICK_SECONDS = 0.25


class Lifetime:
    """Signals are only queued, since a handler that took a lock could deadlock."""

    def __init__(self, detached: bool) -> None:
        self._signals: queue.SimpleQueue[int | None] = queue.SimpleQueue()
        self._stop = threading.Event()
        self._was_terminated = False
        self.was_signalled = False
        # A terminal sends these two when it is resized or closed.
        numbers = (*_INSISTENT, signal.SIGWINCH, signal.SIGHUP) if detached else _INSISTENT
        for number in (*numbers, signal.SIGUSR1):
            signal.signal(number, lambda received, _: self._signals.put(received))

    @property
    def is_draining(self) -> bool:
        return self._stop.is_set()

    def drain(self) -> None:
        self._stop.set()

    def pause(self) -> int | None:
        """Wait a moment, and return the signal that came, if any."""
        try:
            return self._signals.get(timeout=_TICK_SECONDS)
        except queue.Empty:
            return None

    def serve(self, serve: Serve, on_tick: Callable[[], None] = lambda: None) -> None:
        while not self._signals.empty():
            self._obey(self.pause())
        with ThreadPoolExecutor(1) as pool:
            serving = pool.submit(serve, self._stop)
            serving.add_done_callback(lambda _: self._signals.put(None))
            while not serving.done():
                self._obey(self.pause())
                on_tick()
        serving.result()
        logger.info("Stopped")

    def _obey(self, number: int | None) -> None:
        self.was_signalled |= number is not None
        if number is None or number == signal.SIGHUP:
            return
        name = signal.Signals(number).name
        if number in _INSISTENT and self._was_terminated:
            logger.warning("%s: stopping at once", name)
            logs.flush()
            # Hosts and attempts die with this process.
            os._exit(128 + number)
        self._was_terminated |= number in _INSISTENT
        hint = "; repeat it to stop at once" if number in _INSISTENT else ""
        self._stop.set()
        logger.info("%s: draining the polls (up to a minute) and tasks in flight%s", name, hint)
