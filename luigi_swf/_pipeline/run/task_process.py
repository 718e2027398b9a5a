"""Run Luigi's own `TaskProcess` in this process, for its order of hooks, events and contexts."""

import os
import queue
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import luigi
import luigi.worker
from luigi.task_status import DONE

from luigi_swf._pipeline import construction, failures, luigi_internals, reporting
from luigi_swf._pipeline.settings import options
from luigi_swf._protocol.results import Failure


class Process(luigi_internals.HookedProcess):
    def __init__(self, task: luigi.Task, has_own_process: bool) -> None:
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
            use_multiprocessing=has_own_process,
            worker_timeout=config.timeout,
            check_unfulfilled_deps=False,
            check_complete_on_run=config.check_complete_on_run,
        )
        self.check_complete: Any
        self.cancel_requested: Callable[[], bool] = lambda: False
        self.error: BaseException | None = None
        self.failure: Failure | None = None

    @property
    def ident(self) -> int:
        return os.getpid()

    pid = ident

    @property
    def has_succeeded(self) -> bool:
        return any(status == DONE for _, status, *_ in self.result_queue)

    def handle_error(self, error: BaseException) -> Any:
        if isinstance(error, reporting.Cancelled | construction.TooManyTasks):
            raise error
        if isinstance(error, SystemExit) and self.cancel_requested():
            raise reporting.Cancelled from error  # as from ExternalProgramTask's own handler
        try:
            explanation = super().handle_error(error)
        except (Exception, SystemExit) as second:
            explanation = f"on_failure() raised {second!r}"
        self.error, self.failure = error, failures.describe(error, explanation)
        return explanation
