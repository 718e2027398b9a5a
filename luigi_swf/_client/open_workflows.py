"""Follow every open workflow of a domain."""

from typing import Any

from luigi_swf._protocol import names
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.follower import Follower, has_ended
from luigi_swf._swf import history
from luigi_swf._swf.retry import retry
from luigi_swf.errors import FormatError

_READS_A_SECOND = 2


class OpenWorkflows:
    def __init__(self, swf: Any, domain: str) -> None:
        self._swf, self._domain = swf, domain
        self._followers: dict[tuple[str, str], Follower | None] = {}  # None if it is not ours
        self._listed_count = 0  # with schedules, which those who read all this mostly read too

    @property
    def seconds_between_reads(self) -> float:
        """How long a reader that never stops must pause, to spare the account's quota."""
        return self._listed_count / _READS_A_SECOND

    def read(self) -> dict[str, Workflow]:
        """Return their states by workflow id. Only what is new is fetched."""
        self._followers = {
            run: self._followers.get(run, Follower(self._swf, self._domain, *run))
            for run in self._listed()
        }
        found = {}
        for run, follower in self._followers.items():
            try:
                if follower and not has_ended(workflow := _refreshed(follower)):
                    found[run[0]] = workflow
            except FormatError:
                self._followers[run] = None
        return found

    def _listed(self) -> list[tuple[str, str]]:
        paginator = self._swf.get_paginator("list_open_workflow_executions")
        pages = paginator.paginate(domain=self._domain, startTimeFilter={"oldestDate": 0})
        infos = [info for page in pages for info in page["executionInfos"]]
        self._listed_count = len(infos)
        return [
            (info["execution"]["workflowId"], info["execution"]["runId"])
            for info in infos
            if info["workflowType"]["name"] not in names.OWN_TYPES
        ]


def _refreshed(follower: Follower) -> Workflow:
    """Among hundreds of reads some may be throttled, and one must not undo all the others."""
    patience = (history.LAG_SECONDS, history.warn_unless_lag)
    return retry(follower.refresh, history.may_read_later, *patience, longest_pause=1)
