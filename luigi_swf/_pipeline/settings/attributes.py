"""Read and check a task's `swf_*` attributes."""

import difflib
import math
from collections.abc import Iterable
from datetime import timedelta
from numbers import Real
from typing import NoReturn

import luigi

from luigi_swf._pipeline.settings.task_attribute import read
from luigi_swf._protocol import names
from luigi_swf._protocol.limits import YEAR_SECONDS
from luigi_swf.errors import PipelineError

KNOWN = frozenset(
    {
        "swf_task_list",
        "swf_retries",
        "swf_retry_delay",
        "swf_retry_backoff",
        "swf_retry_max_delay",
        "swf_no_retry_on",
        "swf_start_to_close_timeout",
        "swf_schedule_to_start_timeout",
        "swf_heartbeat_timeout",
        "swf_running_mutex",
        "swf_tolerate_failures",
        "swf_failed_deps",
        "swf_notifications",
        "swf_cw_alarms",
        "swf_clear",
        "swf_group",
        "swf_rerun_on_loss",
        "swf_wait_timeout",
        "swf_wait_interval",
        "swf_wf_start_to_close_timeout",
        "swf_wf_retry_window",
        "swf_wf_notifications",
        "swf_wf_late_after",
        "swf_wf_fork",
        "swf_wf_reuse_process",
        "swf_wf_keep_release",
        "swf_wf_priority",
        "swf_wf_max_running",
        "swf_wf_run_id",
    }
)


class BadAttribute(PipelineError):
    """An attribute has a value that makes no sense."""


def unknown_names(owner: str, attributes: Iterable[str]) -> list[str]:
    warnings = []
    for name in attributes:
        if name.lower().startswith("swf_") and name not in KNOWN:
            near = difflib.get_close_matches(name.lower(), KNOWN, n=1)
            hint = f"; did you mean {near[0]}?" if near else ""
            warnings.append(f"{owner}.{name} is not an attribute that luigi-swf knows{hint}")
    return warnings


def refuse(task: luigi.Task, name: str, value: object, expected: str) -> NoReturn:
    raise BadAttribute(f"{task.task_id}: {name} must be {expected}, not {value!r}")


def number(value: object) -> float:
    """Return a number as a float, and anything else as NaN, which fails every comparison."""
    return float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan


def seconds(task: luigi.Task, name: str, zero_allowed: bool = True) -> float | None:
    value = given = read(task, name)
    if value is None:
        return None
    if isinstance(value, timedelta):
        value = value.total_seconds()
    elif isinstance(value, str) and value.strip().isdecimal():
        value = int(value)
    if not 0 <= number(value) <= YEAR_SECONDS or (value == 0 and not zero_allowed):
        lowest = "from 0" if zero_allowed else "above 0"
        refuse(task, name, given, f"seconds or a timedelta, {lowest} and at most a year")
    return float(value)


def timeout(task: luigi.Task, name: str) -> int | None:
    """Return a time limit, rounded up to SWF's whole seconds, or None for no limit."""
    if read(task, name) in ("NONE", math.inf):
        return None
    value = seconds(task, name, zero_allowed=False)
    return None if value is None else math.ceil(value)


def wait_timeout(task: luigi.Task) -> float | None:
    """No workflow lasts over a year, so that stands for `math.inf`."""
    is_endless = read(task, "swf_wait_timeout") == math.inf
    return YEAR_SECONDS if is_endless else seconds(task, "swf_wait_timeout", zero_allowed=False)


def task_list(task: luigi.Task) -> str | None:
    value = read(task, "swf_task_list")
    if value is not None and not (isinstance(value, str) and names.is_swf_name(value)):
        expected = "a name of 1 to 256 characters, without : / | or spaces around it"
        refuse(task, "swf_task_list", value, expected)
    return None if value is None else str.__str__(value)


def retries(task: luigi.Task) -> float | None:
    value = read(task, "swf_retries")
    if value is None:
        return None
    if not number(value) >= 0 or (value != math.inf and value != int(value)):
        refuse(task, "swf_retries", value, "a whole number from 0 up, or math.inf")
    return float(value)


def backoff(task: luigi.Task) -> float | None:
    value = read(task, "swf_retry_backoff")
    if value is not None and not 1 <= number(value) < math.inf:
        refuse(task, "swf_retry_backoff", value, "a factor from 1 up")
    return None if value is None else float(value)


def no_retry_on(task: luigi.Task) -> tuple[type[BaseException], ...]:
    value = read(task, "swf_no_retry_on")
    is_many = isinstance(value, list | tuple | set | frozenset)
    classes = () if value is None else tuple(value) if is_many else (value,)
    if not all(isinstance(cls, type) and issubclass(cls, BaseException) for cls in classes):
        refuse(task, "swf_no_retry_on", value, "an exception class or a list of them")
    return classes


def mutex(task: luigi.Task) -> str | None:
    value = read(task, "swf_running_mutex")
    if value is not None and " at 0x" in repr(value):
        refuse(task, "swf_running_mutex", value, "a value that is the same on every machine")
    return None if value is None else repr(value)


def switch(task: luigi.Task, name: str) -> bool | None:
    value = read(task, name)
    if value is not None and not isinstance(value, bool):
        refuse(task, name, value, "True or False")
    return value


def rerun_on_loss(task: luigi.Task) -> bool | None:
    return switch(task, "swf_rerun_on_loss")


def fork(root: luigi.Task) -> bool | None:
    return switch(root, "swf_wf_fork")


def wf_priority(root: luigi.Task) -> float:
    value = read(root, "swf_wf_priority")
    if value is not None and not math.isfinite(number(value)):
        refuse(root, "swf_wf_priority", value, "a number")
    return float(value or 0)


def max_running(root: luigi.Task) -> int | None:
    value = read(root, "swf_wf_max_running")
    if value is not None and not (isinstance(value, int) and number(value) >= 1):
        refuse(root, "swf_wf_max_running", value, "a whole number from 1 up")
    return None if value is None else int(value)


def tolerance(task: luigi.Task) -> tuple[int, float]:
    """Return the count and the fraction of failed dependencies that the task tolerates."""
    value = read(task, "swf_tolerate_failures")
    if value is None:
        return 0, 0
    if isinstance(value, int) and number(value) >= 0:
        return value, 0
    if not 0 <= number(value) < 1:
        refuse(task, "swf_tolerate_failures", value, "a count (an int) or a fraction below 1")
    return 0, float(value)
