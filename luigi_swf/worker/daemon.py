"""The worker as a long-running process."""

import socket
import sys
from typing import Any

from luigi_swf import config
from luigi_swf._daemon import import_paths, logs
from luigi_swf._daemon.base import Daemon
from luigi_swf._daemon.lifetime import Serve
from luigi_swf.errors import ConfigError
from luigi_swf.worker.host_pool import HostPool
from luigi_swf.worker.loop import LuigiSwfWorker


class WorkerServer(Daemon):
    """A worker as a daemon.

    Further keyword arguments go to `LuigiSwfWorker`. `run` needs no index.
    """

    role = "worker"

    def __init__(
        self,
        worker_idx: int | None,
        identity: str | None = None,
        *args: Any,
        slots: int = 1,
        drain_timeout: float | None = None,
        **kwargs: Any,
    ) -> None:
        if worker_idx is not None:
            self._suffix = f"-{worker_idx}"
            identity = f"{identity or socket.gethostname()}-{worker_idx}"
        super().__init__(identity, *args, **kwargs)
        self.worker_idx = worker_idx
        self.slots: int = slots
        self.drain_timeout = drain_timeout
        if self.metrics_port is not None:
            self.metrics_port += worker_idx or 0

    @staticmethod
    def configured_indexes() -> set[int]:
        count = int(config.number("num-workers", 1))
        if count > 1000:
            raise ConfigError(f"[{config.SECTION}] num-workers must be at most 1000, not {count}")
        return set(range(count))

    @classmethod
    def indexes_with_pid_files(cls) -> set[int]:
        paths = cls._pid_folder().glob("swfworker-*.pid*")
        numbers = (path.stem.removeprefix("swfworker-") for path in paths)
        return {int(number) for number in numbers if number.isdecimal()}

    def _build(self) -> tuple[LuigiSwfWorker, Serve]:
        worker = LuigiSwfWorker(**self.kwargs)
        directory = import_paths.working_directory()
        sys.path[:] = import_paths.import_path(directory)
        worker.context.hosts = HostPool(cwd=directory)
        worker.context.prints_json = self.logformat == logs.JSON
        worker.drain_timeout = self.drain_timeout
        worker.slots = self._slots
        return worker, lambda stop: worker.serve(stop, self.identity, self.slots)
