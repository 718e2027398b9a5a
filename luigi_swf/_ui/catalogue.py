"""Every execution that SWF retains, read a few pages at a time and then kept up to date."""

import time
from collections.abc import Callable

from luigi_swf._client.backend import Backend
from luigi_swf._client.reading import listing
from luigi_swf._client.reading.listing import Listed
from luigi_swf._swf.history import LONGEST_LAG_SECONDS

_PAGES_AT_ONCE = 2
# A run that has closed may be listed later than one that closed after it.
_OVERLAP_SECONDS = 3 * LONGEST_LAG_SECONDS
# Only a new pass over all pages shows which runs have expired.
_PASS_SECONDS = 3600


class Catalogue:
    def __init__(self, backend: Backend, clock: Callable[[], float]) -> None:
        self.executions: list[Listed] = []  # the open ones first, and then the latest start first
        self.is_whole = False
        self.read_at = 0.0
        self._backend, self._clock = backend, clock
        self._closed: dict[str, Listed] = {}
        self._last_close = 0.0
        self._unseen: set[str] = set()  # in this pass
        self._token: str | None = None  # of this pass's next page
        self._next_pass = clock()

    def refresh(self) -> None:
        read_at, still_open = time.time(), list(listing.open_runs(self._backend))
        if self.read_at:
            recent = {
                "closeTimeFilter": {"oldestDate": max(0, self._last_close - _OVERLAP_SECONDS)}
            }
            self._take(list(listing.runs(self._backend, "list_closed_workflow_executions", recent)))
        if self._token or self._clock() >= self._next_pass:
            self._go_on_with_pass()
        closed = sorted(self._closed.values(), key=lambda run: -run.started_at)
        self.executions, self.read_at = listing.whole_chains([*still_open, *closed]), read_at

    def _go_on_with_pass(self) -> None:
        if not self._token:
            self._unseen = set(self._closed)
        request = {"domain": self._backend.domain, "startTimeFilter": {"oldestDate": 0}}
        for _ in range(_PAGES_AT_ONCE):
            # After an error the pass starts again, since the token may be at fault.
            token, self._token = self._token, None
            more = {"nextPageToken": token} if token else {}
            page = self._backend.swf.list_closed_workflow_executions(**request, **more)
            self._take(listing.in_page(page))
            self._token = page.get("nextPageToken")
            if not self._token:
                for run_id in self._unseen:
                    del self._closed[run_id]
                self.is_whole, self._next_pass = True, self._clock() + _PASS_SECONDS
                return

    def _take(self, runs: list[Listed]) -> None:
        for run in runs:
            self._closed.setdefault(run.run_id, run)
            self._unseen.discard(run.run_id)
            self._last_close = max(self._last_close, run.ended_at or 0)
