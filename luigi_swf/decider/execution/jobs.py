"""Build the decision that schedules one activity."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.job import (
    Job,
    JobKind,
    LookJob,
    Notice,
    NotifyJob,
    PlanJob,
    RunJob,
    SurveyJob,
    WorkflowJob,
)
from luigi_swf._protocol.limits import DECLINES, NOTICES_PER_ALLOWANCE, PAYLOAD_CHARS, YEAR_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import Evidence
from luigi_swf._protocol.waiting import LOOK_SECONDS
from luigi_swf._state.execution.graph.node import Node, refs_for_job
from luigi_swf._state.execution.graph.task_states import BAD
from luigi_swf._state.execution.notices import for_job as notices_for_job
from luigi_swf._state.execution.notices import lists_to_try
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.parts.outbox import QUEUE_SECONDS
from luigi_swf._state.execution.sharing import staleness
from luigi_swf._state.execution.tasks import outside_jobs
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf.decider.execution import fairness

_REMEMBERED_YIELDS = 1_500
_NOTIFY_SECONDS = 600
_FAILED_IDS_TOLD = 20
_MOST_DOUBLINGS = 5

_Job = TypeVar("_Job", bound=WorkflowJob)
_Item = TypeVar("_Item")


def largest_that_fits(
    items: list[_Item], build: Callable[[list[_Item]], Json]
) -> tuple[int, Json] | None:
    """Build an activity for as many items as its input holds, or None if one is too many."""
    count = len(items)
    while True:
        attributes = build(items[:count])
        excess = len(attributes["input"]) / PAYLOAD_CHARS
        if excess <= 1:
            return count, attributes
        if count == 1:
            return None
        count = max(1, min(count - 1, int(0.9 * count / excess)))


def plan(workflow: Workflow, nodes: list[Node], task_list: str, serial: int) -> Json:
    job = _job(PlanJob, workflow, nodes, task_list)
    control = {"tasks": [node.index for node in nodes]}
    activity_id = f"{names.PLAN_TYPE}~{workflow.run.last_event_id}.{serial}"
    to_start = fairness.plan_patience(workflow, nodes)
    return _activity(workflow, job, names.PLAN_TYPE, activity_id, task_list, control, to_start)


def run(workflow: Workflow, nodes: list[Node], priority: int, is_trial: bool = False) -> Json:
    """Schedule an attempt of one task, or of a batch that its first task leads."""
    node = nodes[0]
    options, task_list = node.options, workflow.graph.list_of(node)
    job = _run_job(workflow, nodes, task_list)
    job.heartbeat = options.heartbeat or job.heartbeat
    job.own_heartbeat = options.heartbeat is not None
    job.start_to_close = options.start_to_close
    job.is_stale = options.is_stale
    job.patience = 2 ** min(max(each.tries.outages for each in nodes), _MOST_DOUBLINGS)
    job.attempt = node.tries.attempts + (not node.tries.resuming)
    job.unplanned = node.planning.broken
    job.evidence = node.output.evidence.value
    job.only_check = node.output.evidence is Evidence.ELSEWHERE and not node.planning.broken
    job.trust_deps = len(nodes) > 1 or _has_waived_deps(node)
    required = _digest_of_required(node)
    job.requires = None if options.fixed_requires or len(nodes) > 1 else required
    job.yields = list(node.yields or ())[-_REMEMBERED_YIELDS:]
    if options.is_outside_job:
        job.outside = to_json(outside_jobs.next_step(workflow, node))
    if node.bad_deps:
        groups = {required: node.required, **(node.yields or {})}
        job.failed = {name: bad for name, group in groups.items() if (bad := _failed_among(group))}
    control: Json = {"tasks": [each.index for each in nodes]}
    if is_trial:
        control["is_trial"] = True
    activity_id = names.activity_id(node.id, node.tries.activities + 1)
    type_name = names.swf_name(options.family)
    to_start = options.schedule_to_start
    return _activity(workflow, job, type_name, activity_id, task_list, control, to_start, priority)


def group(workflow: Workflow, nodes: list[Node], priority: int, serial: int) -> Json:
    task_list = workflow.graph.list_of(nodes[0])
    job = _run_job(workflow, nodes, task_list)
    job.family = names.swf_name(nodes[0].options.family)
    job.beats_each = not all(node.options.has_own_outputs for node in nodes)
    job.is_chain = nodes[0] in nodes[1].deps
    job.group = [
        {
            "name": names.activity_id(node.id, node.tries.activities + 1),
            "requires": None if node.options.fixed_requires else _digest_of_required(node),
            "trust_deps": _has_waived_deps(node),
        }
        for node in nodes
    ]
    control = {"tasks": [node.index for node in nodes], "is_group": True, "is_trial": True}
    control["beats_each"] = job.beats_each
    # A group keeps its id in later runs, where event ids begin again.
    run_name = names.digest([workflow.run.id], 6)
    group_id = f"{names.GROUP_TYPE}~{run_name}.{workflow.run.last_event_id}.{serial}"
    return _activity(
        workflow, job, names.GROUP_TYPE, group_id, task_list, control, priority=priority
    )


def survey(workflow: Workflow, lost: Activity) -> Json:
    job = _job(SurveyJob, workflow, lost.members, lost.task_list)
    control = {"surveys": lost.swf_id}
    return _activity(
        workflow, job, names.PLAN_TYPE, f"{lost.swf_id}~survey", lost.task_list, control
    )


def look(workflow: Workflow, nodes: list[Node], serial: int, cancels: bool = False) -> Json:
    task_list, wait = workflow.graph.list_of(nodes[0]), nodes[0].wait
    job = _job(LookJob, workflow, nodes, task_list)
    job.handle, job.cancels = wait.handle if wait else None, cancels
    limits = (node.options.start_to_close or LOOK_SECONDS for node in nodes)
    job.start_to_close = min(max(limits) + len(nodes) - 1, YEAR_SECONDS)
    control = {"awaited": [node.index for node in nodes], "cancels": cancels}
    activity_id = f"{names.LOOK_TYPE}~{workflow.run.last_event_id}.{serial}"
    return _activity(workflow, job, names.LOOK_TYPE, activity_id, task_list, control)


def carry(workflow: Workflow, activity: Activity) -> Json:
    """Schedule again what its worker is running already, with the time that it has left."""
    options, is_timed = activity.nodes[0].options, activity.heartbeat < math.inf

    def until(time: float) -> str:
        has_limit = is_timed and time < math.inf
        return str(max(1, math.ceil(time - workflow.now))) if has_limit else "NONE"

    name = names.GROUP_TYPE if activity.group else names.swf_name(options.family)
    return {
        "activityType": {"name": name, "version": workflow.run.version},
        "activityId": activity.swf_id,
        "control": payload.encode({"kind": JobKind.RUN, "is_carried": True}),
        "input": payload.encode({"is_cancelled": workflow.course.is_aborted}),
        "taskList": {"name": names.carry_list(activity.run_id, activity.swf_id)},
        "scheduleToStartTimeout": until(activity.carried_until),
        "scheduleToCloseTimeout": "NONE",
        "startToCloseTimeout": until(activity.overruns_at),
        "heartbeatTimeout": str(int(activity.heartbeat)) if is_timed else "NONE",
    }


def notify(
    workflow: Workflow, name: str, notices: list[Notice], serial: int, carries: bool = True
) -> Json:
    """Unless the job `carries` its notices, the worker reads them from the history."""
    channel, count = workflow.outbox.channels[name], len(notices)
    lists = lists_to_try(workflow, channel)
    task_list = lists[channel.misses % len(lists)]
    job = _job(NotifyJob, workflow, [workflow.graph.root], task_list)
    if carries:
        job = dataclasses.replace(job, **notices_for_job(workflow, notices))
    else:
        job.notices_at = {"channel": name, "count": count, "event": workflow.run.last_event_id}
    job.start_to_close = _NOTIFY_SECONDS * math.ceil(count / NOTICES_PER_ALLOWANCE)
    job.counts, job.may_decline = workflow.counts(), channel.declines < DECLINES
    if channel.is_bare:
        job.context, job.is_bare = {}, True
        job.host = f"{workflow.chain.first_run_id}.bare {workflow.release.generation}"
    if notices[0].of_workflow:
        job.failed_tasks = workflow.failed_ids()[:_FAILED_IDS_TOLD]
    control = {"channel": name, "notices": count}
    activity_id = f"{names.NOTIFY_TYPE}~{workflow.run.last_event_id}.{serial}"
    return _activity(
        workflow, job, names.NOTIFY_TYPE, activity_id, task_list, control, QUEUE_SECONDS
    )


def _has_waived_deps(node: Node) -> bool:
    return node.bad_deps > 0 or any(dep.tries.waived for dep in node.deps)


def _digest_of_required(node: Node) -> str:
    return names.digest(dep.id for dep in node.required)


def _failed_among(group: Sequence[Node]) -> list[int]:
    return [n for n, dep in enumerate(sorted(group, key=lambda dep: dep.id)) if dep.state in BAD]


def _run_job(workflow: Workflow, nodes: list[Node], task_list: str) -> RunJob:
    job, ours = _job(RunJob, workflow, nodes, task_list), workflow.membership
    job.own_families = ours.own_families() if ours.has_company else None
    job.stale_families = staleness.stale_families(workflow)
    return job


def _job(cls: type[_Job], workflow: Workflow, nodes: list[Node], task_list: str) -> _Job:
    launch, root = workflow.launch, workflow.graph.root
    return cls(
        tasks=[node.id for node in nodes],
        refs=refs_for_job(nodes),
        context=workflow.context.for_jobs,
        wf_run_id=workflow.wf_run_id,
        host=f"{workflow.chain.first_run_id} {workflow.release.generation}",
        runs_in_host=workflow.settings.reuses_process and cls is not NotifyJob,
        task_list=None if launch.only_list else task_list,
        heartbeat=workflow.settings.lost_timeout,
        lost_timeout=workflow.settings.lost_timeout,
        task_limit=launch.limits.tasks,
        root=root.id if root in nodes else None,
        release=workflow.release.for_job(workflow.now),
        revision=workflow.graph.revision,
        queued_at=round(workflow.now, 2),
        deadline=workflow.deadline if workflow.deadline < math.inf else None,
    )


def _activity(
    workflow: Workflow,
    job: Job,
    type_name: str,
    activity_id: str,
    task_list: str,
    control: Json,
    schedule_to_start: int | None = None,
    priority: int = fairness.TOP_PRIORITY,
) -> Json:
    # A job that workers keep handing back must not go ahead of other workflows' each time.
    is_unwanted = task_list in workflow.release.lacking and job.kind is not JobKind.NOTIFY
    is_timed, heartbeat = job.is_timed_by_swf, min(job.heartbeat * job.patience, YEAR_SECONDS)
    return {
        "activityType": {"name": type_name, "version": workflow.run.version},
        "activityId": activity_id,
        "control": payload.encode({"kind": job.kind, **control}),
        "input": job.encode(),
        "taskList": {"name": task_list},
        "taskPriority": str(min(priority, 0) if is_unwanted else priority),
        "scheduleToStartTimeout": str(schedule_to_start or "NONE"),
        "scheduleToCloseTimeout": "NONE",
        "startToCloseTimeout": str((is_timed and job.start_to_close) or "NONE"),
        "heartbeatTimeout": str(heartbeat if is_timed else "NONE"),
    }
