"""Follow every open workflow of a domain."""

from typing import Any

from luigi_swf._swf import history
from luigi_swf.decider.broker import recovery
from luigi_swf.decider.follower import Follower, has_ended
from luigi_swf.decider.state import Workflow
from luigi_swf.errors import FormatError


class OpenWorkflows:
    def __init__(self, swf: Any, domain: str) -> None:
        self._swf, self._domain = swf, domain
        self._followers: dict[tuple[str, str], Follower] = {}

    def read(self) -> dict[str, Workflow]:
        """Return their states by workflow id. Only what is new is fetched."""
        self._followers = {
            run: self._followers.get(run) or Follower(self._swf, self._domain, *run)
            for run in recovery.open_executions(self._swf, self._domain).items()
        }
        found = {}
        for (workflow_id, _), follower in self._followers.items():
            try:
                workflow = history.patiently(follower.refresh)
            except FormatError:
                continue  # It is of a later release.
            if not has_ended(workflow):
                found[workflow_id] = workflow
        return found
