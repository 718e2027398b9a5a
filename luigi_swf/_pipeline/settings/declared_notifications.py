"""Read and check the notifications that a task declares."""

import importlib
import os
import re
from typing import get_args

import luigi

from luigi_swf import config
from luigi_swf._pipeline.settings import task_attribute
from luigi_swf._pipeline.transport import private
from luigi_swf.errors import ConfigError, PipelineError
from luigi_swf.notify import Email, Notification, TaskEvent, Webhook, WorkflowEvent

_EVENTS = {
    "swf_notifications": get_args(TaskEvent),
    "swf_wf_notifications": get_args(WorkflowEvent),
}
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029]")


def declared(task: luigi.Task, attribute: str) -> list[Notification]:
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


def of_every_workflow() -> list[Notification]:
    """Return what `[swfscheduler] notifications` names, checked."""
    if (setting := config.text("notifications")) is None:
        return []
    module, _, name = (part.strip() for part in setting.partition(":"))
    try:
        if not (module and name):
            raise ValueError("write it as module:name")
        value = getattr(importlib.import_module(module), name)
    except Exception as error:
        cause = private.secrets.mask(f"{type(error).__name__}: {error}")
        raise ConfigError(f"[swfscheduler] notifications = {setting}: {cause}") from None
    notifications = list(value) if isinstance(value, list | tuple) else [value]
    for notification in notifications:
        if fault := _fault(notification, _EVENTS["swf_wf_notifications"]):
            raise ConfigError(f"[swfscheduler] notifications = {setting}: {fault}")
    return notifications


def _webhook_fault(url: object) -> str | None:
    """Say what is wrong with an address, and note it as a secret.

    Only the workers need the address, so a machine may lack it.
    """
    if url is None or url == "":
        return None
    if not isinstance(url, str) or not re.fullmatch(r"\s*https?://[!-~]+\s*", url):
        return "a Webhook's address must start with https:// or http://, and hold no spaces"
    private.keep({url.strip()})
    return None


def _fault(notification: object, events: tuple[str, ...]) -> str | None:
    if not isinstance(notification, Notification):
        return (
            f"expected a list of Email, Webhook and Callback, found {type(notification).__name__}"
        )
    if not notification.on:
        return f"`on` is empty; choose from {', '.join(events)}"
    for event in notification.on:
        if event not in events:
            return f"{event!r} is not an event here; choose from {', '.join(events)}"
    if isinstance(notification, Email):
        return _email_fault(notification)
    if isinstance(notification, Webhook):
        return _webhook_fault(notification.url)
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
