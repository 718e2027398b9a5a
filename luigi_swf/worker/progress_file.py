"""Keep a running attempt's latest status message, progress and tracking URL beside its log.

SWF shows a heartbeat's details to nobody until the activity has timed out.
"""

import logging
import threading

from luigi_swf._task_logs import LogStore

logger = logging.getLogger("luigi_swf")
_FIRST_SECONDS = 0.5
_LOCAL_SECONDS = 0.5
_REMOTE_SECONDS = 5


class ProgressFile:
    """Writes one attempt's progress in the background.

    Nothing here waits or raises, and an attempt that is soon over writes nothing.
    """

    def __init__(self, store: LogStore, log_location: str) -> None:
        self._store, self._location = store, log_location
        self._latest: dict[str, str] = {}
        self._closed = threading.Event()

    def set(self, kind: str, text: str) -> None:
        is_first, self._latest = not self._latest, {**self._latest, kind: text}
        if is_first:
            threading.Thread(target=self._keep_writing, daemon=True).start()

    def close(self) -> None:
        self._closed.set()

    def _keep_writing(self) -> None:
        written, pause, has_warned = None, _FIRST_SECONDS, False
        while not self._closed.wait(pause):
            pause = _REMOTE_SECONDS if self._store.is_remote else _LOCAL_SECONDS
            if (latest := self._latest) == written:
                continue
            try:
                self._store.write_progress(self._location, latest)
                written = latest
            except Exception as error:
                if not has_warned:
                    logger.warning("Cannot store the progress of %s: %s", self._location, error)
                has_warned = True
