"""Tell which of Luigi's settings are set although luigi-swf does not act on them."""

from typing import Any

import luigi
import luigi.interface
import luigi.scheduler
import luigi.worker

from luigi_swf._pipeline import luigi_internals
from luigi_swf._protocol.payload import Json

# What is not named here is ignored, so a setting that a later Luigi adds gets a warning too.
_HONOURED = {
    luigi.interface.core: (
        "workers module log_level logging_conf_file local_scheduler no_lock "
        "parallel_scheduling parallel_scheduling_processes"
    ),
    luigi.scheduler.scheduler: "retry_count retry_delay",
    luigi.worker.worker: (
        "id keep_alive timeout retry_external_tasks send_failure_email check_unfulfilled_deps "
        "check_complete_on_run force_multiprocessing task_process_context cache_task_completion"
    ),
}
_IGNORED_SECTIONS = ("task_history", "batch_email", "execution_summary")
_IGNORED_ATTRIBUTES = ("disable_window", "disable_hard_timeout", "accepts_messages")


def warning(flags: Json) -> list[str]:
    """Return one warning that names them all, or none."""
    found = [
        f"[{cls.__name__}] {name}"
        for cls, honoured in _HONOURED.items()
        for name, param in cls.get_params()
        if name not in honoured.split() and _is_set(cls.__name__, name, param, flags)
    ]
    sections = luigi_internals.config_tables()
    found += [f"[{section}]" for section in _IGNORED_SECTIONS if section in sections]
    for cls in luigi_internals.task_classes():
        if cls.__module__.partition(".")[0] != "luigi":
            found += [f"{cls.__name__}.{n}" for n in _IGNORED_ATTRIBUTES if vars(cls).get(n)]
    return [f"luigi-swf ignores these settings of Luigi's: {', '.join(found)}"] if found else []


def _is_set(section: str, name: str, param: Any, flags: Json) -> bool:
    is_configured = luigi_internals.is_in_config(param, section, name)
    return is_configured or bool(flags.get(f"{section}_{name}"))
