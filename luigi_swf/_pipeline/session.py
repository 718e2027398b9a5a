"""The pipeline as one host holds it for one workflow, and the work done in the host's forks."""

import logging
import os
import sys
import tempfile
from functools import partial
from typing import IO

import luigi
import luigi.interface
from luigi.setup_logging import InterfaceLogging

from luigi_swf import config
from luigi_swf._pipeline import (
    defaults,
    failures,
    imports,
    notifier,
    options,
    patches,
    private,
)
from luigi_swf._pipeline.attempt import Attempt
from luigi_swf._pipeline.planner import Planner
from luigi_swf._pipeline.rebuilding import Rebuilder
from luigi_swf._protocol.job import Job, JobKind
from luigi_swf._protocol.launch import RunContext
from luigi_swf._protocol.plan import Finding
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._protocol.surroundings import Surroundings
from luigi_swf._text import spellings


class Session:
    def __init__(self, job: Job, around: Surroundings) -> None:
        self._context = RunContext(**job.context)
        self._rebuilder = Rebuilder(around.private_values)
        self._is_loaded = False
        self._warmed: set[str] = set()
        self._reported: tuple[str, IO[bytes]] | None = None
        imports.script_names[:] = self._context.script
        handed = [*around.private_flags.values(), *around.private_values.values()]
        for text in handed:
            private.keep(spellings(text))
        patches.watch_construction(job.wf_run_id)
        patches.cache_parameter_lists()
        patches.mask_warnings()

    def prepare(self, job: Job, around: Surroundings) -> bool:
        """Import and build what forks should share. Return True if an earlier fork could do it."""
        defaults.hold(job.context.get("defaults", {}))
        if self._reported is None or self._reported[0] != around.run_id:
            if self._reported:
                self._reported[1].close()
            self._reported = around.run_id, tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        if not self._is_loaded:
            for name in self._context.modules:
                imports.load_module(name)
            patches.apply_flags(self._context.flags | around.private_flags)
            if mock := sys.modules.get("luigi.mock"):
                mock.MockFileSystem().get_all_data()  # Starts the manager that its users share.
            _set_up_logging()
            options.worker_config()
            self._is_loaded = True
        suits_spares = job.kind is JobKind.RUN and all(
            "depth" not in r["ref"] for r in job.refs.values()
        )
        for task_id in job.tasks[:1] if job.kind is JobKind.NOTIFY else job.tasks:
            try:
                ref = job.refs[task_id]["ref"]
                if self._rebuilder.needs_host(ref):
                    suits_spares = False
                    self._rebuilder.task(task_id, job.refs)
                elif suits_spares and ref["class"] not in self._warmed:
                    # Building one task of a class fills caches that each fork would fill again.
                    self._warmed.add(ref["class"])
                    self._rebuilder.task(task_id, job.refs)
            except Exception:
                if job.kind is not JobKind.PLAN:
                    raise
        return suits_spares

    def work(self, job: Job, around: Surroundings, event: list[str] | None) -> Report | Failure:
        """Do a job. This runs in a fork, and may leave anything behind."""
        defaults.hold(job.context.get("defaults", {}))
        build = partial(self._rebuilder.task, refs=job.refs)
        if job.kind is JobKind.NOTIFY:
            return notifier.send(job, around, build)
        planners: list[Planner] = []

        def new_planner() -> Planner:
            reported = self._read_reported()
            planners.append(
                Planner(job.task_list, job.task_limit, job.refs, reported, around.interactive)
            )
            return planners[-1]

        try:
            if job.kind is JobKind.PLAN:
                outcome: Report | Failure = self._plan(job, new_planner())
            else:
                members = [build(task_id) for task_id in job.tasks]
                if event:
                    members[0].trigger_event(event[0], members[0], event[1])
                    return Report()
                outcome = Attempt(job, members, new_planner).run()
        except patches.TooManyTasks:
            return Report(
                fatal=f"The workflow has more than {job.task_limit:,} tasks: "
                "does a requires() go on without end?"
            )
        if isinstance(outcome, Report) and outcome.entries:
            return self._finish_plan(job, planners[-1], outcome)
        return outcome

    def _plan(self, job: Job, planner: Planner) -> Report:
        for task_id in job.tasks:
            try:
                task = self._rebuilder.task(task_id, job.refs)
            except Exception:
                continue  # Its own attempt will raise this again, and report it.
            planner.start_at(task_id, task)
        return Report(planner.walk())

    def _finish_plan(self, job: Job, planner: Planner, report: Report) -> Report:
        report.settings = options.machine_settings()
        root = planner.found.get(job.root or "")
        if root and report.yielded is None:
            try:
                report.settings |= options.workflow_settings(root.task)
            except Exception as error:
                report.fatal = failures.describe(error).reason
        carried = defaults.to_carry(found.task for found in planner.found.values())
        known = job.context.get("defaults", {})
        report.defaults = {key: value for key, value in carried.items() if key not in known}
        walked = (e.id for e in report.entries if e.deps and e.finding is Finding.PENDING)
        if self._reported:
            self._reported[1].write("".join(f"{task_id}\n" for task_id in walked).encode())
        return report

    def _read_reported(self) -> set[str]:
        """Forks share a file of the tasks walked so far, so that none is walked below twice."""
        if self._reported is None:
            return set()
        descriptor = self._reported[1].fileno()
        return set(os.pread(descriptor, os.fstat(descriptor).st_size, 0).decode().splitlines())


def _set_up_logging() -> None:
    core = luigi.interface.core()
    if core.logging_conf_file:
        InterfaceLogging.setup(core)
        return
    logging.getLogger("luigi-interface").setLevel(max(logging.getLevelName(core.log_level), 20))
    # This does nothing if the pipeline has set logging up for itself.
    logging.basicConfig(level=config.log_level(), format=config.LOG_FORMAT)
