"""The task objects that a host holds, and how it comes by those that another host has planned.

Luigi calls `complete()` and `requires()` in one process and forks each task from it, so a task sees
whatever those calls left behind. The host that planned a task has exactly that. Any other does what
a second Luigi worker would: it calls `requires()` on the whole plan, in Luigi's order. It also
calls `complete()` on the task that it is to run, and on those above it.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import luigi
from luigi.tools.range import RangeBase

from luigi_swf._pipeline.backfill import Backfill
from luigi_swf._pipeline.build_wrapper import Build
from luigi_swf._pipeline.plan.planner import Found
from luigi_swf._pipeline.settings import options
from luigi_swf._pipeline.storage.completeness import ask_unheeded
from luigi_swf._pipeline.storage.outputs import has_luigis_complete
from luigi_swf._pipeline.transport import building, defaults, instances, naming, references
from luigi_swf._protocol.job import (
    RunJob,
    WorkflowJob,
)
from luigi_swf._protocol.lineage import Lineage, PlannedTask
from luigi_swf._protocol.names import digest
from luigi_swf._protocol.payload import compact
from luigi_swf._protocol.plan import Finding
from luigi_swf._protocol.reference import Reference
from luigi_swf.errors import PipelineError


class LiveTasks:
    def __init__(self, is_for_hooks: bool = False) -> None:
        """With `is_for_hooks` it calls little of the pipeline, as that may be broken."""
        self.tasks: dict[str, luigi.Task] = {}
        self.deps: dict[str, list[str]] = {}  # what requires() last returned here, unless nothing
        self.to_run: dict[str, bool] = {}  # for each task known to be planned: was it incomplete?
        self.root_id = ""
        self.asked_twice = ""  # a task whose requires() has done again what it meant to do once
        self._asks_complete = not is_for_hooks
        self._matched: dict[str, int] = {}  # a hash of the reference that each task agrees with
        self._parents: Counter[str] = Counter()  # how many of its parents have been asked
        self.examined: set[str] = set()  # their complete() and requires() have been called
        self._walked: set[str] = set()  # they have been visited, and so has all above them
        self._plan: dict[str, PlannedTask] = {}
        self._to_replay: dict[str, Reference | None] = {}  # see `Lineage.expanded`
        self._replayed: dict[str, luigi.Task] = {}  # their requires() need not be called again
        self._undone: set[str] = set()  # what their requires() left on them was taken off
        self._yields: set[str] = set()  # the digests of those whose tasks it knows
        self._large: dict[str, str] = {}

    def is_ready(self, job: RunJob) -> bool:
        are_known = all(self._agrees(each, job) and each in self.examined for each in job.tasks)
        return are_known and self._yields.issuperset(job.yields)

    def is_top(self, task_id: str) -> bool:
        """Tell whether the user asked for this very task, so that none depends on its output."""
        is_member = isinstance(self.tasks.get(self.root_id), Build)
        return task_id == self.root_id or (is_member and task_id in self.deps.get(self.root_id, ()))

    def adopt(self, plan: dict[str, Found]) -> None:
        """Keep the tasks that this host has just planned."""
        for task_id, found in plan.items():
            entry = found.entry
            self.tasks.setdefault(task_id, found.task)
            if entry.ref is not None:
                self._matched.setdefault(task_id, hash(compact(entry.ref)))
            if entry.finding is Finding.PENDING:
                self.examined.add(task_id)
            if entry.finding in (Finding.PENDING, Finding.COMPLETE):
                self.to_run[task_id] = entry.finding is Finding.PENDING
            if entry.deps:
                self.deps[task_id] = entry.deps
                self._parents.update(entry.deps)

    def note_yield(self, task_ids: list[str]) -> None:
        self._parents.update(task_ids)
        self._yields.add(digest(task_ids))

    def learn(self, job: WorkflowJob, ask: Callable[[list[str]], Lineage]) -> None:
        """Fetch what the history says of those of the job's tasks that this host did not plan."""
        unknown = [each for each in job.tasks if not self._agrees(each, job)]
        yields = job.yields if isinstance(job, RunJob) else []
        is_planned = isinstance(job, RunJob) and not job.unplanned and self._asks_complete
        if job.root in unknown and not is_planned and "large" not in job.refs[job.root]["ref"]:
            ref = job.refs[job.root]["ref"]
            self._plan[job.root] = PlannedTask(job.root, ref, None, "", False, [], [], 0)
            unknown.remove(job.root)
        self.root_id = job.root or self.root_id
        if unknown or not self._yields.issuperset(yields):
            lineage = ask(unknown)
            if lineage.problem:
                raise PipelineError(lineage.problem)
            self._yields.update(yields)
            self._large |= lineage.values
            self._plan |= {each.id: each for each in lineage.tasks}
            self.to_run |= dict.fromkeys(lineage.complete, False)
            self.to_run |= dict.fromkeys(lineage.expanded, True)
            self._to_replay |= lineage.expanded if self._asks_complete else {}
            self.root_id = next((t.id for t in lineage.tasks if not t.order), self.root_id)

    def find(self, task_id: str, job: WorkflowJob) -> luigi.Task:
        """Return one of the job's tasks as it was planned. Call `learn` first."""
        if not self._agrees(task_id, job):
            planned = self._plan[task_id]
            self._walk(self._above(planned), planned, job)
            self._match(planned, job)
            self._check_wiring(planned, job)
            self._matched[task_id] = hash(compact(planned.ref))
            self._parents[task_id] = job.refs[task_id]["parents"]
        elif self._to_replay:  # Another host has planned a yield of it.
            self._walk({}, None, job)
        return self.tasks[task_id]

    def examine(self, task_id: str, asks_complete: bool = True) -> None:
        """Make the calls that planning made. Their answers are in the plan already."""
        task = self.tasks[task_id]
        if task_id in self.examined:
            return
        if asks_complete and self._asks_complete and not options.is_wrapper(task):
            ask_unheeded(task)
        if self._replayed.pop(task_id, None) is not task:
            if task_id in self._undone:
                self.asked_twice = task_id
            self._expand(task_id, task)
        self.examined.add(task_id)

    def _agrees(self, task_id: str, job: WorkflowJob) -> bool:
        """Tell whether our object has the job's values, and we have visited all its parents."""
        told = job.refs[task_id]
        is_same = self._matched.get(task_id) == hash(compact(told["ref"]))
        return is_same and self._parents[task_id] >= told["parents"]

    def _above(self, planned: PlannedTask) -> dict[str, PlannedTask]:
        """Return the ancestors that are yet to be visited."""
        found = {self.root_id: self._plan[self.root_id]} if planned.order else {}
        stack = [planned]
        while stack:
            below = stack.pop()
            for task_id in (*below.required_by, *below.yielded_by):
                if task_id not in found and task_id not in self._walked:
                    found[task_id] = self._plan[task_id]
                    stack.append(found[task_id])
        return found

    def _walk(
        self, visited: dict[str, PlannedTask], target: PlannedTask | None, job: WorkflowJob
    ) -> None:
        """Make the calls that are yet to be made here, in the order that `planner.py` explains."""
        replayed, self._to_replay = self._to_replay, {}
        starts = [*replayed, *sorted(visited, key=lambda each: visited[each].order)]
        if target and target.id in replayed:
            visited[target.id] = target
        waiting = set(starts)
        for start in starts:
            stack = [start] if start in waiting else []
            waiting.discard(start)
            while stack:
                if (task_id := stack.pop()) in visited:
                    self._visit(visited[task_id], job)
                else:
                    self._replay(task_id, replayed[task_id])
                below = [each for each in self.deps.get(task_id, ()) if each in waiting]
                stack += below[::-1] if isinstance(self.tasks.get(task_id), Backfill) else below
                waiting.difference_update(below)

    def _replay(self, task_id: str, ref: Reference | None) -> None:
        """Call only requires(): the task may have run, and its complete() might undo that."""
        with suppress(Exception, SystemExit):  # Another list's code need not work here.
            task = self.tasks.get(task_id) or building.by_value(task_id, ref or {}, self._large)
            if task_id in self.examined or isinstance(task, RangeBase):
                return
            if has_luigis_complete(task) or options.is_wrapper(task):
                self._expand(task_id, task)
                self._replayed[task_id] = task
                return
            # If we come to need it, it is asked again, after its own complete() has left its notes.
            with instances.unchanged(task, on_undo=lambda: self._undone.add(task_id)):
                self._expand(task_id, task)

    def _expand(self, task_id: str, task: luigi.Task) -> None:
        if not references.is_external(task) and (deps := naming.dependencies(task)):
            self.deps[task_id] = list(deps)
            for dep_id, dep in deps.items():
                self.tasks.setdefault(dep_id, dep)
                if dep_id in self.to_run or dep_id in self._plan:
                    naming.remember(dep_id, dep)

    def _visit(self, planned: PlannedTask, job: WorkflowJob) -> None:
        if planned.id in self._walked:
            return
        # Its first parent may have dropped it, and left it to one that was found later.
        for parent in planned.required_by:
            if planned.id not in self.tasks:
                self._visit(self._plan[parent], job)
        is_ours = job.task_list in (None, planned.task_list)
        try:
            if self._matched.get(planned.id) != hash(compact(planned.ref)):
                was_returned = planned.id in self.tasks
                self._match(planned, job)
                if not was_returned:
                    self._check_wiring(planned, job)
                self._matched[planned.id] = hash(compact(planned.ref))
            # A Range task would only look at the outputs of tasks that may be on another list.
            if not isinstance(self.tasks[planned.id], RangeBase):
                self.examine(planned.id, asks_complete=is_ours and not planned.is_finished)
        except (Exception, SystemExit) as error:
            # Another list's code need not work here. What is below it is then built by value.
            if planned.id in job.tasks:
                raise
            if is_ours:
                raise PipelineError(
                    f"on this worker, {planned.id} above it raised {type(error).__name__}: {error}"
                ) from error
        self._walked.add(planned.id)

    def _match(self, planned: PlannedTask, job: WorkflowJob) -> None:
        task_id, ref = planned.id, planned.ref
        needs_parent = "class" not in ref or "partial" in ref
        if task_id not in self.tasks and (needs_parent or "wired" in ref or defaults.outdated()):
            for parent in planned.required_by:
                if isinstance(self.tasks.get(parent), RangeBase):
                    self.examine(parent)
        if (found := self.tasks.get(task_id)) is not None:
            if not getattr(found, "is_replacement", False):
                salt = job.wf_run_id
                self.tasks[task_id] = building.as_planned(task_id, found, ref, self._large, salt)
                if self.tasks[task_id] is not found:
                    self.examined.discard(task_id)
        elif self._is_superseded(planned) or self._has_an_old_name(planned):
            self.tasks[task_id] = Build.replacing(task_id, [])
        elif needs_parent:
            raise PipelineError(
                f"{task_id} can only be built by the requires() of the tasks above it, and on this "
                "worker they raise or no longer return it"
            )
        else:
            self.tasks[task_id] = self._by_value(planned)

    def _by_value(self, planned: PlannedTask) -> luigi.Task:
        source = (planned.ref, self._large, self.tasks.get(planned.anchor or ""))
        task = building.corrected(*source)
        if task is None:
            return building.by_value(planned.id, *source)
        if naming.identity(task) == planned.id:
            return task
        # A task that yielded it will yield the corrected one when it goes on.
        return Build.replacing(planned.id, [task] if planned.id == self.root_id else [])

    def _is_superseded(self, planned: PlannedTask) -> bool:
        """Tell whether a task that nobody returns was wanted only for a default's old value."""
        parents = [*planned.required_by, *planned.yielded_by]
        if not (outdated := defaults.outdated()) or not parents or set(parents) - self.examined:
            return False
        forms = references.forms(planned.ref, self._large)
        held = {(name, compact(form[1])) for name, form in forms.items()}
        if any(getattr(self.tasks[each], "is_replacement", False) for each in parents):
            return bool(held & outdated)  # The corrected parent may still need it.
        return not planned.yielded_by and bool({t for _, t in held} & {t for _, t in outdated})

    def _has_an_old_name(self, planned: PlannedTask) -> bool:
        """Tell whether it has the name that formats 1 and 2 gave a task with an address in its id.

        Its parent will then plan it anew.
        """
        returned = (
            self.tasks[n] for parent in planned.required_by for n in self.deps.get(parent, ())
        )
        ref = planned.ref
        untravelled = (n for each in returned for n in naming.unsteady(each))
        is_alike = any("depth" in ref or name in ref.get("digests", ()) for name in untravelled)
        return is_alike and "renamed" not in ref

    def _check_wiring(self, planned: PlannedTask, job: WorkflowJob) -> None:
        task = self.tasks[planned.id]
        may_ask = self._asks_complete and self.examined.issuperset(planned.required_by)
        is_ours = job.task_list in (None, planned.task_list) and not planned.is_finished
        name = missing_attribute(task, planned.ref, may_ask and is_ours)
        if name and not isinstance(task, Build):
            raise PipelineError(
                f"{planned.id} was planned with the attribute {name!r}, which on this worker the "
                "tasks above it do not set: make it a parameter"
            )


def missing_attribute(task: luigi.Task, ref: Reference, may_ask_complete: bool) -> str | None:
    """Name an attribute that the task had elsewhere, and lacks here even after its own calls."""
    if not (wired := ref.get("wired")):
        return None

    def missing() -> list[str]:
        added = instances.added_attributes(task)
        return [name for name in wired if name not in added]

    own_calls: list[Callable[[], object]] = [task.output, lambda: options.of_task(task, "", False)]
    own_calls += [task.complete, task.deps] if may_ask_complete else []
    for call in own_calls:
        if missing():
            with suppress(Exception):
                call()
    return next(iter(missing()), None)
