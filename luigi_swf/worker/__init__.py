"""The worker: it polls, heartbeats and reports, and leaves the pipeline to its hosts."""

from typing import TYPE_CHECKING

from luigi_swf import lazy

if TYPE_CHECKING:
    from luigi_swf.daemon.servers import WorkerServer
    from luigi_swf.worker.loop import LuigiSwfWorker

__all__ = ["LuigiSwfWorker", "WorkerServer"]
__getattr__ = lazy.exports(
    __name__,
    {"WorkerServer": "luigi_swf.daemon.servers", "LuigiSwfWorker": "luigi_swf.worker.loop"},
)
