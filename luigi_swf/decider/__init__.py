"""The decider: a pure fold of the history, pure decisions, and the loop that polls."""

from typing import TYPE_CHECKING

from luigi_swf import lazy

if TYPE_CHECKING:
    from luigi_swf.daemon.servers import DeciderServer
    from luigi_swf.decider.loop import LuigiSwfDecider

__all__ = ["DeciderServer", "LuigiSwfDecider"]
__getattr__ = lazy.exports(
    __name__,
    {"DeciderServer": "luigi_swf.daemon.servers", "LuigiSwfDecider": "luigi_swf.decider.loop"},
)
