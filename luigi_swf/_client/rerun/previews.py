"""Have the workers plan a whole graph, through complete tasks too, in an execution of its own."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

from luigi_swf._client.control.steering import Restart
from luigi_swf._client.execution import Execution
from luigi_swf._protocol.rerun import Preview
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.follower import has_ended
from luigi_swf.errors import LuigiSwfError, ServiceError

_LONGEST_SECONDS = 6 * 3600
_SLOW_SECONDS = 10


@dataclass
class Previews:
    """Runs the previews of one rerun.

    They have a workflow id and a type of their own, so no workflow's state or alarm changes.
    """

    start: Callable[[Restart], Execution]
    seconds: int = _LONGEST_SECONDS  # for all of them together
    tell: Callable[[str], None] = lambda text: None

    def __post_init__(self) -> None:
        self._began = time.monotonic()

    def of(self, restart: Restart, preview: Preview) -> Workflow:
        launch = restart.launch
        context = replace(launch.context, preview=vars(preview), unfinished={}, marked=[])
        launch = replace(
            launch,
            context=context,
            settings=replace(launch.settings, notify=[]),
            timeout=self.seconds,
            is_preview=True,
            is_solitary=True,
        )
        execution = self.start(replace(restart, launch=launch))
        try:
            workflow = self._wait_for(execution)
        except BaseException:
            with suppress(ServiceError):
                execution.terminate("nobody waits for it any more")
            raise
        if workflow.run.ending is not Ending.COMPLETED:
            is_endless = "max-tasks" in (workflow.course.fatal or "")
            hint = ". If requires() goes back for ever, end it with --keep TASK" * is_endless
            reason = workflow.course.fatal or (workflow.run.ending and workflow.run.ending.value)
            raise LuigiSwfError(f"the rerun cannot be planned: {reason}{hint}")
        return workflow

    def _wait_for(self, execution: Execution) -> Workflow:
        slow_at, awaited = time.monotonic() + _SLOW_SECONDS, "a decider"
        for workflow in execution.watch(deadline=self._began + self.seconds):
            if has_ended(workflow):
                return workflow
            lists = sorted({each.task_list for each in workflow.activities.open.values()})
            awaited = f"a worker on the task list {', '.join(lists)}" if lists else "a decider"
            if time.monotonic() > slow_at:
                self.tell(f"Waiting for {awaited} to plan the rerun.")
                slow_at = float("inf")
        raise LuigiSwfError(f"{awaited} has not planned the rerun in {self.seconds:,} s")
