"""Keep count of the open activities, and of what they hold."""

from luigi_swf._protocol.job import JobKind
from luigi_swf.decider.state import Activity, Workflow


def add(workflow: Workflow, key: int, activity: Activity) -> None:
    workflow.activities[key] = activity
    workflow.activity_keys[activity.swf_id] = key
    _count(workflow, activity, 1)
    for name, amount in activity.holds.items():
        workflow.held[name] = workflow.held.get(name, 0) + amount


def remove(workflow: Workflow, key: int) -> Activity:
    activity = workflow.activities.pop(key)
    del workflow.activity_keys[activity.swf_id]
    workflow.to_withdraw.pop(key, None)
    workflow.to_carry.pop(key, None)
    _count(workflow, activity, -1)
    give_back(workflow, activity, {})
    return activity


def count_queued(workflow: Workflow, activity: Activity, change: int) -> None:
    workflow.queued_by_list[activity.task_list] += change
    if activity.kind is JobKind.RUN:
        workflow.queued_by_family[activity.nodes[0].options.family] += change


def give_back(workflow: Workflow, activity: Activity, keep: dict[str, float]) -> None:
    """Give back all that an activity holds, except for the amounts to keep."""
    for name, amount in activity.holds.items():
        activity.holds[name] = kept = max(0, min(amount, keep.get(name, 0)))
        workflow.held[name] = round(workflow.held.get(name, 0) - (amount - kept), 9)
        if not workflow.held[name]:
            del workflow.held[name]


def _count(workflow: Workflow, activity: Activity, change: int) -> None:
    workflow.open_by_list[activity.task_list] += change
    if activity.started_at is None:
        count_queued(workflow, activity, change)
    if activity.kind is JobKind.NOTIFY:
        workflow.outbox.channels[activity.channel].busy = change > 0
    else:
        workflow.open_jobs += change
        workflow.attempting += change * (activity.kind is JobKind.RUN)
