"""Let a running attempt go on in the next run.

An activity ends with its run, but its process need not. The next run schedules the activity again,
on a list that only its worker polls, and the attempt goes on under the new token.
"""

import math
from collections import deque

from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.limits import GRACE_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.results import OVERRAN, Failure
from luigi_swf._state.execution.parts.activity import Activity, Group
from luigi_swf._state.execution.workflow import Workflow

_FIELDS = (
    "id",
    "swf_id",
    "run_id",
    "task_list",
    "scheduled_at",
    "holds",
    "only_asks",
    "attempt",
    "worker",
    "started_at",
    "host",
    "log",
    "killed_for",
    "is_trial",
)


def can_carry(activity: Activity) -> bool:
    is_running = activity.started_at is not None and activity.ended_at is None
    return activity.kind is JobKind.RUN and is_running


def save(activity: Activity) -> Json:
    row = {name: getattr(activity, name) for name in _FIELDS}
    row["nodes"] = [node.index for node in activity.nodes]
    if activity.heartbeat < math.inf:
        row["heartbeat"] = activity.heartbeat
    if group := activity.group:
        waiting = [node.index for node in group.waiting]
        row["group"] = [waiting, group.position, group.began, group.is_in_doubt, group.beats_each]
    return row


def restore(workflow: Workflow, carried: list[Json], lost: list[Json]) -> None:
    rows = [*carried, *lost]
    # A reader's journal has these attempts already, and is to see how they end.
    known = {(a.run_id, a.id): a for a in workflow.journal or () if not a.result} if rows else {}
    for number, row in enumerate(rows):
        activity = _restored(workflow, row, known.get((row["run_id"], row["id"])))
        if number >= len(carried):
            activity.ended_at = activity.ended_at or workflow.now
            workflow.activities.lost_groups[activity.swf_id] = activity
            continue
        activity.is_carried, activity.cancel_requested = True, False
        if activity.group:
            activity.group.is_in_doubt = True
        activity.carried_until = workflow.now + seconds_to_come(workflow, activity)
        workflow.activities.add(key := -1 - number, activity)
        workflow.activities.to_carry[key] = None


def seconds_to_come(workflow: Workflow, activity: Activity) -> float:
    """Say how long a worker has to come to the next run. `worker/lease.py` counts the same."""
    return max(activity.heartbeat, workflow.settings.lost_timeout)


def give_up(workflow: Workflow, key: int) -> None:
    """Its worker will not come. It is then timed out, like one whose heartbeats have stopped."""
    activity = workflow.activities.open[key]
    workflow.activities.to_carry.pop(key, None)
    activity.ended_at, options = workflow.now, activity.nodes[0].options
    if activity.killed_for == OVERRAN:
        activity.failure = (
            Failure.overran("swf_heartbeat_timeout", options.heartbeat)
            if options.heartbeat and workflow.now < activity.overruns_at
            else Failure.overran("swf_start_to_close_timeout", options.start_to_close)
        )
    is_dead = activity.killed_for is not None
    workflow.activities.timed_out[key] = (
        workflow.now if is_dead else activity.carried_until + GRACE_SECONDS
    )


def give_up_overdue(workflow: Workflow) -> None:
    """These have no activity in this run yet, so SWF will not time them out."""
    for key in list(workflow.activities.to_carry):
        activity = workflow.activities.open[key]
        if activity.killed_for is not None or workflow.now >= activity.carried_until:
            give_up(workflow, key)


def _restored(workflow: Workflow, row: Json, known: Activity | None) -> Activity:
    nodes = workflow.graph.nodes
    fields = {name: row[name] for name in _FIELDS}
    activity = known or Activity(kind=JobKind.RUN, nodes=[], **fields)
    for name, value in fields.items():
        setattr(activity, name, value)
    activity.nodes = [nodes[index] for index in row["nodes"]]
    activity.release = workflow.release.label
    activity.heartbeat = row.get("heartbeat", math.inf)
    if "group" in row:
        waiting, *rest = row["group"]
        activity.group = Group(deque(nodes[index] for index in waiting), *rest)
    return activity
