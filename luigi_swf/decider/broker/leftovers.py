"""Read from a closed execution's history what it has left behind."""

from typing import Any

from luigi_swf._protocol.limits import CLEANUP_SECONDS, GRACE_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.sharing import AttemptEnd, family_key, task_key
from luigi_swf._state.broker.state import Member
from luigi_swf._state.execution.activities import carrying
from luigi_swf._state.execution.graph.node_parts import UNFINISHED
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.sharing import conversation, staleness
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.follower import Follower, has_ended
from luigi_swf._swf import history
from luigi_swf._swf.events import ENDS


def read(swf: Any, domain: str, member: Member, since: float) -> Json | None:
    """Return None if it is still a member, or if SWF has yet to show its end.

    Successes before `since` are left out. Raises botocore's errors.
    """
    run = (swf, domain, member.workflow_id)
    if member.closed_at is None and history.end_of_chain(*run, member.run_id)[1].type not in ENDS:
        return None
    workflow = Follower(*run, member.run_id).refresh()
    has_left = member.closed_at is not None and (
        workflow.run.id != member.run_id or workflow.run.last_event_id >= member.last_event_id
    )
    return _leftovers(workflow, member, since) if has_left or has_ended(workflow) else None


def _leftovers(workflow: Workflow, member: Member, since: float) -> Json:
    results: dict[str, list[Any]] = {}
    for node in workflow.graph.nodes:
        is_news = node.output.outcome != AttemptEnd.SUCCEEDED or node.output.outcome_at >= since
        if node.output.outcome and is_news and not node.options.does_nothing:
            result = [task_key(node.id), node.output.outcome, node.output.outcome_at]
            results.setdefault(family_key(node.options.family), []).append(result)
    closed_at = workflow.run.end.time if workflow.run.end else workflow.now
    for node in workflow.activities.outside_jobs if member.closed_at is None else ():
        result = [task_key(node.id), AttemptEnd.CUT_SHORT, closed_at]  # Nobody follows it any more.
        results.setdefault(family_key(node.options.family), []).append(result)
    # If it left and joined again, its attempts belong to the later member.
    under_way = conversation.attempts_under_way(workflow) if member.closed_at is None else ()
    needs = conversation.needs_under_way(workflow)
    attempts = [
        {
            "family": family_key(node.options.family),
            "task": task_key(node.id),
            "needs": needs[node],
            "activity": activity.swf_id,
            "expires_at": closed_at + _longest_life(workflow, activity),
            "last_outcome": AttemptEnd.CUT_SHORT
            if node.output.evidence in UNFINISHED or activity.failure
            else AttemptEnd.VANISHED,
        }
        for activity in under_way
        if activity.started_at is not None
        for node in activity.members
    ]
    left: Json = {"member": member.id, "rerun": staleness.leftovers(workflow)}
    if workflow.membership.frozen_until > closed_at:
        return left | {"is_unreadable": True}  # It had lost track of attempts itself.
    return left | {"closed_at": closed_at, "results": results, "attempts": attempts}


def _longest_life(workflow: Workflow, activity: Activity) -> float:
    """A worker that cannot reach SWF kills the attempt when its lease ends."""
    if workflow.launch.only_list:
        return GRACE_SECONDS  # Its worker is part of the command, which ends with the workflow.
    lease = carrying.seconds_to_come(workflow, activity)
    return lease + CLEANUP_SECONDS + GRACE_SECONDS
