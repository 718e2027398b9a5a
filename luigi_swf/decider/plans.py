"""Take a worker's plan into the graph, whether it comes from planning or from a `yield`."""

import dataclasses

from luigi_swf._protocol.limits import REPLANS
from luigi_swf._protocol.names import digest
from luigi_swf._protocol.results import Failure, Report
from luigi_swf.decider import attempts
from luigi_swf.decider.graph import describe_cycle
from luigi_swf.decider.node import Node
from luigi_swf.decider.state import Activity, Workflow
from luigi_swf.decider.task_states import State

_DEFAULTS_CHARS = 8_000


def take(workflow: Workflow, report: Report, replanned: Node | None = None) -> None:
    settings = dict(report.settings)
    resources = {**workflow.settings.resources, **settings.pop("resources", {})}
    workflow.settings = dataclasses.replace(workflow.settings, **settings, resources=resources)
    if report.defaults.keys() - workflow.defaults.keys():
        room = _DEFAULTS_CHARS - len(repr(workflow.defaults))
        for name, value in report.defaults.items():
            if name not in workflow.defaults and (room := room - len(name) - len(repr(value))) > 0:
                workflow.defaults[name] = value
    _refuse_cycle(workflow, workflow.graph.merge(report.entries, replanned))
    limit = workflow.launch.limits.tasks
    if report.fatal:
        workflow.fatal = workflow.fatal or report.fatal
    elif len(workflow.graph.nodes) > limit:
        workflow.fatal = workflow.fatal or f"The workflow has more than {limit:,} tasks"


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
            take(workflow, report, replanned=leader)
    else:
        leader.replans = 0
        take(workflow, report)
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
