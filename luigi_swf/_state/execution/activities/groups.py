"""Follow a group from task to task. `_protocol/groups.py` has the rule by which it runs.

The activity always stands for the group's current task. Once that is known to be its last, the
others are given back, and it is an attempt like any other.
"""

import dataclasses
from itertools import takewhile

from luigi_swf._protocol import names
from luigi_swf._protocol.formats import from_json
from luigi_swf._protocol.groups import GroupProgress
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import Evidence
from luigi_swf._protocol.results import Failure
from luigi_swf._protocol.sharing import SHARED, AttemptEnd
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.sharing import gates
from luigi_swf._state.execution.tasks import attempts, evidence
from luigi_swf._state.execution.workflow import Workflow


def advance(workflow: Workflow, activity: Activity, told: Json, host: str) -> Activity:
    """Let the tasks succeed that the worker has finished, and return the current one's activity."""
    group, progress = activity.group, from_json(GroupProgress, told)
    while group and group.waiting and group.position < progress.finished:
        times = progress.times[2 * group.position : 2 * group.position + 2]
        ended, began = [min(group.began + ms / 1000, workflow.now) for ms in times] or (None, None)
        node = group.waiting.popleft()
        node.tries.activities += 1
        following = dataclasses.replace(
            activity, id=names.activity_id(node.id, node.tries.activities), nodes=[node], log=None
        )
        activity.log = progress.logs[group.position] if progress.logs else None
        activity.host, activity.ended_at, activity.group = host, ended, None
        if progress.unconfirmed is None or group.position + 1 < progress.finished:
            attempts.succeed_all(workflow, activity, next_began=began)
        else:
            _take_back(workflow, activity, progress.unconfirmed)
        activity.ended_at = ended or activity.started_at
        activity.is_end_known = following.is_start_known = bool(times)
        group.position += 1
        if (key := workflow.activities.keys.get(activity.swf_id)) is not None:
            workflow.activities.open[key] = following
        activity, following.started_at = following, began or following.started_at
        attempts.begin(workflow, activity)
    return activity


def stop_at(workflow: Workflow, activity: Activity, told: Json, host: str) -> Activity:
    """The worker has said which task is its last. Return that task's activity."""
    activity = advance(workflow, activity, told, host)
    _give_back_the_rest(workflow, activity, Evidence.NONE)
    return activity


def set_aside(workflow: Workflow, activity: Activity) -> None:
    """The worker was lost. No task may run again before a survey has seen how far it got."""
    workflow.activities.lost_groups[activity.swf_id] = activity
    for node in activity.members:
        evidence.note(workflow, node, AttemptEnd.VANISHED)


def take_survey(workflow: Workflow, swf_id: str, finished: int | None) -> tuple[Activity, str]:
    """Return the activity of the task that was lost, and the id of the next in its group, if any.

    None means that there will be no survey.
    """
    activity = workflow.activities.lost_groups.pop(swf_id)
    group = activity.group
    assert group
    ours = len(list(takewhile(lambda node: _is_ours(workflow, node), activity.members)))
    # An output vouches for the task before it, if it is ours. Format 2 had marks on those tasks.
    vouched = max(0, ours - 1) if workflow.launch.format >= 3 else ours
    told = {"finished": group.position + min(finished or 0, vouched)}
    activity = advance(workflow, activity, told, activity.host)
    following = group.waiting[0].id if group.waiting else ""
    _give_back_the_rest(workflow, activity, Evidence.VANISHED)
    return activity, following


def _take_back(workflow: Workflow, attempt: Activity, failure: Json) -> None:
    """End an attempt whose output was not confirmed, though the next task has begun."""
    (node,) = attempt.nodes
    if failure:
        attempt.result = "failed"
        attempt.failure = Failure(**{**failure, "host": attempt.host, "log": attempt.log})
        evidence.after_attempt(workflow, attempt, AttemptEnd.FAILED)
        attempts.fail(workflow, node, attempt.failure, attempt)
    else:
        attempt.result, attempt.was_cut_short, node.tries.resuming = "handed-back", True, True
        evidence.after_attempt(workflow, attempt, AttemptEnd.CUT_SHORT)
        attempts.resume(workflow, node)


def _is_ours(workflow: Workflow, node: Node) -> bool:
    """Tell whether only the lost worker can have made the task's output."""
    is_shared = SHARED in gates.modes_of(workflow.membership, node)
    return node.output.evidence is Evidence.VANISHED and not is_shared


def _give_back_the_rest(workflow: Workflow, activity: Activity, known: Evidence) -> None:
    if not (activity.group and activity.group.waiting):
        return
    rest = list(activity.group.waiting)
    activity.group.waiting.clear()
    if activity.started_at is not None:
        workflow.family_times.note_cut_short(activity.nodes[0].options.family)
    for node in rest:
        if _is_ours(workflow, node):
            node.output.evidence = known
        attempts.resume(workflow, node)
