"""Declare who is told about a task or a workflow. Under plain Luigi none of this has an effect."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from luigi_swf import task_attribute
from luigi_swf.errors import PipelineError

if TYPE_CHECKING:
    import luigi

__all__ = ["Callback", "Context", "Email", "declared"]

_EVENTS = {
    "swf_notifications": ("failure", "retry", "success"),
    "swf_wf_notifications": ("success", "failure", "cancel", "task-failure", "task-retry"),
}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


@dataclass(frozen=True, kw_only=True)
class Context:
    """What happened. For a workflow's event, the task fields describe the root task."""

    event: str
    scope: str
    task_id: str
    family: str
    parameters: dict[str, str] = field(default_factory=dict)
    attempt: int = 1
    max_attempts: int | None = 1
    exception: str = ""
    traceback: str = ""
    host: str = ""
    duration: float | None = None
    log_location: str | None = None
    domain: str
    workflow_id: str
    run_id: str
    counts: dict[str, int] = field(default_factory=dict)
    failed_tasks: list[str] = field(default_factory=list)
    retry_command: str = ""
    mark_done_command: str = ""
    log_url: str | None = None
    retry_url: str | None = None
    mark_done_url: str | None = None

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]


@dataclass(frozen=True, init=False)
class Email:
    """Mail `to` an address, or a list of them. The templates are paths of Jinja files."""

    to: tuple[str, ...]
    on: tuple[str, ...]
    sender: str | None
    subject_template: str | os.PathLike[str] | None
    html_template: str | os.PathLike[str] | None

    def __init__(
        self,
        to: str | Iterable[str],
        on: str | Iterable[str] = ("failure",),
        sender: str | None = None,
        subject_template: str | os.PathLike[str] | None = None,
        html_template: str | os.PathLike[str] | None = None,
    ) -> None:
        vars(self).update(
            to=_as_tuple(to),
            on=_as_tuple(on),
            sender=sender,
            subject_template=subject_template,
            html_template=html_template,
        )


@dataclass(frozen=True, init=False)
class Callback:
    """Call `function` with the Context, on a worker."""

    function: Callable[[Context], object]
    on: tuple[str, ...]

    def __init__(
        self, function: Callable[[Context], object], on: str | Iterable[str] = ("failure",)
    ) -> None:
        vars(self).update(function=function, on=_as_tuple(on))


def declared(task: "luigi.Task", attribute: str) -> list[Email | Callback]:
    """Return the task's `swf_notifications` or `swf_wf_notifications`, checked.

    The constructors check nothing, so that a mistake cannot stop a run under plain Luigi.
    """
    value = task_attribute.read(task, attribute)
    if value is None:
        return []
    notifications = list(value) if isinstance(value, list | tuple) else [value]
    for notification in notifications:
        if fault := _fault(notification, _EVENTS[attribute]):
            raise PipelineError(f"{task.task_id}: {attribute}: {fault}")
    return notifications


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if isinstance(value, set | frozenset):
        return tuple(sorted(value, key=str))
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)


def _fault(notification: object, events: tuple[str, ...]) -> str | None:
    if not isinstance(notification, Email | Callback):
        return f"expected a list of Email and Callback, found {type(notification).__name__}"
    if not notification.on:
        return f"`on` is empty; choose from {', '.join(events)}"
    for event in notification.on:
        if event not in events:
            return f"{event!r} is not an event here; choose from {', '.join(events)}"
    if isinstance(notification, Email):
        return _email_fault(notification)
    if not callable(notification.function):
        return f"Callback needs a function, not {type(notification.function).__name__}"
    return None


def _email_fault(email: Email) -> str | None:
    if not email.to:
        return "Email has no recipient"
    for address in email.to if email.sender is None else (*email.to, email.sender):
        if not isinstance(address, str):
            return f"an address must be a string, not {type(address).__name__}"
        if not address.strip(", ") or _CONTROL.search(address):
            return f"{address!r} is not an address"
    for template in (email.subject_template, email.html_template):
        if template is None:
            continue
        if not isinstance(template, str | os.PathLike):
            return f"a template is the path of a Jinja file, not {type(template).__name__}"
        if isinstance(template, str) and ("{{" in template or "{%" in template):
            return "a template is the path of a Jinja file, not its text"
    return None
