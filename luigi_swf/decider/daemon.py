"""The decider as a long-running process."""

from typing import TYPE_CHECKING

from luigi_swf._daemon.base import Daemon
from luigi_swf._daemon.lifetime import Serve
from luigi_swf.decider.loop import LuigiSwfDecider

if TYPE_CHECKING:
    from luigi_swf._daemon.metrics import Metrics


class DeciderServer(Daemon):
    """Further keyword arguments go to `LuigiSwfDecider`."""

    role = "decider"

    def _build(self) -> tuple[LuigiSwfDecider, Serve]:
        self._decider = decider = LuigiSwfDecider(**self.kwargs)
        return decider, lambda stop: decider.serve(stop, self.identity)

    def _add_to(self, metrics: "Metrics") -> None:
        from luigi_swf.decider.queue_metrics import QueueMetrics

        metrics.registry.register(QueueMetrics(self._decider.lookout))
