"""The decider as a long-running process."""

from luigi_swf._daemon.base import Daemon
from luigi_swf._daemon.lifetime import Serve
from luigi_swf.decider.loop import LuigiSwfDecider


class DeciderServer(Daemon):
    """Further keyword arguments go to `LuigiSwfDecider`."""

    role = "decider"

    def _build(self) -> tuple[LuigiSwfDecider, Serve]:
        decider = LuigiSwfDecider(**self.kwargs)
        return decider, lambda stop: decider.serve(stop, self.identity)
