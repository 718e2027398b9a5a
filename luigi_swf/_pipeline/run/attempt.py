"""One attempt of a task: what comes before and after Luigi's `TaskProcess`, and its yields."""

from collections.abc import Generator
from contextlib import suppress
from typing import Any

import luigi

from luigi_swf import tasks
from luigi_swf._pipeline import construction, luigi_internals, reporting
from luigi_swf._pipeline.build_wrapper import Build
from luigi_swf._pipeline.plan import whole_graph
from luigi_swf._pipeline.plan.live_tasks import LiveTasks
from luigi_swf._pipeline.plan.stale import Stale
from luigi_swf._pipeline.run import after_loss, inputs, outside_job
from luigi_swf._pipeline.run.old_files import OldFiles
from luigi_swf._pipeline.run.surroundings import Surroundings
from luigi_swf._pipeline.run.task_process import Process
from luigi_swf._pipeline.settings import attributes, options
from luigi_swf._pipeline.storage import outputs, overwriting, parallel
from luigi_swf._pipeline.storage.completeness import (
    is_complete,
    is_complete_soon,
    is_quietly_complete,
    missing,
    to_ask,
)
from luigi_swf._pipeline.transport import defaults, instances, naming, parameters, references
from luigi_swf._pipeline.transport.references import is_external
from luigi_swf._protocol.job import RunJob
from luigi_swf._protocol.lineage import NewDependencies
from luigi_swf._protocol.names import digest
from luigi_swf._protocol.plan import AFTER_A_LOSS, LOST
from luigi_swf._protocol.reference import Reference
from luigi_swf._protocol.results import DISABLED, Failure, Report
from luigi_swf._protocol.sharing import DOMAIN_KEY, family_key
from luigi_swf._protocol.waiting import OutsideStep
from luigi_swf.errors import PipelineError

_NO_DEPS = digest([])
_UNSAFE = (
    "It is stale, but running it again could load its rows twice: give it a swf_clear() method "
    "and retry, or rerun it by name with --force"
)
Result = Report | Failure | NewDependencies


