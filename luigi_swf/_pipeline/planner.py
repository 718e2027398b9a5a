"""Discover the graph as Luigi does: each task once, and nothing below a complete task."""

import dataclasses
from collections import deque
from collections.abc import Container
from dataclasses import dataclass, field

import luigi

from luigi_swf._pipeline import (
    attributes,
    instances,
    options,
    parameters,
    patches,
    private,
    references,
)
from luigi_swf._pipeline.references import Origin
from luigi_swf._protocol import names
from luigi_swf._protocol.limits import SHOWN_VALUE_CHARS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import Entry, Finding, Options
from luigi_swf._text import cut
from luigi_swf.errors import PipelineError


@dataclass(slots=True)
class Found:
    task: luigi.Task
    entry: Entry
    wired: list[str]
    parent: "Found | None" = None
    error: BaseException | None = None
    error_event: str | None = None


@dataclass
class Planner:
    task_list: str | None  # None if every list is ours
    task_limit: int
    refs: dict[str, Json] = field(default_factory=dict)  # of tasks that the decider knows
    reported: Container[str] = ()  # tasks that an earlier plan has walked below
    interactive: bool = False
    fire_events: bool = True
    found: dict[str, Found] = field(default_factory=dict)
    _shared: dict[Options, Options] = field(default_factory=dict)
    _queue: deque[Found] = field(default_factory=deque)

    def start_at(self, task_id: str, task: luigi.Task, is_incomplete: bool = False) -> Found:
        """Plan a task that the decider asked for."""
        found = self._add(task_id, task, None)
        self._visit(found, is_incomplete)
        return found

    def stand_in(self, task_id: str, task: luigi.Task) -> Found:
        """Note the task that yields, so that the walk stops if it comes back to it."""
        return self._add(task_id, task, None)

    def add_yielded(self, task_id: str, task: luigi.Task, wired: list[str], by: Found) -> None:
        if task_id in self.found:
            return
        entry = self._add(task_id, task, None).entry
        entry.ref = references.standalone(task, wired, by.task)
        if withheld := entry.ref.get("private"):
            raise PipelineError(
                f"{task_id}: its private parameter {withheld[0]!r} cannot travel with a yield: "
                "set it in the workers' config, or pass on a private parameter of the parent"
            )
        entry.anchor = by.entry.id if "lent" in entry.ref else None
        self._queue.append(self.found[task_id])

    def walk(self) -> list[Entry]:
        """Visit everything below the starting points. Raises TooManyTasks past the limit."""
        while self._queue:
            found = self._queue.popleft()
            if found.entry.id not in self.reported and self._is_ours(found):
                self._visit(found)
        self._describe()
        return [found.entry for found in self.found.values()]

    def _add(self, task_id: str, task: luigi.Task, parent: Found | None) -> Found:
        if len(self.found) >= self.task_limit:
            raise patches.TooManyTasks
        wired = [name for name in instances.added_attributes(task) if name != "run"]
        entry = Entry(task_id, self._share(Options(task.get_task_family(), self._here)))
        entry.params = shown_params(task)
        self.found[task_id] = found = Found(task, entry, wired, parent)
        return found

    @property
    def _here(self) -> str:
        return self.task_list or names.DEFAULT_TASK_LIST

    def _share(self, chosen: Options) -> Options:
        return self._shared.setdefault(chosen, chosen)

    def _is_ours(self, found: Found) -> bool:
        """If not, note its list, and its options in case its own list cannot even build it."""
        if self.task_list is None or options.is_wrapper(found.task):
            return True
        try:
            task_list = options.own_list(found.task)
        except PipelineError:
            return True
        if task_list == self.task_list:
            return True
        try:
            chosen = options.of_task(found.task, task_list, self.interactive)
        except Exception:
            chosen = Options(found.task.get_task_family(), task_list)
        found.entry.options = self._share(chosen)
        return False

    def _visit(self, found: Found, is_incomplete: bool = False) -> None:
        try:
            with patches.limited(self.task_limit):
                self._examine(found, is_incomplete)
        except (Exception, SystemExit) as error:
            found.entry.finding, found.entry.deps, found.error = Finding.BROKEN, [], error

    def _examine(self, found: Found, is_incomplete: bool) -> None:
        task, entry = found.task, found.entry
        is_wrapper = options.is_wrapper(task)
        try:
            task_list = self._here if is_wrapper else options.own_list(task)
            entry.options = self._share(Options(entry.options.family, task_list))
            entry.options = self._share(options.of_task(task, task_list, self.interactive))
            entry.priority = options.priority(task)
            bad_options = None
        except Exception as error:
            bad_options = error  # It matters only if the task has to run.
        found.error_event = luigi.Event.DEPENDENCY_MISSING
        if not is_wrapper and not is_incomplete and is_complete(task):
            self._fire(task, luigi.Event.DEPENDENCY_PRESENT)
            entry.finding = Finding.COMPLETE
            return
        found.error_event = luigi.Event.BROKEN_TASK
        if bad_options:
            raise bad_options
        entry.finding = Finding.PENDING
        if references.is_external(task):
            self._fire(task, luigi.Event.DEPENDENCY_MISSING)
            return
        attributes_before = len(vars(task))
        deps = dependencies(task)
        if is_wrapper:
            self._place_wrapper(found, bool(deps), len(vars(task)) > attributes_before)
        entry.deps = list(deps)
        for dep_id, dep in deps.items():
            self._fire(task, luigi.Event.DEPENDENCY_DISCOVERED, dep)
            if dep_id not in self.found:
                self._queue.append(self._add(dep_id, dep, found))

    def _place_wrapper(self, found: Found, has_deps: bool, remembers: bool) -> None:
        """One without hooks stays on this list, which has a worker and has seen its requires()."""
        task, task_list = found.task, self._here
        if options.has_hooks(task):
            named = attributes.task_list(task)
            task_list = named or (options.first_real_list(task) if has_deps else task_list)
        placed = dataclasses.replace(
            found.entry.options, task_list=task_list, fixed_requires=remembers
        )
        found.entry.options = self._share(placed)

    def _fire(self, task: luigi.Task, event: str, *more: object) -> None:
        if self.fire_events:
            task.trigger_event(event, task, *more)

    def _describe(self) -> None:
        """Give each new task a reference, by value where that loses nothing."""
        replayed = self._above_wiring()
        nearest: dict[str, Origin] = {}
        from_top: dict[str, Origin] = {}
        for task_id, found in self.found.items():
            entry = found.entry
            if entry.finding is Finding.COMPLETE:
                continue
            if found.parent is None:
                nearest[task_id] = from_top[task_id] = Origin.of(task_id, self.refs)
                continue
            above, origin = found.parent.entry.id, None
            if task_id in replayed:
                origin = from_top[task_id] = from_top[above].down_to(task_id)
            elif (ref := references.exact(found.task)) is None:
                origin = nearest[above].down_to(task_id)
            if origin:
                ref = references.by_origin(found.task, origin, found.wired)
            entry.ref, entry.anchor = ref, origin.anchor if origin else None
            if entry.deps:
                nearest[task_id] = origin or Origin(task_id)

    def _above_wiring(self) -> set[str]:
        """Any task above one that was given attributes may have set them, or may rely on them."""
        stack = [task_id for task_id, found in self.found.items() if found.wired]
        if not stack:
            return set()
        dependants: dict[str, list[str]] = {}
        for task_id, found in self.found.items():
            for dep_id in found.entry.deps:
                dependants.setdefault(dep_id, []).append(task_id)
        replayed = set(stack)
        while stack:
            fresh = set(dependants.get(stack.pop(), ())) - replayed
            replayed |= fresh
            stack += fresh
        return replayed


def shown_params(task: luigi.Task) -> dict[str, str]:
    return {
        name: cut(private.secrets.mask(text), SHOWN_VALUE_CHARS)
        for name, text in parameters.public(task).items()
    }


def is_complete(task: luigi.Task) -> bool:
    answer = task.complete()
    if answer not in (True, False):
        raise PipelineError(f"{task.task_id}: complete() must return a boolean, not {answer!r}")
    return bool(answer)


def dependencies(task: luigi.Task) -> dict[str, luigi.Task]:
    return by_identity(task.deps(), f"{task.task_id}: requires() must return")


def by_identity(tasks: list[object], demand: str) -> dict[str, luigi.Task]:
    found: dict[str, luigi.Task] = {}
    for each in tasks:
        if not isinstance(each, luigi.Task):
            hint = " (wrap a Target in an ExternalTask)" if isinstance(each, luigi.Target) else ""
            raise PipelineError(f"{demand} tasks, not a {type(each).__name__}{hint}")
        if not each.initialized():
            raise PipelineError(f"{type(each).__name__}.__init__ must call super().__init__")
        found.setdefault(parameters.identity(each), each)
    return found
