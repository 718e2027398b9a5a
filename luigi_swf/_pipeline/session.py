"""One workflow's pipeline in a host: what the host does for a job, and what a child then does."""

from collections.abc import Callable
from functools import cache, partial
from typing import Protocol

import luigi

from luigi_swf._pipeline import construction, luigi_internals
from luigi_swf._pipeline.build_wrapper import Build
from luigi_swf._pipeline.code import loading
from luigi_swf._pipeline.plan import ranges
from luigi_swf._pipeline.plan.live_tasks import LiveTasks
from luigi_swf._pipeline.plan.plan_reports import PlanReports
from luigi_swf._pipeline.plan.planner import Planner
from luigi_swf._pipeline.plan.previewing import PreviewPlanner
from luigi_swf._pipeline.plan.stale import Stale
from luigi_swf._pipeline.plan.unfinished import Unfinished
from luigi_swf._pipeline.reporting import Reporter
from luigi_swf._pipeline.run import look, notifier, survey
from luigi_swf._pipeline.run.attempt import Attempt, Result
from luigi_swf._pipeline.settings import attributes, options
from luigi_swf._pipeline.storage.parallel import Forks
from luigi_swf._pipeline.transport import building, defaults, parameters, private
from luigi_swf._protocol.job import LookJob, NotifyJob, PlanJob, RunJob, WorkflowJob
from luigi_swf._protocol.launch import RunContext
from luigi_swf._protocol.lineage import Lineage, NewDependencies
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.rerun import Preview
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf.errors import PipelineError

_NOT_BY_VALUE = {"partial", "wired", "large", "lent", "depth"}

# What a child does. It is given its line to the worker, and its means to fork.
Work = Callable[[Reporter, Forks], Result]


class Ask(Protocol):
    def __call__(self, tasks: list[str], everything: bool = False) -> Lineage:
        """Fetch a lineage. It leaves out what was fetched before, unless `everything` is asked."""