class Attempt:
    def __init__(self, job: RunJob, live: LiveTasks, stale: Stale) -> None:
        self._job, self._live, self._stale = job, live, stale
        members = [live.tasks[task_id] for task_id in job.tasks]
        self._members = [each for each in members if not _is_replaced(each)] or members[:1]
        self._task: Any = self._members[0]
        self._config = options.worker_config()
        self._is_top = any(map(live.is_top, job.tasks))
        self._process = Process(self._task, not job.runs_in_host)
        self._step = OutsideStep(**job.outside) if job.outside else None
        self._has_begun = False
        self._old_files: OldFiles | None = None
        self._yielded: list[luigi.Task] = []
        self._may_yield = whole_graph.may_yield(self._task)
        self._passed_yields: dict[str, Reference] = {}
        self._result: Result | None = None  # if it ends neither in success nor in an exception

    def run(self, reporter: reporting.Reporter, forks: parallel.Forks) -> Result:
        """Make the attempt, in a process of its own. May raise Cancelled."""
        job, self._reporter, self._forks = self._job, reporter, forks
        reporting.connect(reporter)
        if len(self._members) > 1:
            self._task = _combined(self._members)
            self._process = Process(self._task, not job.runs_in_host)
        task = self._task
        if job.only_check:
            is_done = not job.is_stale and self._has_output(task)
            return Report(skipped=is_done, incomplete=not is_done)
        if task.disabled:
            return Failure(DISABLED, final=True)
        if is_external(task) and not self._config.retry_external_tasks:
            return Report() if is_complete(task) else self._missing_data()
        self._before, process = Surroundings(), self._process
        if not is_external(task):
            process.check_complete = self._demand_complete
        process.cancel_requested = reporter.cancel_requested
        process.run_with(self._may_run, self._run_task)
        if failure := process.failure:
            failure.final = isinstance(process.error, attributes.no_retry_on(task))
            if self._step:
                outside_job.annotate(failure, process.error, self._step)
            failure.never_began = not self._has_begun
            if isinstance(process.error, inputs.Unfulfilled):
                failure.gone = process.error.task_ids
            return failure
        if self._result:
            return self._result
        if not process.has_succeeded:
            swallowed = Failure("The task_process_context has swallowed an interruption")
            return self._missing_data() if is_external(task) else swallowed
        return self._check_output()

    def _missing_data(self) -> Failure:
        return Failure(f"Missing external data: {missing(self._task)}", missing_data=True)

    def _may_run(self) -> bool:
        if not is_external(self._task):
            self._result = self._reason_not_to_run()
            if self._result:
                return False
        task, self._has_begun = self._task, True
        reporting.hold(task.process_resources() or {})
        tasks.connect_heartbeat(self._reporter.heartbeat)
        timeout = self._config.timeout if task.worker_timeout is None else task.worker_timeout
        is_told = isinstance(task, tasks.SwfHeartbeatCancel)
        if timeout or is_told or self._job.own_heartbeat:
            self._reporter.running(timeout, stops_itself=is_told)
        return True

    def _reason_not_to_run(self) -> Result | None:
        job, task = self._job, self._task
        task.swf_failed_deps = []
        if self._step and self._step.handle is not None:
            return self._reason_not_to_finish(self._step)
        if self._step:  # First, since planning it anew would clear the doubt.
            try:
                outside_job.refuse_a_second_job(task, job, self._step)
            except after_loss.Undecidable as error:
                return _ask_a_person(error)
        if not self._deps_are_as_planned():
            return NewDependencies()
        if _is_replaced(task):
            return Report(skipped=True)
        is_stale = job.is_stale and not options.is_wrapper(task)
        if is_stale and self._could_load_twice():
            return Failure(_UNSAFE, final=True, never_began=True)
        if job.evidence in LOST and not self._step:
            if result := self._after_loss():
                return result
        elif is_stale:
            # Going on after a yield is no new attempt, unless one has failed.
            overwriting.prepare_to_run_again(task, may_clear=bool(job.evidence or not job.yields))
        elif job.evidence in AFTER_A_LOSS and not self._step:
            overwriting.prepare_to_run_again(task, may_clear=False)
        if (is_stale or job.evidence in AFTER_A_LOSS) and not self._step:
            self._old_files = OldFiles(self._members, job)
        return None

    def _reason_not_to_finish(self, step: OutsideStep) -> Result | None:
        """The job has been submitted, so its dependencies were as they should be."""
        if self._job.failed:
            deps = naming.dependencies(self._task)
            self._note_failed(digest(deps), deps)
        is_repeat = step.was_finishing and outside_job.has_own(self._task, "finish")
        return self._after_loss() if is_repeat else None

    def _after_loss(self) -> Result | None:
        try:
            return Report(skipped=True) if after_loss.are_done(self._members, self._job) else None
        except after_loss.Undecidable as error:
            return _ask_a_person(error)

    def _could_load_twice(self) -> bool:
        """Tell whether running this stale task could repeat a load, unless the preview has checked.

        The preview cannot have checked a task that it did not see, or that was incomplete.
        """
        if self._job.yields or self._job.tasks[0] in self._stale.checked:
            return False
        with instances.unchanged(self._task):
            return overwriting.could_load_twice(self._task) and is_quietly_complete(self._task)

    def _run_task(self) -> bool:
        if self._step:
            self._result = outside_job.take_step(self._task, self._job, self._step)
            return self._result is not None
        result = self._task.run()
        if isinstance(result, Generator):
            self._result = self._drive(result)
        is_acknowledged = getattr(self._task, "cancel_acked", False) and not self._result
        if is_acknowledged and self._reporter.cancel_requested():
            raise reporting.Cancelled
        return self._result is not None

    def _check_output(self) -> Report | Failure:
        """Do the check that Luigi leaves to a dependant, which may be on another list here.

        It comes last, since `on_success()` or a handler may write the output.
        """
        config, job = self._config, self._job
        is_trusted = self._is_top or config.cache_task_completion
        is_due = config.check_unfulfilled_deps and not is_trusted
        # In a reused process a dependant would find what this task has left.
        if (is_due or job.skips_heartbeat or self._old_files) and not job.runs_in_host:
            self._before.restore()
        if self._old_files and (problem := self._old_files.problem(self._yielded)):
            return Failure(problem, final=True)
        if is_due and job.may_let_next_begin and outputs.is_on_remote_storage(self._task):
            self._reporter.has_run()
        if job.skips_heartbeat:
            if not overwriting.are_a_record(targets := to_ask(self._task)):
                self._reporter.left_no_record()
            elif outputs.are_luigis_files(targets):
                is_due = False  # That has shown that they exist.
        if is_due:
            self._demand_complete(self._task)
        recorded = self._job.tasks if self._may_yield else ()
        return Report(passed_yields=dict.fromkeys(recorded, self._passed_yields))

    def _demand_complete(self, _: luigi.Task) -> bool:
        for member in self._members:
            if not self._has_output(member):
                lack = f"run() finished, but the task is not complete: {missing(member)}"
                moved = ". It has changed the working folder" * self._before.has_left_the_folder()
                raise PipelineError(lack + moved)
        return True

    def _has_output(self, task: luigi.Task) -> bool:
        return options.is_wrapper(task) or is_complete_soon(task, self._reporter.heartbeat)

    def _check_inputs(self, deps: dict[str, luigi.Task], trusts_runs: bool) -> None:
        heartbeat = self._reporter.heartbeat
        inputs.check(deps, self._live, self._is_ours, self._forks, heartbeat, trusts_runs)

    def _deps_are_as_planned(self) -> bool:
        job, task, config = self._job, self._task, self._config
        if job.requires is None and options.is_wrapper(task) and not job.failed:
            return True
        deps = naming.dependencies(task)
        name = digest(deps) if deps else _NO_DEPS
        self._note_failed(name, deps)
        if job.requires not in (None, name):
            is_in_doubt = job.failed or self._may_be_stale(deps)
            return not is_in_doubt and self._are_met(list(deps.values()))
        # Luigi's cache holds every task that was complete or has run, and so all of these.
        is_trusted = job.trust_deps or config.cache_task_completion
        if deps and config.check_unfulfilled_deps and not is_trusted:
            before = job.just_checked
            is_checked = before in deps and not self._live.is_top(before)
            if is_checked and outputs.is_on_remote_storage(deps[before]):
                del deps[before]  # Its own attempt has asked the same a moment ago.
            self._check_inputs(deps, trusts_runs=options.is_wrapper(task))
        return True

    def _drive(self, generator: Generator[Any, Any, Any]) -> Result | None:
        """Take `run()` past each yield whose tasks have run, up to the first whose have not."""
        settled, paths = set(self._job.yields), None
        construction.note_arguments_from_now_on()
        while True:
            try:
                asked = generator.send(paths)
            except StopIteration:
                return None
            if not isinstance(asked, luigi.DynamicRequirements):
                asked = luigi.DynamicRequirements(asked)
            with construction.limited(self._job.task_limit):
                deps = naming.by_name(self._task, asked.flat_requirements, "run() must yield")
            name = digest(deps)
            self._note_failed(name, deps)
            if deps and name not in settled and name not in self._job.failed:
                # complete() may leave attributes of its own behind.
                wired = {key: instances.added_attributes(dep) for key, dep in deps.items()}
                if self._may_be_stale(deps) or not self._is_yield_met(asked):
                    generator.close()
                    return self._describe_yield(deps, wired)
                self._passed_yields |= {key: self._for_the_record(dep) for key, dep in deps.items()}
            elif gone := self._gone_from_yield(deps):
                generator.close()
                return Failure(str(gone), gone=gone.task_ids)
            self._yielded += deps.values()
            paths = asked.paths

    def _may_be_stale(self, deps: dict[str, luigi.Task]) -> bool:
        """Tell whether to leave these to the decider, since a rerun may have made one stale.

        Only the decider knows which tasks other executions' reruns have yet to redo.
        """
        families = set(self._job.stale_families)
        if any(map(self._stale.is_in_doubt, deps)) or DOMAIN_KEY in families:
            return True
        return bool(families) and not families.isdisjoint(
            map(family_key, whole_graph.families(deps.values()))
        )

    def _for_the_record(self, dep: luigi.Task) -> Reference:
        """Return a reference to a yielded task that was complete, or an empty partial one.

        Luigi sends such a task nowhere, so one that cannot travel is no error.
        """
        with suppress(Exception):
            ref = references.standalone(dep, [], lender=self._task)
            if not references.LargeValues().move_out(ref) and "large" not in ref:
                return ref
        return {"partial": True}

    def _gone_from_yield(self, deps: dict[str, luigi.Task]) -> inputs.Unfulfilled | None:
        """Look again for those that were complete when they were yielded."""
        config, job = self._config, self._job
        # swf_clear() may have taken what they wrote.
        has_cleared = job.is_stale and bool(job.evidence) and hasattr(self._task, "swf_clear")
        try:
            if has_cleared and not job.failed:
                self._check_inputs(deps, trusts_runs=False)
            elif config.check_unfulfilled_deps and not config.cache_task_completion:
                self._check_inputs(deps, trusts_runs=True)
        except inputs.Unfulfilled as error:
            return error
        return None

    def _is_yield_met(self, asked: luigi.DynamicRequirements) -> bool:
        if asked.custom_complete or type(asked) is not luigi.DynamicRequirements:
            return bool(asked.complete(lambda task: self._are_met([task])))
        return self._are_met(asked.flat_requirements, doubts_others=True)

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
        if own is None or family_key(task.get_task_family()) in own:
            return False
        return outputs.kind(outputs.deciding(task)) is not outputs.Kind.MARKERS

    def _are_met(self, asked: list[luigi.Task], doubts_others: bool = False) -> bool:
        """Ask complete(), but never of a task on another list: that is for its own planner."""
        real = list(options.real_tasks(asked))
        if not all(map(self._is_ours, real)):
            return False
        if self._config.cache_task_completion:
            real = [each for each in real if self._live.to_run.get(each.task_id, True)]
        is_in_doubt = doubts_others and any(map(self._may_be_half_written, real))
        return not is_in_doubt and all(parallel.are_complete(real, self._forks))


def _ask_a_person(error: after_loss.Undecidable) -> Failure:
    return Failure(str(error), final=True, never_began=True, asks_a_person=True)


def _is_replaced(task: luigi.Task) -> bool:
    return isinstance(task, Build) and task.is_replacement


def _combined(members: list[luigi.Task]) -> luigi.Task:
    cls, given = type(members[0]), instances.arguments(members[0])
    for name in options.batched_names(cls):
        param = parameters.of_class(cls)[name]
        given[name] = luigi_internals.batched_value(
            param, [getattr(each, name) for each in members]
        )
    combined: luigi.Task = cls(**given)
    return combined
