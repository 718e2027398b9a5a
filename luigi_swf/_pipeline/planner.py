"""Discover the graph as Luigi does: each task once, and nothing below a complete task."""

import json
from collections import deque
from collections.abc import Callable, Collection, Container, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import luigi
from luigi.parameter import ParameterVisibility
from luigi.task import flatten
from luigi.tools.range import RangeBase

from luigi_swf._pipeline import (
    attributes,
    instances,
    options,
    parameters,
    patches,
    private,
    references,
)
from luigi_swf._pipeline.completeness import is_complete, is_quietly_complete
from luigi_swf._pipeline.lookahead import Lookahead
from luigi_swf._pipeline.references import LargeValues
from luigi_swf._pipeline.stale import Stale
from luigi_swf._pipeline.unfinished import Unfinished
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
    parent: "Found | None" = None
    own_attributes: Collection[str] = ()  # what its own complete() and requires() left on it
    error: BaseException | None = None
    error_event: str | None = None

    @property
    def wired(self) -> list[str]:
        """Name the attributes that other tasks have set on it."""
        added = instances.added_attributes(self.task)
        return [name for name in added if name != "run" and name not in self.own_attributes]


@dataclass
class Planner:
    task_list: str | None  # None if every list is ours
    task_limit: int
    live: Mapping[str, luigi.Task] = field(default_factory=dict)  # that this process has already
    reported: Container[str] = ()  # tasks that an earlier plan has walked below
    interactive: bool = False
    unfinished: Unfinished = field(default_factory=lambda: Unfinished({}))
    stale: Stale = field(default_factory=lambda: Stale({}))
    fire_events: bool = True
    progress: Callable[[int], None] = lambda visited: None
    found: dict[str, Found] = field(default_factory=dict)
    _shared: dict[Options, Options] = field(default_factory=dict)
    _asked: deque[Found] = field(default_factory=deque)
    _queue: deque[Found] = field(default_factory=deque)

    def __post_init__(self) -> None:
        self._visited = 0
        self._lookahead = Lookahead(
            self._upcoming,
            lambda task: self.task_list in (None, options.own_list(task)),
            is_planning=True,
        )

    def start_with(self, tasks: dict[str, luigi.Task]) -> None:
        """Plan the tasks that the decider asked for."""
        for task_id, task in tasks.items():
            self._asked.append(self._add(task_id, task, None))
        while self._asked:
            self._visit(self._asked.popleft())

    def start_at(self, task_id: str, task: luigi.Task, is_incomplete: bool = False) -> Found:
        """Plan one task, and return what was found."""
        found = self._add(task_id, task, None)
        self._visit(found, is_incomplete)
        return found

    def add_yield(
        self, by_id: str, by: luigi.Task, yielded: dict[str, tuple[luigi.Task, Json]]
    ) -> None:
        """The task that yields is noted too, so that the walk stops if it comes back to it."""
        self._add(by_id, by, None)
        for task_id, (task, ref) in yielded.items():
            if task_id not in self.found:
                found = self._add(task_id, task, None)
                found.entry.ref, found.entry.anchor = ref, by_id if "lent" in ref else None
                self._queue.append(found)

    def walk(self) -> list[Entry]:
        """Visit everything below the starting points. Raises TooManyTasks past the limit."""
        while self._queue:
            found = self._queue.popleft()
            if found.entry.id not in self.reported and self._is_ours(found):
                self._visit(found)
        return [found.entry for found in self.found.values()]

    def describe(self, large: LargeValues, salt: str) -> None:
        """Give a reference to each task that a `requires()` has returned, and that may run."""
        for found in self.found.values():
            if found.parent and found.entry.finding is not Finding.COMPLETE:
                found.entry.ref = references.required(found.task, found.wired, large, salt)
                if found.own_attributes:
                    found.entry.ref["own"] = list(found.own_attributes)

    def _add(self, task_id: str, task: luigi.Task, parent: Found | None) -> Found:
        if len(self.found) >= self.task_limit:
            raise patches.TooManyTasks
        task = self.live.get(task_id, task)
        entry = Entry(task_id, self._share(Options(task.get_task_family(), self._here)))
        entry.params = shown_params(task)
        self.found[task_id] = found = Found(task, entry, parent)
        return found

    def _upcoming(self) -> Iterator[luigi.Task]:
        yield from (each.task for each in self._asked)
        yield from (each.task for each in self._queue if each.entry.id not in self.reported)

    @property
    def _here(self) -> str:
        return self.task_list or names.DEFAULT_TASK_LIST

    def _share(self, chosen: Options) -> Options:
        return self._shared.setdefault(chosen, chosen)

    def _is_ours(self, found: Found) -> bool:
        """Tell whether to plan a task here. If not, note its list and options for the decider."""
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
        before = found.wired
        try:
            with patches.limited(self.task_limit):
                self._examine(found, is_incomplete)
        except (Exception, SystemExit) as error:
            found.entry.finding, found.entry.deps, found.error = Finding.BROKEN, [], error
        found.own_attributes = tuple(name for name in found.wired if name not in before)
        self._visited += 1
        self.progress(self._visited)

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
        is_range = isinstance(task, RangeBase)  # It looks at its tasks' outputs, on whatever list.
        hidden = self.unfinished.below(
            entry.id, lambda dep: is_range or self.task_list in (None, options.own_list(dep))
        )
        is_passed = False
        if self.stale.must_run(entry.id, task):
            is_quietly_complete(task)  # Its run() may count on what that leaves behind.
            self.stale.check(entry.id, task)
            entry.options = self._share(
                replace(entry.options, is_stale=True, batch=None, may_group=False)
            )
        elif not is_wrapper and not is_incomplete and self._is_really_complete(found, bool(hidden)):
            self._fire(task, luigi.Event.DEPENDENCY_PRESENT)
            if entry.id not in self.stale.paths or references.is_external(task):
                entry.finding = Finding.COMPLETE
                return
            is_passed, bad_options = True, None
            entry.options = self._share(
                Options(entry.options.family, entry.options.task_list, is_passed=True)
            )
        found.error_event = luigi.Event.BROKEN_TASK
        if bad_options:
            raise bad_options
        entry.finding = Finding.PENDING
        if references.is_external(task):
            self._fire(task, luigi.Event.DEPENDENCY_MISSING)
            return
        deps = dependencies(task)
        deps |= self.stale.below(entry.id, deps)
        if is_passed:
            deps = {dep_id: dep for dep_id, dep in deps.items() if dep_id in self.stale.paths}
        deps |= {dep_id: dep for dep_id, dep in hidden.items() if dep_id not in deps}
        if is_wrapper:
            self._place_wrapper(found, bool(deps))
        entry.deps = list(deps)
        for dep_id, dep in deps.items():
            self._fire(task, luigi.Event.DEPENDENCY_DISCOVERED, dep)
            if dep_id not in self.found:
                self._queue.append(self._add(dep_id, dep, found))

    def _is_really_complete(self, found: Found, has_unfinished_deps: bool) -> bool:
        """A task without outputs of its own may be complete only by those of its dependencies."""
        task = found.task
        if not self._lookahead.ask(task, is_complete) or self.unfinished.must_run(
            found.entry.id, task
        ):
            return False
        return not has_unfinished_deps or bool(flatten(task.output()))

    def _place_wrapper(self, found: Found, has_deps: bool) -> None:
        """Choose a wrapper's list. One without hooks stays on this one, which has a worker."""
        task, task_list = found.task, self._here
        if options.has_hooks(task):
            named = attributes.task_list(task)
            task_list = named or (options.first_real_list(task) if has_deps else task_list)
        placed = replace(found.entry.options, task_list=task_list)
        found.entry.options = self._share(placed)

    def _fire(self, task: luigi.Task, event: str, *more: object) -> None:
        if self.fire_events:
            task.trigger_event(event, task, *more)


def shown_params(task: luigi.Task) -> dict[str, str]:
    shown = parameters.public(task)
    of: Any = task.of if isinstance(task, RangeBase) else None
    if of and "of_params" in shown:  # It holds another task's parameters, which may be hidden.
        declared = parameters.of_class(of)
        hidden = {
            n for n, each in declared.items() if each.visibility == ParameterVisibility.HIDDEN
        }
        given = json.loads(shown["of_params"])
        shown["of_params"] = json.dumps({k: v for k, v in given.items() if k not in hidden})
    return {
        name: cut(private.secrets.mask(text), SHOWN_VALUE_CHARS) for name, text in shown.items()
    }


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
