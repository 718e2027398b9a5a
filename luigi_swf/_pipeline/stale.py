"""Plan a rerun: reach the stale tasks through complete ones, and see that they may run twice."""

from contextlib import suppress

import luigi
from luigi.task import flatten

from luigi_swf._pipeline import options, rebuilding
from luigi_swf._pipeline.completeness import is_file, is_quietly_complete
from luigi_swf._pipeline.references import is_external
from luigi_swf._protocol.payload import Json


class Stale:
    def __init__(self, stale: Json) -> None:
        self.again = set(stale.get("again", ()))
        self.paths: Json = stale.get("paths", {})
        self.refusals: list[str] = []  # since they were last reported
        self._is_forced = stale.get("force", False)
        self._children: dict[str, list[str]] = {}
        for task_id, each in self.paths.items():
            for parent in each["parents"]:
                self._children.setdefault(parent, []).append(task_id)

    def must_run(self, task_id: str, task: luigi.Task) -> bool:
        return task_id in self.again and not (is_external(task) or options.is_wrapper(task))

    def check(self, task_id: str, task: luigi.Task) -> None:
        if not self._is_forced and could_load_twice(task):
            self.refusals.append(task_id)

    def below(self, parent_id: str, required: dict[str, luigi.Task]) -> dict[str, luigi.Task]:
        """Return a task's former dependencies on the way to stale ones, which it no longer names.

        A Range task leaves out what is complete, and a `yield` comes only with a run.
        """
        found = {}
        for task_id in self._children.get(parent_id, ()):
            ref = self.paths[task_id]["ref"]
            if task_id not in required and "partial" not in ref:
                # If nothing else reaches it either, the decider says so at the end.
                with suppress(Exception):
                    found[task_id] = rebuilding.by_value(task_id, ref, {})
        return found


def could_load_twice(task: luigi.Task) -> bool:
    """Running again replaces a file, but it may add to anything else."""
    if is_external(task) or options.is_wrapper(task) or hasattr(task, "swf_clear"):
        return False
    targets = flatten(task.output())
    return not (targets and all(map(is_file, targets))) and is_quietly_complete(task)


def refusal(task_ids: list[str]) -> str:
    more = f" and {len(task_ids) - 5} more" if len(task_ids) > 5 else ""
    return (
        f"{', '.join(task_ids[:5])}{more}: a task whose output is not a file could load its rows "
        "twice. Give it a swf_clear() method, or pass --force"
    )
