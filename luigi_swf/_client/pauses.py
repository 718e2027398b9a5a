"""Tell a pause that is in force from one that still waits for a decider."""

from luigi_swf._client.advice import COMMANDS, Advice
from luigi_swf._protocol.job import JobKind
from luigi_swf._state.execution.workflow import Workflow

PAUSED, PAUSING, RESUMING = "paused", "pausing", "resuming"
OF_DOMAIN = {
    PAUSED: "The domain is paused.",
    PAUSING: "The order to pause the domain waits for a decider. Queued tasks may still start.",
    RESUMING: "The order to resume the domain waits for a decider.",
}


def is_in_force(workflow: Workflow) -> bool:
    """Tell whether it is paused, and has no task left in SWF's queues for a worker to take."""
    activities = workflow.activities
    return workflow.is_paused and not any(
        each.kind is JobKind.RUN
        and each.started_at is None
        and not (each.cancel_requested or activities.serves_an_outside_job(each))
        for each in activities.open.values()
    )


def remark(workflow: Workflow, advice: Advice = COMMANDS) -> str:
    """Describe the pause of a workflow that has one."""
    if not is_in_force(workflow):
        return "Pausing: queued tasks may still start, until a decider has withdrawn them."
    if not workflow.membership.is_domain_paused:
        return f"Paused: {advice.resume} ends that."
    own = f" It also has a pause of its own, which {advice.resume} ends."
    ends = f"Paused with the whole domain: {advice.resume_domain} ends that."
    return ends + own * workflow.course.is_paused_alone


def of_domain(is_ordered: bool, workflows: dict[str, Workflow]) -> str | None:
    """Return how far the latest order has got with the open workflows. None means not paused."""
    members = [w for w in workflows.values() if w.membership.member and w.membership.is_answered]
    if is_ordered:
        return PAUSED if all(map(is_in_force, members)) else PAUSING
    return RESUMING if any(each.membership.is_domain_paused for each in members) else None


def paused_alone(workflows: dict[str, Workflow]) -> list[str]:
    """Return the ids of those that stay paused when the domain is resumed."""
    return [name for name, each in workflows.items() if each.course.is_paused_alone]
