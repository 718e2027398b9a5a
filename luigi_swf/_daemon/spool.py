"""Write in the background, so that a full pipe or a hung disk blocks no deadline."""

import threading
import time
from collections import deque
from collections.abc import Callable

_SLOW_DOWN_CHARS = 1 << 20
_MOST_CHARS = 1 << 24
_STUCK_SECONDS = 5
_CHARS_PER_WRITE = 200  # for what each takes in memory


class Spool:
    """Writes are made in order. If too many wait they are dropped, and `tell_dropped` says so."""

    def __init__(self, tell_dropped: Callable[[int], object]) -> None:
        self._tell_dropped = tell_dropped
        self._waiting: deque[tuple[Callable[[], object], int]] = deque()
        self._changed = threading.Condition()
        self._put = self._written = self._dropped = 0  # in characters
        self._moved_at = 0.0

    @property
    def is_full(self) -> bool:
        """Whether writers that can wait should. They need not wait for one that is stuck."""
        return self._put - self._written > _SLOW_DOWN_CHARS and not self._is_stuck

    def put(self, write: Callable[[], object], chars: int = 0) -> None:
        """`write` must not raise."""
        with self._changed:
            if chars and self._put - self._written > _MOST_CHARS:
                self._dropped += chars
                return
            self._waiting.append((write, chars + _CHARS_PER_WRITE))
            self._put += chars + _CHARS_PER_WRITE
            if len(self._waiting) == 1:
                self._moved_at = time.monotonic()
                threading.Thread(target=self._work, daemon=True).start()

    def wait(self) -> None:
        """Return once all that was put so far is written, or the destination is stuck."""
        with self._changed:
            wanted = self._put
            while self._written < wanted and not self._is_stuck:
                self._changed.wait(0.1)

    @property
    def _is_stuck(self) -> bool:
        return time.monotonic() > self._moved_at + _STUCK_SECONDS

    def _work(self) -> None:
        while True:
            write, chars = self._waiting[0]
            write()
            with self._changed:
                dropped = self._dropped if len(self._waiting) == 1 else 0
                self._dropped -= dropped
            if dropped:
                self._tell_dropped(dropped)
            with self._changed:
                self._waiting.popleft()
                self._written, self._moved_at = self._written + chars, time.monotonic()
                self._changed.notify_all()
                if not self._waiting:
                    return
