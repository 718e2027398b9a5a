"""What the decider and a worker say about a task that waits for data or for an outside job.

A wait is a timer between *looks*: short activities of our own type, which count for no task.
A look only tells when an attempt is worth while. So every success and every failure is still that
of an attempt, with its hooks, log and metrics.
"""

import json
from dataclasses import dataclass
from enum import Enum

from luigi_swf.errors import PipelineError

DEFAULT_INTERVAL = 60
LOOK_SECONDS = 600  # unless the task has swf_start_to_close_timeout
_HANDLE_CHARS = 8_000


class Answer(str, Enum):
    """What a look has found. A text goes with it: what is missing, or the error."""

    NOT_YET = ""
    READY = "ready"  # the data is there, the job has succeeded, or `cancel()` has returned
    JOB_FAILED = "job-failed"
    ERROR = "error"  # so nothing is known


@dataclass
class OutsideStep:
    """What an attempt of an outside job is to do. Without a handle, it submits."""

    token: str
    is_repeat: bool = False  # an earlier try may have submitted with this token
    handle: str | None = None  # as JSON
    has_succeeded: bool = False  # so it only finishes. Otherwise it polls first
    was_finishing: bool = False  # an earlier try may have begun finish()
    is_overdue: bool = False  # if the job is still running, it is cancelled
    has_ended: bool = False  # the attempt sets it, once it has seen the job end or has ended it


class BadHandle(PipelineError):
    """A job has been submitted, but cannot be followed."""


def handle_as_text(handle: object) -> str:
    if handle is None:
        raise BadHandle("The job may be submitted, but submit() has returned no handle")
    try:
        text = json.dumps(handle, allow_nan=False)
        why = f"is over {_HANDLE_CHARS:,} characters of JSON" * (len(text) > _HANDLE_CHARS)
    except (TypeError, ValueError) as error:
        why = f"is no JSON ({error})"
    if why:
        shown = repr(handle)[:_HANDLE_CHARS]
        raise BadHandle(f"The job is submitted, but its handle {why}: {shown}")
    return text


def checked_answer(polled: object) -> bool:
    """Return what `poll()` has said. A state such as "RUNNING" must not pass for a success."""
    if polled not in (True, False, None):
        raise PipelineError(f"poll() must return True or False, not {polled!r}")
    return bool(polled)
