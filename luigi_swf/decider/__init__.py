"""The decider: a pure fold of the history, pure decisions, and the loop that polls."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from luigi_swf.decider.daemon import DeciderServer
    from luigi_swf.decider.loop import LuigiSwfDecider

__all__ = ["DeciderServer", "LuigiSwfDecider"]
_MODULES = {
    "DeciderServer": "luigi_swf.decider.daemon",
    "LuigiSwfDecider": "luigi_swf.decider.loop",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that the rest of this package loads without boto3."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name]), name)
