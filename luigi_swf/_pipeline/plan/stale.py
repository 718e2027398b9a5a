"""Tell a rerun's planner which tasks are stale, and how to reach them."""

import luigi
from luigi.tools.range import RangeBase

from luigi_swf._pipeline.plan import whole_graph
from luigi_swf._pipeline.transport import parameters
from luigi_swf._protocol.calls import is_named
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.rerun import Rerun
from luigi_swf.errors import PipelineError


class Stale:
    def __init__(self, rerun: Json) -> None:
        self.is_rerun, self._rerun = bool(rerun), Rerun(**rerun)
        self.listed = self._rerun.families
        self.passed, self.checked = set(self._rerun.passed), set(self._rerun.checked)
        self._known = {*self.listed, *self.passed, *self._rerun.sources, *self._rerun.clean}
        self._tainted = {*self.listed, *self._rerun.sources}
        self._clean = set(self._rerun.clean)

    def is_in_doubt(self, task_id: str) -> bool:
        """Tell whether only planning can say that a complete task may be used."""
        return self.is_rerun and task_id not in self._clean

    def is_new(self, task_id: str) -> bool:
        """Tell whether the preview has not seen a task, so that it may be stale."""
        return self.is_rerun and task_id not in self._known

    def hidden_below(self, task_id: str, task: luigi.Task) -> dict[str, luigi.Task]:
        """Return the dependencies on the way to stale tasks that `requires()` leaves out."""
        if isinstance(task, RangeBase) and self.is_new(task_id) and self._rerun.is_downstream:
            window = whole_graph.dependencies(task).items()
            return {n: each for n, each in window if self.is_made_from_stale(n, each)}
        return whole_graph.built(task, self._rerun.hidden.get(task_id, {}), self._rerun.values)

    def is_made_from_stale(self, task_id: str, task: luigi.Task) -> bool:
        """Tell whether a task is named as stale, or depends on one that is.

        Raises PipelineError if that cannot be known.
        """
        stack, parents, unknown = [(task_id, task)], {task_id: ""}, None
        while stack:
            name, each = stack.pop()
            if name in self._tainted or (name not in self._clean and self._is_named(name, each)):
                while name := parents[name]:
                    self._tainted.add(name)
                return True
            if name not in self._clean and self._rerun.is_downstream:
                unknown = unknown or (name if whole_graph.may_yield(each) else None)
                below = whole_graph.dependencies(each).items()
                stack += (fresh := [dep for dep in below if dep[0] not in parents])
                parents |= {dep_id: name for dep_id, _ in fresh}
        if unknown:
            raise PipelineError(
                f"{task_id} is complete, but nothing says whether {unknown} has yielded a stale "
                "task: once the workflow has closed, `retry` redoes it and `mark-done` keeps it"
            )
        self._clean.update(parents if self._rerun.is_downstream else ())
        return False

    def _is_named(self, task_id: str, task: luigi.Task) -> bool:
        about = (task_id, task.get_task_family(), parameters.public(task))
        return any(is_named(text, *about) for text in self._rerun.names)
