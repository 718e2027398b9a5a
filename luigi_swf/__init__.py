"""Run Luigi pipelines on Amazon SWF."""

from typing import TYPE_CHECKING

from luigi_swf import lazy
from luigi_swf.tasks import SwfHeartbeatCancel

if TYPE_CHECKING:
    from luigi_swf.executor import LuigiSwfExecutor

__version__ = "1.0.0"
__all__ = ["LuigiSwfExecutor", "SwfHeartbeatCancel"]
__getattr__ = lazy.exports(__name__, {"LuigiSwfExecutor": "luigi_swf.executor"})
