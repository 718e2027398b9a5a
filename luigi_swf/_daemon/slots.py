"""Share a worker's slots with the daemons that it has replaced, while they drain."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_LOOK_SECONDS = 0.1


class Slots:
    """A draining daemon begins nothing new, so a slot that has come free is ours for good."""

    def __init__(self) -> None:
        self.busy: set[int] = set()
        self.taken: set[int] | None = set()  # by older daemons; None until each of them has said

    def wait_for(self, number: int, count: int, stop: threading.Event) -> None:
        """Return when that one of `count` slots is free, or `stop` is set."""
        while number not in self.free(count) and not stop.wait(_LOOK_SECONDS):
            pass

    @contextmanager
    def occupied(self, number: int | None) -> Iterator[None]:
        """None stands for work that takes no slot."""
        numbers = set() if number is None else {number}
        self.busy |= numbers
        try:
            yield
        finally:
            self.busy -= numbers

    def free(self, count: int) -> list[int]:
        if (taken := self.taken) is None:
            return []
        # An older daemon may have more slots than we do, and the tasks in those count too.
        room = max(0, count - len(taken))
        return [number for number in range(count) if number not in taken][:room]
