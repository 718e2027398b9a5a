"""Tell at once whether SWF answers, although a call to it may hang for minutes."""

import math
import threading
import time

from luigi_swf._client.backend import Backend, Unanswered
from luigi_swf.errors import LuigiSwfError

_INTERVAL_SECONDS = 1.5
_PATIENCE_SECONDS = 3


class Pulse:
    """Use from one thread. It asks SWF only for as long as it is being asked itself."""

    def __init__(self, backend: Backend) -> None:
        self._backend = backend
        self._probe: threading.Thread | None = None
        self._sent_at = -math.inf
        self._failed_at = -math.inf  # if the last probe got no answer

    def is_silent(self) -> bool:
        now = time.monotonic()
        if self._probe and self._probe.is_alive():
            if now > self._sent_at + _PATIENCE_SECONDS:
                return True
        elif now > self._sent_at + _INTERVAL_SECONDS:
            self._sent_at, self._probe = now, threading.Thread(target=self._ask, daemon=True)
            self._probe.start()
        return now < self._failed_at + _INTERVAL_SECONDS + _PATIENCE_SECONDS

    def _ask(self) -> None:
        backend, has_failed = self._backend, False
        try:
            with backend.explained():
                backend.reconnect()
                backend.swf.list_open_workflow_executions(
                    domain=backend.domain, startTimeFilter={"oldestDate": 0}, maximumPageSize=1
                )
        except LuigiSwfError as error:
            # A refusal is an answer, and the page's own reads will show it.
            has_failed = isinstance(error, Unanswered)
        self._failed_at = time.monotonic() if has_failed else -math.inf
