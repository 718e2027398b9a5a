"""Follow every open workflow of a domain."""

import math
import threading
from collections.abc import Iterator
from typing import Any

from luigi_swf._client.queues import Queue, survey
from luigi_swf._protocol import names
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.follower import Follower, has_ended
from luigi_swf._swf import history
from luigi_swf.errors import FormatError

_SURVEY_SECONDS = 5


class OpenWorkflows:
    def __init__(self, swf: Any, domain: str) -> None:
        self._swf, self._domain = swf, domain
        self._followers: dict[tuple[str, str], Follower | None] = {}  # None if it is not ours
        self._lock = threading.Lock()
        self._surveyed: tuple[float, dict[str, Queue]] = (-math.inf, {})

    def read(self) -> dict[str, Workflow]:
        """Return their states by workflow id. Only what is new is fetched."""
        self._followers = {
            run: self._followers.get(run, Follower(self._swf, self._domain, *run))
            for run in self._listed()
        }
        found = {}
        for run, follower in self._followers.items():
            try:
                if follower and not has_ended(workflow := history.patiently(follower.refresh)):
                    found[run[0]] = workflow
            except FormatError:
                self._followers[run] = None
        return found

    def queues(self, now: float) -> dict[str, Queue]:
        """Return a survey that is at most a few seconds old. Threads may share it."""
        with self._lock:
            if now > self._surveyed[0] + _SURVEY_SECONDS:
                self._surveyed = now, survey(self.read(), now)
            return self._surveyed[1]

    def _listed(self) -> Iterator[tuple[str, str]]:
        paginator = self._swf.get_paginator("list_open_workflow_executions")
        for page in paginator.paginate(domain=self._domain, startTimeFilter={"oldestDate": 0}):
            for info in page["executionInfos"]:
                if info["workflowType"]["name"] not in names.OWN_TYPES:
                    yield info["execution"]["workflowId"], info["execution"]["runId"]
