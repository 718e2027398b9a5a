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
from luigi_swf.pipeline import construction, defaults, failures, imports, notifier, options
from luigi_swf.pipeline.attempt import Attempt
from luigi_swf.pipeline.planner import Planner
from luigi_swf.pipeline.rebuilding import Rebuilder
from luigi_swf.protocol.messages import (
    Envelope,
    Failure,
    Finding,
    Job,
    Kind,
    Report,
    RunContext,
    to_json,
)
from luigi_swf.protocol.names import digest


class Session:
    def __init__(self, job: Job, envelope: Envelope) -> None:
        self._context = RunContext(**job.context)
        self._rebuilder = Rebuilder(envelope.private_values)
        self._is_loaded = False
        self._warmed: set[str] = set()
        self._reported: tuple[str, IO[bytes]] | None = None
        handed = [*envelope.private_flags.values(), *envelope.private_values.values()]
        construction.install(self._context, handed, job.wf_run_id)

    def prepare(self, job: Job, envelope: Envelope) -> bool:
        """Do in the host what its forks should share. Tell whether such jobs can do without it."""
        construction.carry_defaults(job.context.get("defaults", {}))
        if self._reported is None or self._reported[0] != envelope.run_id:
            if self._reported:
                self._reported[1].close()
            self._reported = envelope.run_id, tempfile.TemporaryFile("a+b", buffering=0)  # noqa: SIM115
        if not self._is_loaded:
            for name in self._context.modules:
                imports.load_module(name)
            construction.apply_flags(self._context.flags | envelope.private_flags)
            if mock := sys.modules.get("luigi.mock"):
                mock.MockFileSystem().get_all_data()  # Starts the manager that its users share.
            _set_up_logging()
            options.worker_config()
            _fill_caches()
            self._is_loaded = True
        is_light = job.kind is Kind.RUN and all("depth" not in r["ref"] for r in job.refs.values())
        for task_id in job.tasks[:1] if job.kind is Kind.NOTIFY else job.tasks:
            try:
                ref = job.refs[task_id]["ref"]
                if self._rebuilder.needs_host(ref):
                    is_light = False
                    self._rebuilder.task(task_id, job.refs)
                elif is_light and ref["class"] not in self._warmed:
                    # Building one task of a class fills caches that each fork would fill again.
                    self._warmed.add(ref["class"])
                    self._rebuilder.task(task_id, job.refs)
            except Exception:
                if job.kind is not Kind.PLAN:
                    raise
        return is_light

    def work(self, job: Job, envelope: Envelope) -> Report | Failure:
        """Do a job. This runs in a fork, and may leave anything behind."""
        construction.carry_defaults(job.context.get("defaults", {}))
        build = partial(self._rebuilder.task, refs=job.refs)
        if job.kind is Kind.NOTIFY:
            return notifier.send(job, envelope, build)
        planners: list[Planner] = []

        def new_planner() -> Planner:
            reported = self._read_reported()
            planners.append(
                Planner(job.task_list, job.task_limit, job.refs, reported, envelope.interactive)
            )
            return planners[-1]

        try:
            if job.kind is Kind.PLAN:
                outcome: Report | Failure = self._plan(job, new_planner())
            else:
                members = [build(task_id) for task_id in job.tasks]
                if envelope.event:
                    members[0].trigger_event(envelope.event[0], members[0], envelope.event[1])
                    return Report()
                outcome = Attempt(job, members, new_planner).run()
        except construction.TooManyTasks:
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


def _fill_caches() -> None:
    """Make once the first calls that would otherwise cost every fork its own pages."""
    to_json(Report())
    digest([])


def _set_up_logging() -> None:
    core = luigi.interface.core()
    if core.logging_conf_file:
        InterfaceLogging.setup(core)
        return
    logging.getLogger("luigi-interface").setLevel(max(logging.getLevelName(core.log_level), 20))
    # This does nothing if the pipeline has set logging up for itself.
    logging.basicConfig(level=config.log_level(), format=config.LOG_FORMAT)
