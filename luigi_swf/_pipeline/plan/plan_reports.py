"""Make the plans that a host reports: of a plan job, of a `yield`, and of a task planned anew."""

from contextlib import suppress
from itertools import islice

import luigi

from luigi_swf._pipeline import failures
from luigi_swf._pipeline.plan import ranges
from luigi_swf._pipeline.plan.live_tasks import LiveTasks, missing_attribute
from luigi_swf._pipeline.plan.planner import Planner
from luigi_swf._pipeline.plan.previewing import PreviewPlanner
from luigi_swf._pipeline.settings import attributes, options
from luigi_swf._pipeline.transport import building, defaults, references
from luigi_swf._protocol.job import WorkflowJob
from luigi_swf._protocol.plan import Finding
from luigi_swf._protocol.reference import Reference
from luigi_swf._protocol.results import Failure, Report


class PlanReports:
    def __init__(self, job: WorkflowJob, live: LiveTasks, planner: Planner) -> None:
        self._job, self._live, self._planner = job, live, planner

    def of_job(self) -> Report:
        asked = {}
        for task_id in self._job.tasks:
            with suppress(Exception):  # Its own attempt will raise this again, and report it.
                asked[task_id] = self._live.find(task_id, self._job)
        self._planner.start_with(asked)
        return self._report()

    def of_yield(
        self, task: luigi.Task, refs: dict[str, Reference], large: dict[str, str]
    ) -> Report:
        yielded = {}
        for dep_id, ref in refs.items():
            dep = self._live.tasks.get(dep_id) or building.by_value(dep_id, ref, large, task)
            is_ours = self._job.task_list in (None, options.own_list(dep))
            if name := missing_attribute(dep, ref, is_ours):
                raise references.attribute_cannot_travel(dep_id, name)
            ref.pop("wired", None)
            yielded[dep_id] = dep, ref
        self._planner.add_yield(self._job.tasks[0], task, yielded)
        self._live.note_yield(list(refs))
        report = self._report(yielded=list(refs))
        report.values |= large
        return report

    def again(self, task: luigi.Task, is_incomplete: bool) -> Report | Failure:
        """Plan a task whose planning raised, or whose `requires()` has changed since."""
        found = self._planner.start_at(self._job.tasks[0], task, is_incomplete)
        if found.error is None:
            is_done = found.entry.finding is Finding.COMPLETE
            return Report(skipped=True) if is_done else self._report()
        details = (found.error,) if found.error_event == luigi.Event.BROKEN_TASK else ()
        task.trigger_event(found.error_event, task, *details)
        failure = failures.describe(found.error)
        # Luigi never retries a task that it could not schedule.
        failure.final = found.entry.options.retries_are_luigis or isinstance(
            found.error, (attributes.BadAttribute, *attributes.no_retry_on(task))
        )
        return failure

    def _report(self, yielded: list[str] | None = None) -> Report:
        job, planner = self._job, self._planner
        large = references.LargeValues()
        report = Report(planner.walk(), yielded, options.machine_settings())
        planner.describe(large, job.wf_run_id)
        report.values, report.problems = large.texts, ranges.notes(planner.found)
        report.defaults = defaults.to_carry(f.task for f in planner.found.values())
        root = planner.found.get(job.root or "")
        if isinstance(planner, PreviewPlanner):
            errors = ((name, each.error) for name, each in planner.found.items() if each.error)
            report.problems = [
                f"{n}: {failures.describe(e).summary}" for n, e in islice(errors, 20)
            ]
        elif root and yielded is None:
            try:
                report.settings |= options.workflow_settings(root.task)
            except Exception as error:
                report.fatal = failures.describe(error).reason
        self._live.adopt(planner.found)
        planner.reported.update(entry.id for entry in report.entries if entry.deps)
        return report
