"""Pause and resume one workflow, or a whole domain. Each returns what to tell the user."""

from luigi_swf._client.advice import COMMANDS, Advice
from luigi_swf._client.backend import Backend
from luigi_swf._client.control.resources import tell_broker
from luigi_swf._client.pauses import paused_alone
from luigi_swf._client.reading.record import Record
from luigi_swf._protocol import authors, names
from luigi_swf._protocol.authors import Author
from luigi_swf.errors import LuigiSwfError

_APART = "shares nothing with the domain, and goes on"
WHEN = "That takes effect once a decider has seen it."


def of_workflow(record: Record, pauses: bool, by: Author, advice: Advice = COMMANDS) -> list[str]:
    name, workflow = record.workflow_id, record.workflow
    if workflow.launch.format == 1:
        raise LuigiSwfError(f"{name} was launched by release 1.0.0, and cannot be paused")
    record.execution.signal(names.PAUSE_SIGNAL if pauses else names.RESUME_SIGNAL, authors.line(by))
    if pauses:
        return [f"Asked to pause {name}. {WHEN} Running tasks may finish."]
    if workflow.membership.is_domain_paused:
        return [f"{name} stays paused with the domain: {advice.resume_domain} ends that."]
    return [f"Asked to resume {name}. {WHEN}"]


def of_domain(backend: Backend, pauses: bool, by: Author) -> list[str]:
    tell_broker(backend, {"pause": pauses, "by": by})
    workflows = backend.open_workflows.read()
    if pauses:
        old = [f"{name} {_APART}." for name, each in workflows.items() if each.launch.is_solitary]
        return [f"Asked to pause the domain {backend.domain}, with later launches. {WHEN}", *old]
    own = [f"{name} stays paused by itself." for name in paused_alone(workflows)]
    return [f"Asked to resume the domain {backend.domain}. {WHEN}", *own]
