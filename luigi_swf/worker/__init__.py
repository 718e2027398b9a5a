"""The worker: it polls, heartbeats and reports, and leaves the pipeline to its hosts."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from luigi_swf.worker.daemon import WorkerServer
    from luigi_swf.worker.loop import LuigiSwfWorker

__all__ = ["LuigiSwfWorker", "WorkerServer"]
_MODULES = {"WorkerServer": "luigi_swf.worker.daemon", "LuigiSwfWorker": "luigi_swf.worker.loop"}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the rest of this package loads without boto3."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
