"""Check, just before a task runs, that what it needs is there."""

from collections.abc import Callable, Iterator

import luigi
from luigi.tools.range import RangeBase

from luigi_swf._pipeline.plan.live_tasks import LiveTasks
from luigi_swf._pipeline.settings import options
from luigi_swf._pipeline.storage import parallel
from luigi_swf._pipeline.storage.completeness import is_complete_soon, missing
from luigi_swf._pipeline.transport import instances, naming
from luigi_swf.errors import PipelineError

_MOST_TOLD = 250


class Unfulfilled(PipelineError):
    def __init__(self, gone: dict[str, luigi.Task], has_run: bool) -> None:
        self.task_ids = list(gone)[:_MOST_TOLD]
        first = next(iter(gone.values()))
        builds = instances.has_own_init(type(first))
        super().__init__(
            f"Unfulfilled dependency at run time: {first.task_id} ({missing(first)}) "
            f"{'succeeded' if has_run else 'was complete'} earlier. Is its result in storage that "
            "all workers of this list share? Attempts share no memory."
            + (" Its __init__ runs again on every worker: does it delete?" if builds else "")
        )


def check(
    deps: dict[str, luigi.Task],
    live: LiveTasks,
    is_ours: Callable[[luigi.Task], bool],
    forks: parallel.Forks,
    heartbeat: Callable[[], object],
    trusts_runs: bool,
) -> None:
    """Raise Unfulfilled if a dependency on our own task list is not complete.

    With `trusts_runs`, it is enough that a task which has run checked its output then. That never
    holds for one that is named by its place, which on this host may be another.
    """
    asked = {
        dep_id: dep
        for dep_id, dep in _real_ones(deps, live)
        if is_ours(dep) and not (trusts_runs and _has_run(dep_id, dep, live))
    }
    gone = {}
    for dep_id, is_there in zip(asked, parallel.are_complete(asked.values(), forks), strict=True):
        if not is_there and live.to_run.get(dep_id) is False:
            gone[dep_id] = asked[dep_id]
        elif not (is_there or is_complete_soon(asked[dep_id], heartbeat)):
            raise Unfulfilled({dep_id: asked[dep_id]}, has_run=True)
    if gone:
        raise Unfulfilled(gone, has_run=False)


def _has_run(dep_id: str, dep: luigi.Task, live: LiveTasks) -> bool:
    return bool(live.to_run.get(dep_id)) and naming.identity(dep) == dep_id


def _real_ones(deps: dict[str, luigi.Task], live: LiveTasks) -> Iterator[tuple[str, luigi.Task]]:
    """Yield these, but for a wrapper the tasks that were planned below it."""
    stack, seen = list(deps.items())[::-1], set(deps)
    while stack:
        task_id, task = stack.pop()
        if not options.is_wrapper(task):
            yield task_id, task
        elif not isinstance(task, RangeBase):
            below = [n for n in live.deps.get(task_id, ()) if n in live.to_run and n not in seen]
            seen.update(below)
            stack += ((each, live.tasks[each]) for each in below)
