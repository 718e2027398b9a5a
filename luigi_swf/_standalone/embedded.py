"""A decider and workers for one run, as threads. Tasks still get fresh interpreters."""

import dataclasses
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from luigi_swf import config
from luigi_swf._client.control.starting import start
from luigi_swf._client.execution import Execution
from luigi_swf._pipeline.launch.launching import Prepared
from luigi_swf._protocol import names
from luigi_swf._protocol.launch import Launch
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.tasks import outside_jobs
from luigi_swf._state.execution.tasks.unfinished import unfinished, without_jobs
from luigi_swf._state.follower import Follower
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


@dataclasses.dataclass
class Daemons:
    """Leaving its block kills whatever still runs."""

    swf: Any
    domain: str
    prepared: Prepared
    slots: int
    logs: LogStore
    interactive: bool = False
    is_test: bool = False
    _decider: LuigiSwfDecider | None = None
    _stop: threading.Event = dataclasses.field(default_factory=threading.Event)
    _pools: list[HostPool] = dataclasses.field(default_factory=list)

    def __enter__(self) -> "Daemons":
        return self

    def __exit__(self, *_: object) -> None:
        # Their last polls may be abandoned, since nothing else ever uses these task lists.
        self._stop.set()
        for hosts in self._pools:
            hosts.close()
        # A decision that we took with us would hold up other runs until it timed out.
        if self._decider and self._decider.broker_lock.acquire(timeout=_OUTAGE_SECONDS):
            self._decider.broker_lock.release()

    def launch(
        self, version: str, decision_list: str, only_list: str | None, may_overlap: bool = False
    ) -> Execution:
        """Start the workflow and its decider."""
        launch = dataclasses.replace(self.prepared.launch, only_list=only_list, slots=self.slots)
        self._decider = decider = LuigiSwfDecider(self.domain, decision_list, client=self.swf)
        execution = start(
            self.swf, self.domain, version, launch, decision_list, may_overlap=may_overlap
        )
        watch_closely(execution)
        threading.Thread(target=decider.serve, args=(self._stop, "decider"), daemon=True).start()
        return execution

    def add_worker(
        self, task_list: str, hosts: HostPool, alert_list: str = names.ALERT_LIST
    ) -> None:
        self._pools.append(hosts)
        worker = LuigiSwfWorker(self.domain, task_list, client=self.swf)
        worker.alert_list = alert_list
        worker.context = dataclasses.replace(
            worker.context,
            hosts=hosts,
            logs=self.logs,
            cancel_grace=cancel_grace(),
            heartbeat_interval=_HEARTBEAT_SECONDS,
            interactive=self.interactive,
            is_test=self.is_test,
            private_flags=self.prepared.private_flags,
            private_values=self.prepared.private_values,
            has_peers=False,
            abort=self._stop,
        )
        arguments = (self._stop, "worker", self.slots)
        threading.Thread(target=worker.serve, args=arguments, daemon=True).start()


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
    may_overlap: bool = False,
) -> Iterator[Execution]:
    """Start a workflow, and serve all its task lists with one worker."""
    with Daemons(swf, domain, prepared, slots, LogStore(logs), interactive) as daemons:
        daemons.add_worker(task_list, hosts, names.alert_list(task_list))
        context = prepared.launch.context
        context.unfinished = context.unfinished or _left_by_a_kill(swf, domain, prepared.launch)
        yield daemons.launch(version, task_list, task_list, may_overlap)


def _left_by_a_kill(swf: Any, domain: str, launch: Launch) -> Json:
    """Return the root's unfinished tasks, if killing its last command has left an outside job.

    On daemons that workflow would still be open, and would keep this one from starting.
    """
    only = {"workflowId": names.swf_name(launch.root.id)}
    listed = swf.list_closed_workflow_executions(
        domain=domain, executionFilter=only, startTimeFilter={"oldestDate": 0}, maximumPageSize=1
    )
    for info in listed["executionInfos"]:
        if info["closeStatus"] == "TERMINATED" and not launch.is_preview:
            killed = Follower(swf, domain, only["workflowId"], info["execution"]["runId"]).refresh()
            return without_jobs(unfinished(killed)) if outside_jobs.unfollowed(killed) else {}
    return {}


def watch_closely(execution: Execution) -> None:
    execution.poll_seconds, execution.outage_seconds = _POLL_SECONDS, _OUTAGE_SECONDS
