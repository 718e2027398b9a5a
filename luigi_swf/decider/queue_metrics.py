"""Give Prometheus the domain's queues. They are read only for as long as somebody asks."""

import threading
import time
from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from luigi_swf._client import queues
from luigi_swf._client.backend import Backend
from luigi_swf._client.control import schedules
from luigi_swf._swf import polling
from luigi_swf._task_logs import LogStore
from luigi_swf.decider.lookout import Lookout

_FRESH_SECONDS = 10
_PATIENCE_SECONDS = 2
_GAUGES = (
    ("queued_tasks", "queued", "Tasks that wait only for a worker"),
    ("unplanned_tasks", "unplanned", "Tasks that wait for a worker to plan them"),
    ("running_jobs", "running", "Slots at work"),
    ("oldest_wait_seconds", "oldest_wait", "The longest wait for a worker"),
)


class QueueMetrics(Collector):
    """If a read fails, the figures stay and grow old. A zero would tell workers to go."""

    def __init__(self, lookout: Lookout) -> None:
        self._lookout, self._backend = lookout, Backend(*lookout.where, LogStore())
        self._reader: threading.Thread | None = None
        self._queues: dict[str, queues.Queue] = {}
        self._read_at = 0.0

    def describe(self) -> list[GaugeMetricFamily]:
        return []  # Or the registry would collect, to learn the names.

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if not (self._reader and self._reader.is_alive()):
            self._reader = reader = threading.Thread(target=self._read, daemon=True)
            reader.start()
            reader.join(_PATIENCE_SECONDS)
        if not self._read_at:
            return
        age = time.time() - self._read_at
        yield GaugeMetricFamily("luigi_swf_queues_age_seconds", "Age of the queues' figures", age)
        for name, member, text in _GAUGES:
            gauge = GaugeMetricFamily(f"luigi_swf_{name}", text, labels=["task_list"])
            for task_list, queue in self._queues.items():
                gauge.add_metric([task_list], getattr(queue, member) or 0)
            yield gauge

    def _read(self) -> None:
        try:
            with self._lookout.lock:
                states, age = self._lookout.states(_FRESH_SECONDS)
                if (read_at := time.time() - age) < self._read_at + 1:
                    return
                firings = schedules.waiting_for_workers(self._backend)
                found = queues.survey(states, time.time(), firings)
        except Exception as error:
            polling.log(error)
            return
        self._queues = {name: queues.Queue(name) for name in self._queues} | found
        self._read_at = read_at
