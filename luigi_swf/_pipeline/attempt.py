"""One attempt of a task, with Luigi's checks, events and hooks."""

import importlib
import os
import queue
import time
from collections import deque
from collections.abc import Callable, Container, Generator
from contextlib import AbstractContextManager, suppress
from types import SimpleNamespace
from typing import Any

import luigi

from luigi_swf import tasks
from luigi_swf._pipeline import (
    attributes,
    defaults,
    failures,
    instances,
    options,
    parameters,
    patches,
    references,
    reporting,
    stale,
    survey,
)
from luigi_swf._pipeline.completeness import (
    has_finished_for_certain,
    has_outputs,
    is_complete,
    is_complete_soon,
    is_quietly_complete,
    missing,
    writes_files,
)
from luigi_swf._pipeline.lookahead import Lookahead
from luigi_swf._pipeline.planner import by_identity, dependencies
from luigi_swf._pipeline.references import is_external
from luigi_swf._pipeline.stand_in import Build
from luigi_swf._protocol.job import Job
from luigi_swf._protocol.lineage import NewDependencies
from luigi_swf._protocol.names import digest
from luigi_swf._protocol.results import DISABLED, PLAIN_REPORT, Failure, Report
from luigi_swf._protocol.sharing import family_key
from luigi_swf.errors import PipelineError

_REPORTERS = (
    reporting.set_tracking_url,
    reporting.set_status_message,
    reporting.set_progress_percentage,
    reporting.decrease_running_resources,
)
_NO_DEPS = digest([])


