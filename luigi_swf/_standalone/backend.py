"""The executions of a `.luigi-swf` folder, for the commands and the dashboard."""

from dataclasses import dataclass
from typing import Any

from luigi_swf._client.backend import Backend
from luigi_swf._standalone.folder import Folder


class CurrentClient:
    """Stands for the client of whichever server the folder has now."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder

    def __getattr__(self, name: str) -> Any:
        return getattr(self._folder.swf, name)


@dataclass(frozen=True)
class LocalBackend(Backend):
    folder: Folder
    is_local = True

    def reconnect(self) -> None:
        self.folder.reconnect()
