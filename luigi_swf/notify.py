"""Declare who is told about a task or a workflow. Under plain Luigi none of this has an effect."""

import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

__all__ = ["Callback", "Context", "Email", "Event", "Webhook"]

TaskEvent = Literal["failure", "retry", "success"]
WorkflowEvent = Literal[
    "success", "failure", "cancel", "late", "stalled", "task-failure", "task-retry"
]
Event = Literal[TaskEvent, WorkflowEvent]


@dataclass(frozen=True, kw_only=True)
class Context:
    """What happened. For a workflow's event, the task fields describe the root task."""

    event: Event
    scope: Literal["task", "workflow", "schedule"]
    task_id: str
    family: str
    parameters: dict[str, str] = field(default_factory=dict)
    attempt: int = 1
    max_attempts: int | None = 1
    exception: str = ""
    traceback: str = ""
    host: str = ""
    release: str = ""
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
    on: tuple[Event, ...]
    sender: str | None
    subject_template: str | os.PathLike[str] | None
    html_template: str | os.PathLike[str] | None

    def __init__(
        self,
        to: str | Iterable[str],
        on: Event | Iterable[Event] = ("failure",),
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
    on: tuple[Event, ...]

    def __init__(
        self, function: Callable[[Context], object], on: Event | Iterable[Event] = ("failure",)
    ) -> None:
        vars(self).update(function=function, on=_as_tuple(on))


@dataclass(frozen=True, init=False)
class Webhook:
    """POST JSON that Slack's incoming webhooks accept. The address is treated as a secret."""

    url: str | None = field(repr=False)
    on: tuple[Event, ...]

    def __init__(self, url: str | None, on: Event | Iterable[Event] = ("failure",)) -> None:
        vars(self).update(url=url, on=_as_tuple(on))


Notification = Email | Callback | Webhook


def _as_tuple(value: Any) -> tuple[Any, ...]:
    if isinstance(value, set | frozenset):
        return tuple(sorted(value, key=str))
    return tuple(value) if isinstance(value, Iterable) and not isinstance(value, str) else (value,)