class Session:
    def __init__(self, job: WorkflowJob, info: WorkerInfo) -> None:
        self._live = LiveTasks()
        self._context: Json | None = None  # as the latest job gave it
        self._problems: list[str] | None = None  # None until the pipeline is imported
        self._unfinished, self._stale = Unfinished({}), Stale({})
        self._preview: Preview | None = None
        self._reported: dict[str, set[str]] = {}  # by run id
        self._for_hooks: dict[str, luigi.Task | Exception] = {}
        private.hand_over(info.private_values)
        private.keep_values(info.private_flags.values())
        construction.watch(job.wf_run_id)
        ranges.watch()
        luigi_internals.cache_parameter_lists(on_change=parameters.forget_classes)

    @property
    def fork_choice(self) -> bool | None:
        """The root's `swf_wf_fork`."""
        root = self._live.tasks.get(self._live.root_id) or self._for_hooks.get(self._live.root_id)
        return attributes.fork(root) if isinstance(root, luigi.Task) else None

    @property
    def why_not_fork(self) -> str:
        """Say why this process is no longer like one that has only planned, if it is not."""
        task_id = self._live.asked_twice
        return task_id and f"{task_id} has its own complete(), and a requires() that remembers"

    def is_ready(self, job: WorkflowJob) -> bool:
        """Tell whether an attempt can start without the host doing anything for it."""
        if not isinstance(job, RunJob) or job.unplanned:
            return False
        return self.is_loaded(job) and self._live.is_ready(job)

    def find(self, job: WorkflowJob, ask: Ask) -> None:
        """Come by the tasks that are to be planned."""
        self._live.learn(job, ask)
        if isinstance(job, RunJob):
            self._live.find(job.tasks[0], job)

    def plan(
        self,
        job: WorkflowJob,
        info: WorkerInfo,
        found: NewDependencies | None,
        progress: Callable[[int], None],
        forks: Forks,
    ) -> Report | Failure:
        """Do a job that is all planning, after `find`. The tasks stay in this process."""
        self._reported = {info.run_id: self._reported.get(info.run_id, set())}
        planner = (partial(PreviewPlanner, preview=self._preview) if self._preview else Planner)(
            job.task_list,
            job.task_limit,
            self._live.tasks,
            self._reported[info.run_id],
            info.interactive,
            self._unfinished,
            self._stale,
            progress=progress,
            forks=forks,
        )
        planning = PlanReports(job, self._live, planner)
        try:
            if isinstance(job, PlanJob):
                report = planning.of_job()
                report.problems += self._problems or []
                return report
            task = self._live.find(job.tasks[0], job)
            if found and found.yielded is not None:
                return planning.of_yield(task, found.yielded, found.values)
            return planning.again(task, is_incomplete=found is not None)
        except construction.TooManyTasks:
            return _too_many(job)

    def prepare(self, job: WorkflowJob, ask: Ask, is_event: bool) -> None:
        """Do here what a child needs to have been done."""
        if is_event or isinstance(job, NotifyJob):
            is_bare = isinstance(job, NotifyJob) and job.is_bare
            self._for_hooks = {} if is_bare else self._find_for_hooks(job, ask)
            root = self._for_hooks.get(job.tasks[0])
            if isinstance(root, Exception) and not is_event:
                raise root  # Another worker may do better.
            return
        self._live.learn(job, ask)
        for task_id in job.tasks:
            self._live.find(task_id, job)
            self._live.examine(task_id)

    def work(self, job: WorkflowJob, info: WorkerInfo, event: list[str] | None) -> Work:
        """Return what does a prepared job. That runs in a child, and may leave anything behind."""
        luigi_internals.name_the_run(job.first_run_id)
        if isinstance(job, NotifyJob):
            return lambda *_: notifier.send(job, info, self._task_for_hooks)
        if event:
            return lambda *_: self._fire(job.tasks[0], *event)
        if isinstance(job, RunJob):
            return partial(_run, job, Attempt(job, self._live, self._stale))
        members = [self._live.tasks[task_id] for task_id in job.tasks]
        if isinstance(job, LookJob):
            return lambda _, forks: look.take(job, members, forks)
        return lambda _, forks: Report(finished=survey.count_finished(members, forks))

    def is_loaded(self, job: WorkflowJob) -> bool:
        return job.context == self._context

    def load(self, job: WorkflowJob, info: WorkerInfo, ask: Ask) -> None:
        """Import the pipeline, and take the job's defaults. This comes before all else."""
        whole = job.context
        if "digest" in whole:
            lineage = ask([], everything=True)
            if lineage.problem:
                raise PipelineError(lineage.problem)
            whole = lineage.context
        context = RunContext(**whole)
        defaults.hold(context.defaults)
        self._unfinished, self._stale = Unfinished(context.unfinished), Stale(context.rerun)
        self._preview = Preview(**context.preview) if context.preview else None
        if self._problems is None:
            problems = loading.load(context, info.private_flags)
            options.worker_config()
            luigi_internals.name_the_run(job.first_run_id)
            self._problems = problems
        self._context = job.context

    def _find_for_hooks(self, job: WorkflowJob, ask: Ask) -> dict[str, luigi.Task | Exception]:
        """Return each of the job's tasks, or the error that building it raised.

        Mail must go out even if the pipeline is broken, so call as little of it as possible.
        """
        walker, self._live.root_id = LiveTasks(is_for_hooks=True), job.root or self._live.root_id
        found: dict[str, luigi.Task | Exception] = {}
        learn: Callable[[], None] = cache(lambda: walker.learn(job, partial(ask, everything=True)))
        for task_id in job.tasks:
            ref = job.refs[task_id]["ref"]
            try:
                if task_id in self._live.tasks and not isinstance(self._live.tasks[task_id], Build):
                    found[task_id] = self._live.tasks[task_id]
                elif _NOT_BY_VALUE.isdisjoint(ref):
                    found[task_id] = building.by_value(task_id, ref, {})
                else:
                    learn()
                    found[task_id] = walker.find(task_id, job)
            except Exception as error:
                found[task_id] = error
        return found

    def _fire(self, task_id: str, event: str, message: str) -> Report:
        task = self._task_for_hooks(task_id)
        task.trigger_event(event, task, message)
        return Report()

    def _task_for_hooks(self, task_id: str) -> luigi.Task:
        found = self._for_hooks[task_id]
        if isinstance(found, Exception):
            raise found
        return found


def _run(job: WorkflowJob, attempt: Attempt, reporter: Reporter, forks: Forks) -> Result:
    try:
        return attempt.run(reporter, forks)
    except construction.TooManyTasks:
        return _too_many(job)


def _too_many(job: WorkflowJob) -> Report:
    return Report(
        fatal=f"The workflow has more than {job.task_limit:,} tasks: "
        "does a requires() go on without end? If not, raise max-tasks"
    )
