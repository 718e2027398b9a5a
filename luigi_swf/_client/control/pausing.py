"""Pause and resume one workflow, or a whole domain. Each returns what to tell the user."""

from luigi_swf._client.backend import Backend
from luigi_swf._client.control.resources import tell_broker
from luigi_swf._client.reading.record import Record
from luigi_swf._protocol import authors, names
from luigi_swf._protocol.authors import Author
from luigi_swf.errors import LuigiSwfError

_APART = "shares nothing with the domain, and goes on"


def of_workflow(record: Record, pauses: bool, by: Author) -> list[str]:
    name, workflow = record.workflow_id, record.workflow
    if workflow.launch.format == 1:
        raise LuigiSwfError(f"{name} was launched by release 1.0.0, and cannot be paused")
    record.execution.signal(names.PAUSE_SIGNAL if pauses else names.RESUME_SIGNAL, authors.line(by))
    if pauses:
        return [f"Paused {name}. Its running tasks may finish."]
    if workflow.membership.is_domain_paused:
        return [f"{name} has no pause of its own now, but the domain has: see `resume --all`."]
    return [f"Resumed {name}."]


def of_domain(backend: Backend, pauses: bool, by: Author) -> list[str]:
    tell_broker(backend, {"pause": pauses, "by": by})
    workflows = backend.open_workflows.read().items()
    if pauses:
        old = [f"{name} {_APART}." for name, each in workflows if each.launch.is_solitary]
        return [f"Paused the domain {backend.domain}, and later launches in it.", *old]
    own = [
        f"{name} stays paused by itself." for name, each in workflows if each.course.is_paused_alone
    ]
    return [f"Resumed the domain {backend.domain}.", *own]
