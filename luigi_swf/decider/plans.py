"""Take a worker's plan into the graph, whether it comes from planning or from a `yield`."""

import dataclasses
import json

from luigi_swf._protocol import payload
from luigi_swf._protocol.limits import REPLANS, WORKFLOW_VALUE_CHARS
from luigi_swf._protocol.names import digest
from luigi_swf._protocol.plan import Finding
from luigi_swf._protocol.results import Failure, Report
from luigi_swf.decider import attempts, earlier_marks, releases
from luigi_swf.decider.graph import describe_cycle
from luigi_swf.decider.node import Node
from luigi_swf.decider.state import Activity, Workflow
from luigi_swf.decider.task_states import State


def take(workflow: Workflow, report: Report, by: Activity, replanned: Node | None = None) -> None:
    if report.release:
        releases.record(workflow, report.release)
    settings = dict(report.settings)
    resources = {**workflow.settings.resources, **settings.pop("resources", {})}
    workflow.settings = dataclasses.replace(workflow.settings, **settings, resources=resources)
    workflow.context.add(report.defaults, report.values)
    for problem in report.problems:
        if problem not in workflow.notes:
            workflow.note(problem)
    planned = workflow.graph.merge(report.entries, replanned)
    _refuse_cycle(workflow, planned)
    earlier_marks.apply(workflow)
    workflow.membership.to_announce += planned
    for node in planned:
        node.planned_at = node.planned_at or by.started_at or 0
    limit = workflow.launch.limits.tasks
    if report.fatal:
        workflow.fatal = workflow.fatal or report.fatal
    elif len(workflow.graph.nodes) > limit:
        workflow.fatal = workflow.fatal or f"The workflow has more than {limit:,} tasks (max-tasks)"
    elif report.values and sum(map(len, workflow.context.values.values())) > WORKFLOW_VALUE_CHARS:
        reason = f"The workflow's parameter values are larger than {WORKFLOW_VALUE_CHARS:,} bytes"
        workflow.fatal = workflow.fatal or reason


def note_wiring(workflow: Workflow, report: Report) -> None:
    """Note attributes that parents on other lists set on tasks. Fail if one has started."""
    for entry in report.entries:
        node = workflow.graph.by_id.get(entry.id)
        if node is None or node.state is State.COMPLETE or entry.finding is not Finding.UNPLANNED:
            continue
        known, found = node.ref or {}, json.loads(payload.as_text(entry.ref)) or {}
        names = [n for n in found.get("wired", ()) if n not in known.get("own", ())]
        if not (names := [name for name in names if name not in known.get("wired", ())]):
            continue
        if node.activities:
            workflow.fatal = workflow.fatal or (
                f"{node.id} was started before a task on another list gave it the attribute "
                f"{names[0]!r}: make that a parameter"
            )
        node.ref_text = payload.compact({**known, "wired": [*known.get("wired", ()), *names]})


def leave_to_attempts(workflow: Workflow, activity: Activity) -> None:
    """Let each task that is still unplanned plan itself in an attempt, where retries apply."""
    for node in activity.nodes:
        node.replans = 0
        if node.state is State.PLANNING:
            node.broken = True
            workflow.graph.review(node)


def suspend(workflow: Workflow, activity: Activity, report: Report) -> None:
    """An attempt has found new dependencies, and starts again once they have run."""
    graph, leader = workflow.graph, activity.nodes[0]
    if report.yielded is None:
        leader.replans += not leader.broken
        if leader.replans > REPLANS:
            reason = f"requires() gave a new answer {REPLANS} times in a row"
            attempts.fail(workflow, leader, Failure(reason, final=True), activity)
        else:
            take(workflow, report, activity, replanned=leader)
    else:
        leader.replans = 0
        take(workflow, report, activity)
        _add_yield(workflow, activity, [graph.by_id[task_id] for task_id in report.yielded])
    for node in activity.nodes:
        if node.state in (State.RUNNING, State.WAITING, State.READY, State.BLOCKED):
            node.resuming = True
            attempts.resume(workflow, node)
        node.mark_pending = False


def _add_yield(workflow: Workflow, activity: Activity, group: list[Node]) -> None:
    name = digest(dep.id for dep in group)
    for node in activity.nodes:
        node.yields = node.yields or {}
        if name in node.yields and node is activity.nodes[0]:
            reason = "run() yields too often for its earlier yields to be remembered"
            attempts.fail(workflow, node, Failure(reason, final=True), activity)
        node.yields[name] = group
        workflow.graph.link(node)
    workflow.graph.lend_priority(activity.nodes)
    _refuse_cycle(workflow, activity.nodes)


def _refuse_cycle(workflow: Workflow, starts: list[Node]) -> None:
    if workflow.fatal is None and (cycle := workflow.graph.find_cycle(starts)):
        workflow.fatal = describe_cycle(cycle)
