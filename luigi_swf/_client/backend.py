"""Where executions live: a domain of SWF, or this directory's `.luigi-swf` folder."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

from luigi_swf._client.open_workflows import OpenWorkflows
from luigi_swf._task_logs import LogStore


@dataclass(frozen=True)
class Backend:
    swf: Any
    domain: str
    logs: LogStore
    is_local: ClassVar[bool] = False

    @cached_property
    def open_workflows(self) -> OpenWorkflows:
        return OpenWorkflows(self.swf, self.domain)

    @property
    def lag_seconds(self) -> float:
        """How long to doubt a read which says that something does not exist."""
        return 0 if self.is_local else 3

    @property
    def flags(self) -> list[str]:
        """What a command needs to get here."""
        return ["--local"] if self.is_local else ["--domain", self.domain]
