"""With `--local` no daemons run, so whoever starts a workflow in the background serves it."""

import threading
from collections.abc import Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace

from luigi_swf._client.control.steering import Restart
from luigi_swf._client.execution import Execution
from luigi_swf._pipeline.launch.launching import Prepared
from luigi_swf._standalone import embedded
from luigi_swf._standalone.folder import DOMAIN, Folder
from luigi_swf.errors import ServiceError
from luigi_swf.worker.host_pool import HostPool


class LocalRestarts:
    def __init__(self, folder: Folder, environment: Mapping[str, str], cwd: str) -> None:
        self._folder = folder
        self._environment = environment
        self._cwd = cwd
        self._closing = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self, restart: Restart, private: Prepared | None = None) -> Execution:
        """`private` has the values that a command line has given and the launch lacks."""
        prepared = replace(private or Prepared(restart.launch, {}, {}, []), launch=restart.launch)
        started: Future[Execution] = Future()
        thread = threading.Thread(
            target=self._serve, args=(prepared, restart.version, started), daemon=True
        )
        thread.start()
        self._threads.append(thread)
        return started.result()

    def close(self) -> None:
        """Terminate what still runs, since nothing else would serve it."""
        self._closing.set()
        for thread in self._threads:
            thread.join()

    def _serve(self, prepared: Prepared, version: str, started: Future[Execution]) -> None:
        folder = self._folder
        try:
            with (
                HostPool(self._environment, self._cwd, warm=True) as hosts,
                folder.task_list() as task_list,
                embedded.running(
                    folder.swf,
                    DOMAIN,
                    task_list,
                    prepared,
                    version=version,
                    slots=prepared.launch.slots or 1,
                    logs=folder.logs,
                    hosts=hosts,
                ) as execution,
            ):
                started.set_result(execution)
                self._see_through(execution)
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    def _see_through(self, execution: Execution) -> None:
        with suppress(ServiceError):  # It has just ended, or its server has died.
            for _ in execution.watch():
                if self._closing.is_set():
                    execution.terminate("the program that ran it was stopped")
                    return
