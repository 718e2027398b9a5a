"""The executions of a `.luigi-swf` folder, for the commands and the dashboard."""

from dataclasses import dataclass

from luigi_swf._client.backend import Backend
from luigi_swf._standalone.folder import Folder


@dataclass(frozen=True)
class LocalBackend(Backend):
    folder: Folder
    is_local = True
