"""Run Luigi's own `TaskProcess` in this process, for its order of hooks, events and contexts."""

import logging
import os
import queue
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import luigi
import luigi.worker
from luigi.task_status import DONE

from luigi_swf._pipeline import failures, patches, reporting
from luigi_swf._pipeline.settings import options
from luigi_swf._protocol.results import Failure

# The worker tells of each start and end. TaskProcess's own lines would give every attempt a log.
_LUIGIS, _SILENT = luigi.worker.logger, logging.Logger("silent")
_SILENT.disabled = True


class _Checked(luigi.worker.TaskProcess):
    """Its place among the bases puts the checks inside the `task_process_context`."""

    may_run: Callable[[], bool]

    def run(self) -> None:
        try:
            may_run = self.may_run()
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            self._handle_run_exception(error)
            return
        if may_run:
            super().run()


class Process(luigi.worker.ContextManagedTaskProcess, _Checked):
    def __init__(self, task: luigi.Task) -> None:
        config = options.worker_config()
        reporter = SimpleNamespace(
            update_tracking_url=reporting.set_tracking_url,
            update_status_message=reporting.set_status_message,
            update_progress_percentage=reporting.set_progress_percentage,
            decrease_running_resources=reporting.decrease_running_resources,
            report_task_statistics=lambda statistics: None,
            scheduler_messages=queue.Queue() if task.accepts_messages else None,
        )
        super().__init__(
            config.task_process_context,
            task,
            config.id or f"Worker(luigi-swf, pid={os.getppid()})",
            luigi.worker.DequeQueue(),
            reporter,
            use_multiprocessing=True,
            worker_timeout=config.timeout,
            check_unfulfilled_deps=False,
            check_complete_on_run=config.check_complete_on_run,
        )
        self.check_complete: Any
        self.error: BaseException | None = None
        self.failure: Failure | None = None

    @property
    def ident(self) -> int:
        return os.getpid()

    pid = ident

    @property
    def has_succeeded(self) -> bool:
        return any(status == DONE for _, status, *_ in self.result_queue)

    def run_with(self, may_run: Callable[[], bool], run_task: Callable[[], bool]) -> None:
        """`may_run` takes the place of the check of dependencies.

        `run_task` calls the task's `run()`, and returns True if that has stopped at a `yield`.
        """
        self.may_run, self._run_task = may_run, run_task
        luigi.worker.logger = _SILENT
        self.run()

    def _run_get_new_deps(self) -> bool:
        luigi.worker.logger = _LUIGIS  # for a nested luigi.build()
        try:
            return self._run_task()
        finally:
            luigi.worker.logger = _SILENT

    def _handle_run_exception(self, error: BaseException) -> Any:
        if isinstance(error, reporting.Cancelled | patches.TooManyTasks):
            raise error
        if isinstance(error, SystemExit) and reporting.reporter.cancel_requested():
            raise reporting.Cancelled from error  # as from ExternalProgramTask's own handler
        try:
            explanation = super()._handle_run_exception(error)
        except (Exception, SystemExit) as second:
            explanation = f"on_failure() raised {second!r}"
        self.error, self.failure = error, failures.describe(error, explanation)
        return explanation
