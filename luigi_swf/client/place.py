"""Where executions live: a domain of SWF, or this directory's `.luigi-swf` folder."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from luigi_swf.task_logs import LogStore

if TYPE_CHECKING:
    from luigi_swf.local_run.folder import Folder


@dataclass(frozen=True)
class Place:
    swf: Any
    domain: str
    logs: LogStore
    folder: "Folder | None" = None

    @property
    def flags(self) -> list[str]:
        """What a command needs to get here."""
        return ["--local"] if self.folder else ["--domain", self.domain]
