"""Poll for decision tasks, and get their events in a way that never waits for a lagging read.

History reads are eventually consistent, but a poll's own pages are whole. They come newest first,
so a decider that knows the earlier events stops after a page, whoever made the last decisions.
"""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import takewhile
from typing import Any

from luigi_swf._protocol.limits import DECISION_SECONDS
from luigi_swf._swf import aws, history, polling
from luigi_swf._swf.events import Event
from luigi_swf._swf.retry import retry

_SMALLEST_PAGE = 16
_LARGEST_PAGE = 1_000
# Beyond this many pages, history reads fetch the older events in fewer calls.
_FEW_PAGES = 4


class DecisionPoller:
    def __init__(self, swf: Any, domain: str, task_list: str) -> None:
        self._swf, self._domain, self._task_list = swf, domain, task_list
        self._page_size = _SMALLEST_PAGE

    def poll(self, identity: str | None) -> "DecisionTask | None":
        request = {
            "domain": self._domain,
            "taskList": {"name": self._task_list},
            "identity": polling.identity(identity),
            "reverseOrder": True,
            "maximumPageSize": self._page_size,
        }
        page = self._swf.poll_for_decision_task(**request)
        return DecisionTask(self._swf, request, page, self._fit) if page.get("taskToken") else None

    def _fit(self, needed: int) -> None:
        """Each event on a page costs time, so keep pages little larger than decisions need."""
        wanted = max(_SMALLEST_PAGE, min(needed * 3 // 2, 4 * self._page_size))
        self._page_size = min(max(wanted, self._page_size * 7 // 8), _LARGEST_PAGE)


class DecisionTask:
    def __init__(
        self, swf: Any, request: dict[str, Any], page: Any, tell_need: Callable[[int], None]
    ) -> None:
        self.token: str = page["taskToken"]
        self.workflow_id: str = page["workflowExecution"]["workflowId"]
        self.run_id: str = page["workflowExecution"]["runId"]
        self.type_name: str = page["workflowType"]["name"]
        self.last_event_id: int = page["startedEventId"]
        self._swf, self._request, self._tell_need = swf, request, tell_need
        self._newest_first: list[Any] = list(page["events"])
        self._next_page = page.get("nextPageToken")

    def events_after(self, known: int) -> Iterator[Event]:
        """Yield the events above `known` that the decision is about, oldest first."""
        self._tell_need(self.last_event_id - known)
        oldest = self._oldest
        if oldest - known > _FEW_PAGES * self._request["maximumPageSize"]:
            where = (self._swf, self._request["domain"], self.workflow_id, self.run_id)
            with suppress(history.HistoryLags, *aws.AWS_ERRORS):
                for event in takewhile(
                    lambda e: e.id < oldest, history.events_after(*where, known)
                ):
                    known = event.id
                    yield event
        while self._oldest > known + 1:
            poll = partial(self._swf.poll_for_decision_task, nextPageToken=self._next_page)
            page = retry(partial(poll, **self._request), seconds=DECISION_SECONDS)
            self._newest_first += page["events"]
            self._next_page = page.get("nextPageToken")
        for each in reversed(self._newest_first):
            if known < each["eventId"] <= self.last_event_id:
                yield Event.from_swf(each)

    @property
    def _oldest(self) -> int:
        return self._newest_first[-1]["eventId"] if self._newest_first else self.last_event_id + 1
