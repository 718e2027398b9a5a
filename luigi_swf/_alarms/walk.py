"""Collect the alarms that workflows declare.

The walk never calls complete(): that may work only on a task's own workers, and a task that is
complete today still needs its alarms. So it takes a limit to end on `requires()` that never does.
"""

from collections import deque
from collections.abc import Iterable

import luigi

from luigi_swf import config
from luigi_swf._alarms.changes import Declared
from luigi_swf._alarms.declarations import module_of, rules_of, slot_of
from luigi_swf._alarms.owners import owner_name
from luigi_swf._alarms.rules import Rule
from luigi_swf.errors import PipelineError

_DEFAULT_LIMIT = 10_000
# A path through more families than this is taken to make them up as it goes.
_MAX_LINEAGE = 200

_Key = tuple[type, str]


def walk(roots: Iterable[luigi.Task]) -> Declared:
    listed = list(roots)
    for root in listed:
        if not isinstance(root, luigi.Task):
            raise PipelineError(f"a workflow is a task instance, not a {type(root).__name__}")
    walker = _Walker({type(root) for root in listed})
    for root in listed:
        walker.walk(root)
    return walker.declared


class _Walker:
    def __init__(self, root_classes: set[type]) -> None:
        self.declared = Declared()
        self._root_classes = root_classes
        self._limit = int(config.number("alarm-walk-limit", _DEFAULT_LIMIT))
        self._rules: dict[_Key, list[Rule]] = {}
        self._dependencies: dict[_Key, list[luigi.Task]] = {}

    def walk(self, root: luigi.Task) -> None:
        owner = owner_name(module_of(root), root.task_family)
        self.declared.workflows.add(owner)
        seen, repeats = {_key(root)}, 0
        # With each task, the families above it; or None once one of them has come round again.
        queue: deque[tuple[luigi.Task, frozenset[str] | None]] = deque([(root, frozenset())])
        while queue:
            task, above = queue.popleft()
            self._collect(task, owner)
            lineage = None
            if above is not None and task.task_family not in above and len(above) < _MAX_LINEAGE:
                lineage = above | {task.task_family}
            else:
                repeats += 1
                if repeats > self._limit:
                    continue
            for dependency in self._dependencies_of(task, repeating=lineage is None):
                if _key(dependency) not in seen:
                    seen.add(_key(dependency))
                    queue.append((dependency, lineage))
        if repeats > self._limit:
            self._note(
                f"{root.task_family} keeps requiring the same families; the walk stopped after "
                f"{self._limit} such tasks ([swfscheduler] alarm-walk-limit)"
            )

    def _collect(self, task: luigi.Task, owner: str) -> None:
        if _key(task) not in self._rules:
            self._rules[_key(task)] = rules_of(task)
        self.declared.families.add(task.task_family)
        for rule in self._rules[_key(task)]:
            if rule.kind.on_workflow and type(task) not in self._root_classes:
                self._note(f"{task.task_family} is not a root here, so its WF alarms are left out")
                continue
            slot = slot_of(task, rule)
            owners = self.declared.rules.setdefault(slot, {}).setdefault(rule, set())
            if not rule.kind.on_workflow or owner == owner_name(slot.module, slot.family):
                owners.add(owner)
            on_class = getattr(type(task), "swf_cw_alarms", None)
            if "swf_cw_alarms" in vars(task) or hasattr(on_class, "__get__"):
                self.declared.varying.add(slot)

    def _dependencies_of(self, task: luigi.Task, repeating: bool) -> list[luigi.Task]:
        if _key(task) not in self._dependencies:
            try:
                found = task.deps()
                for dependency in found:
                    if not isinstance(dependency, luigi.Task):
                        raise TypeError(f"it returned a {type(dependency).__name__}, not a task")
            except Exception as error:
                fault = f"{task.task_id}: requires() failed: {type(error).__name__}: {error}"
                if not repeating:
                    raise PipelineError(fault) from error
                # Far enough back, dates overflow and inputs are gone. No run gets that far.
                found = []
                if not self.declared.has_gaps:
                    self._note(f"{fault}; alarms of families that were not reached are kept")
                self.declared.has_gaps = True
            self._dependencies[_key(task)] = found
        return self._dependencies[_key(task)]

    def _note(self, text: str) -> None:
        if text not in self.declared.notes:
            self.declared.notes.append(text)


def _key(task: luigi.Task) -> _Key:
    return type(task), task.task_id
