"""Run Luigi pipelines on Amazon SWF."""

import importlib
from typing import TYPE_CHECKING, Any

from luigi_swf._version import __version__
from luigi_swf.tasks import JobFailed, SwfAttributes, SwfExternalJob, SwfHeartbeatCancel

if TYPE_CHECKING:
    from luigi_swf._cli.scripts import build, run
    from luigi_swf.executor import LuigiSwfExecutor

__all__ = [
    "JobFailed",
    "LuigiSwfExecutor",
    "SwfAttributes",
    "SwfExternalJob",
    "SwfHeartbeatCancel",
    "__version__",
    "build",
    "run",
]
_MODULES = {
    "LuigiSwfExecutor": "luigi_swf.executor",
    "build": "luigi_swf._cli.scripts",
    "run": "luigi_swf._cli.scripts",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the daemons and commands start without Luigi."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
