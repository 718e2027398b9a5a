"""Give each task list of a test a worker of its own, as if on a machine of its own."""

import os
import threading
from collections.abc import Collection, Mapping

from luigi_swf._client.execution import Execution
from luigi_swf._protocol.names import ALERT_LIST
from luigi_swf._standalone.embedded import Daemons
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.follower import Follower, has_ended
from luigi_swf.worker.host_pool import HostPool

# Names, or for each name the variables to add to its worker's environment.
TaskLists = Collection[str] | Mapping[str, Mapping[str, str]]

_TICK_SECONDS = 0.03


class Router:
    """Without `task_lists`, a list gets its worker when the workflow first uses it."""

    def __init__(
        self, daemons: Daemons, execution: Execution, task_lists: TaskLists | None
    ) -> None:
        self._daemons, self._execution, self._task_lists = daemons, execution, task_lists
        self._environment, self._cwd = dict(os.environ), os.getcwd()
        self._served: set[str] = set()
        self._stop = threading.Event()
        self._watcher = threading.Thread(target=self._serve_new_lists, daemon=True)

    def __enter__(self) -> "Router":
        if self._task_lists is None:
            self._serve(self._daemons.prepared.launch.root.options.task_list)
            self._watcher.start()
        for name in self._task_lists or ():
            self._serve(name)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        if self._watcher.is_alive():
            self._watcher.join()

    def check(self, workflow: Workflow) -> None:
        """Fail the test if a task waits for a list that has no worker."""
        for each in workflow.activities.open.values() if self._task_lists is not None else ():
            if each.nodes and each.task_list not in self._served:
                raise AssertionError(
                    f"{each.nodes[0].id} is on the task list {each.task_list!r}, "
                    f"but there are workers only for {sorted(self._served)}"
                )

    def _serve(self, name: str) -> None:
        self._served.add(name)
        own = self._task_lists[name] if isinstance(self._task_lists, Mapping) else {}
        self._daemons.add_worker(name, HostPool({**self._environment, **own}, self._cwd))

    def _serve_new_lists(self) -> None:
        execution = self._execution
        follower = Follower(execution.swf, execution.domain, execution.workflowId, execution.runId)
        while not self._stop.wait(_TICK_SECONDS) and not has_ended(workflow := follower.refresh()):
            for name in workflow.activities.by_list.keys() - self._served - {ALERT_LIST}:
                self._serve(name)
