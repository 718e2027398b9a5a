"""A decider and worker slots for one run, as threads. Tasks still get fresh interpreters."""

import dataclasses
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from luigi_swf import config
from luigi_swf._client.execution import Execution
from luigi_swf._client.starting import start
from luigi_swf._pipeline.launching import Prepared
from luigi_swf._task_logs import LogStore
from luigi_swf.decider.loop import LuigiSwfDecider
from luigi_swf.worker.host_pool import HostPool
from luigi_swf.worker.loop import LuigiSwfWorker

_POLL_SECONDS = 0.15
_HEARTBEAT_SECONDS = 0.5
_OUTAGE_SECONDS = 5


def cancel_grace() -> float:
    """Someone is waiting at a terminal, so the default is shorter than a daemon's."""
    return config.number("cancel-grace-sec", 5)


@contextmanager
def running(
    swf: Any,
    domain: str,
    task_list: str,
    prepared: Prepared,
    *,
    version: str,
    slots: int,
    logs: Path,
    hosts: HostPool,
    interactive: bool = False,
    is_test: bool = False,
) -> Iterator[Execution]:
    """Start a workflow and serve it. Leaving the block kills whatever still runs."""
    decider = LuigiSwfDecider(domain, task_list, client=swf)
    worker = LuigiSwfWorker(domain, task_list, client=swf)
    worker.context = context = dataclasses.replace(
        worker.context,
        hosts=hosts,
        logs=LogStore(logs, ignore_config=is_test),
        cancel_grace=cancel_grace(),
        heartbeat_interval=_HEARTBEAT_SECONDS,
        interactive=interactive,
        private_flags=prepared.private_flags,
        private_values=prepared.private_values,
    )
    launch = dataclasses.replace(prepared.launch, only_list=task_list, slots=slots)
    execution = start(swf, domain, version, launch, task_list)
    watch_closely(execution)
    # Their last polls may be abandoned, since nothing else ever uses these task lists.
    stop = context.abort
    threading.Thread(target=decider.serve, args=(stop, "decider"), daemon=True).start()
    threading.Thread(target=worker.serve, args=(stop, "worker", slots), daemon=True).start()
    try:
        yield execution
    finally:
        stop.set()
        hosts.close()


def watch_closely(execution: Execution) -> None:
    execution.poll_seconds, execution.outage_seconds = _POLL_SECONDS, _OUTAGE_SECONDS