class Attempt:
    def __init__(
        self,
        job: Job,
        members: list[luigi.Task],
        is_top: bool,
        examined: Container[str],
        on_stale_paths: Container[str],
    ) -> None:
        """`is_top` says that the user asked for this very task, so none depends on its output.

        `examined` holds the tasks whose `complete()` the host has called.
        """
        self._examined, self._on_stale_paths = examined, on_stale_paths
        self._job = job
        self._members = [m for m in members if not _is_replaced(m)] or members[:1]
        self._id = job.tasks[0]
        self._task: Any = self._members[0]
        self._is_top = is_top
        self._config = options.worker_config()
        self._known_complete: set[str] = set()

    def run(self) -> Report | Failure | NewDependencies:
        """May raise Cancelled. No code of the pipeline's runs before this is called."""
        if len(self._members) > 1:
            self._task = _combined(self._members)
        task = self._task
        if self._job.only_check:
            is_done = not self._job.is_stale and (
                options.is_wrapper(task) or is_complete_soon(task)
            )
            return Report(skipped=is_done, incomplete=not is_done)
        if task.disabled:
            return Failure(DISABLED, final=True)
        try:
            work = self._await_data if is_external(task) else self._run
            if not self._config.task_process_context:
                return work()
            with self._process_context():
                return work()
        except (reporting.Cancelled, patches.TooManyTasks):
            raise
        except BaseException as error:
            if reporting.reporter.cancel_requested() and isinstance(error, SystemExit):
                raise reporting.Cancelled from error  # as from ExternalProgramTask's own handler
            return self._fail(error)

    def _run(self) -> Report | NewDependencies:
        job, task = self._job, self._task
        if job.skip_if_complete and all(map(has_finished_for_certain, self._members)):
            return Report(skipped=True)
        task.swf_failed_deps = []
        if not self._deps_are_as_planned():
            return NewDependencies()
        if _is_replaced(task):
            return Report(skipped=True)
        started, cwd = self._start(), os.getcwd()
        if job.is_stale:
            # After a yield, clearing could take what the yielded tasks have just written.
            stale.prepare_to_run_again(task, may_clear=not job.yields)
        result = task.run()
        if (
            result is not None
            and isinstance(result, Generator)
            and (waiting := self._drive(result))
        ):
            return waiting
        if getattr(task, "cancel_acked", False) and reporting.reporter.cancel_requested():
            raise reporting.Cancelled
        if self._config.check_complete_on_run:
            self._demand_complete()
        self._succeed(started)
        # Luigi checks only when the dependant starts, so on_success() may still write the output.
        if self._config.check_unfulfilled_deps and not self._is_top:
            with suppress(FileNotFoundError):  # An old release may be pruned meanwhile.
                os.chdir(cwd)
            self._demand_complete()
        if job.group_id and (path := survey.path_to_mark(task)):
            reporting.reporter.local_output(cwd, path)
        return PLAIN_REPORT

    def _await_data(self) -> Report | Failure:
        task, fires_events = self._task, self._config.retry_external_tasks
        started = self._start() if fires_events else 0
        if not is_complete(task):
            return Failure(f"Missing external data: {missing(task)}", missing_data=True)
        if fires_events:
            self._succeed(started)
        return Report()

    def _start(self) -> float:
        task = self._task
        for reporter in _REPORTERS:
            setattr(task, reporter.__name__, reporter)
        task.scheduler_messages = queue.Queue() if task.accepts_messages else None
        reporting.held_resources = dict(task.process_resources() or {})
        tasks.send_heartbeat = reporting.reporter.heartbeat
        timeout = self._config.timeout if task.worker_timeout is None else task.worker_timeout
        is_told = isinstance(task, tasks.SwfHeartbeatCancel)
        if timeout or is_told or self._job.own_heartbeat:
            reporting.reporter.running(timeout, stops_itself=is_told)
        task.trigger_event(luigi.Event.START, task)
        return time.time()

    def _succeed(self, started: float) -> None:
        task = self._task
        task.trigger_event(luigi.Event.PROCESSING_TIME, task, time.time() - started)
        task.on_success()
        task.trigger_event(luigi.Event.SUCCESS, task)

    def _fail(self, error: BaseException) -> Failure:
        task = self._task
        task.trigger_event(luigi.Event.FAILURE, task, error)
        try:
            explanation = task.on_failure(error)
        except (Exception, SystemExit) as second:
            explanation = f"on_failure() raised {second!r}"
        failure = failures.describe(error, explanation)
        failure.final = isinstance(error, attributes.no_retry_on(task))
        return failure

    def _demand_complete(self) -> None:
        for member in self._members:
            if not options.is_wrapper(member) and not is_complete_soon(member):
                raise PipelineError(
                    f"run() finished, but the task is not complete: {missing(member)}"
                )

    def _deps_are_as_planned(self) -> bool:
        job, task = self._job, self._task
        if job.requires is None and options.is_wrapper(task) and not job.failed:
            return True
        deps = dependencies(task)
        name = digest(deps) if deps else _NO_DEPS
        self._note_failed(name, deps)
        if job.requires not in (None, name):
            return not job.failed and all(map(self._met_test(deps), deps.values()))
        if job.trust_deps or options.is_wrapper(task) or not self._config.check_unfulfilled_deps:
            return True
        if deps and (gone := self._first_gone(deps)):
            builds = instances.has_own_init(type(gone))
            raise PipelineError(
                f"Unfulfilled dependency at run time: {gone.task_id} ({missing(gone)}) "
                "succeeded earlier. Is its result in storage that all workers of this list share? "
                "Attempts share no memory."
                + (" Its __init__ runs again on every worker: does it delete?" if builds else "")
            )
        return True

    def _first_gone(self, deps: dict[str, luigi.Task]) -> luigi.Task | None:
        rest = deque(deps.values())
        ahead = Lookahead(lambda: rest, self._is_ours)
        for dep_id in deps:
            dep = rest.popleft()
            if options.is_wrapper(dep) or not self._is_ours(dep) or ahead.answer(dep):
                continue
            with ahead.asking(dep):
                # A first call of complete() may delete the output, as gokart's rerun flag does.
                is_there = dep_id not in self._examined and has_outputs(dep)
                if not (is_there or is_complete_soon(dep)):
                    return dep
        return None

    def _drive(self, generator: Generator[Any, Any, Any]) -> NewDependencies | None:
        """Take `run()` past each yield whose tasks have run, up to the first whose have not."""
        settled, paths = set(self._job.yields), None
        patches.on_construction.append(instances.note_arguments)
        while True:
            try:
                asked = generator.send(paths)
            except StopIteration:
                return None
            if not isinstance(asked, luigi.DynamicRequirements):
                asked = luigi.DynamicRequirements(asked)
            with patches.limited(self._job.task_limit):
                deps = by_identity(asked.flat_requirements, f"{self._id}: run() must yield")
            name = digest(deps)
            self._note_failed(name, deps)
            if deps and name not in settled and name not in self._job.failed:
                # complete() may leave attributes of its own behind.
                wired = {key: instances.added_attributes(dep) for key, dep in deps.items()}
                is_plain = asked.custom_complete is None
                is_stale = any(map(self._on_stale_paths.__contains__, deps))
                if is_stale or not asked.complete(self._met_test(deps, is_plain)):
                    generator.close()
                    return self._describe_yield(deps, wired)
            paths = asked.paths

    def _describe_yield(
        self, deps: dict[str, luigi.Task], wired: dict[str, list[str]]
    ) -> NewDependencies:
        large, refs = references.LargeValues(), {}
        for dep_id, dep in deps.items():
            refs[dep_id] = references.standalone(
                dep,
                [name for name in wired[dep_id] if name != "run"],
                large,
                defaults.left_alone(dep, instances.left_to_defaults(dep)),
                lender=self._task,
            )
            if withheld := refs[dep_id].get("private"):
                raise PipelineError(
                    f"{dep_id}: its private parameter {withheld[0]!r} cannot travel with a yield: "
                    "set it in the workers' config, or pass on a private parameter of the parent"
                )
        return NewDependencies(refs, large.texts)

    def _note_failed(self, name: str, deps: dict[str, luigi.Task]) -> None:
        if positions := self._job.failed.get(name):
            ids, known = sorted(deps), self._task.swf_failed_deps
            failed = (deps[ids[position]].task_id for position in positions)
            known[:] = dict.fromkeys([*known, *failed])

    def _is_ours(self, task: luigi.Task) -> bool:
        return self._job.task_list in (None, options.own_list(task))

    def _may_be_half_written(self, task: luigi.Task) -> bool:
        """Tell whether another execution may be at work on it, which only the broker knows."""
        own = self._job.own_families
        is_ours_alone = own is None or family_key(task.get_task_family()) in own
        return not is_ours_alone and not is_external(task) and writes_files(task)

    def _met_test(
        self, deps: dict[str, luigi.Task], doubts_others: bool = False
    ) -> Callable[[luigi.Task], bool]:
        """The test takes any task, but is quickest for these in their order."""
        rest = deque(deps.values())
        ahead = Lookahead(lambda: rest, self._is_ours)

        def is_met(task: luigi.Task) -> bool:
            if rest and rest[0] is task:
                rest.popleft()
            return self._is_met(task, ahead, doubts_others)

        return is_met

    def _is_met(self, task: luigi.Task, ahead: Lookahead, doubts_others: bool) -> bool:
        """Ask complete(), but never of a task on another list: that is for its own planner."""
        stack, seen = [task], set()
        while stack:
            each = stack.pop()
            if each.task_id in seen or each.task_id in self._known_complete:
                continue
            seen.add(each.task_id)
            if options.is_wrapper(each):
                stack += each.deps()
            elif (
                not self._is_ours(each)
                or not ahead.ask(each, is_quietly_complete)
                or (doubts_others and self._may_be_half_written(each))
            ):
                return False
        if self._config.cache_task_completion:
            self._known_complete |= seen
        return True

    def _process_context(self) -> AbstractContextManager[object]:
        module, _, name = self._config.task_process_context.rpartition(".")
        process = SimpleNamespace(task=self._task, worker_id=self._config.id)
        manager = getattr(importlib.import_module(module), name)
        context: AbstractContextManager[object] = manager(process)
        return context


def _is_replaced(task: luigi.Task) -> bool:
    return isinstance(task, Build) and task.is_replacement


def _combined(members: list[luigi.Task]) -> luigi.Task:
    cls, given = type(members[0]), instances.arguments(members[0])
    for name in options.batched_names(cls):
        param = parameters.of_class(cls)[name]
        given[name] = param._parse_list([param.serialize(getattr(each, name)) for each in members])
    combined: luigi.Task = cls(**given)
    return combined
