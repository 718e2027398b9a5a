"""An execution's side of reruns: tell the broker what is stale, and start nothing on such an input.

Only a rerun redoes its stale tasks. Any other execution waits for it, or fails if it was abandoned.
"""

import math
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.sharing import (
    DOMAIN_KEY,
    Line,
    Operation,
    StaleTasks,
    family_key,
    keyed,
    task_key,
)
from luigi_swf.decider import evidence
from luigi_swf.decider.node import Node
from luigi_swf.decider.state import Ending, Workflow
from luigi_swf.decider.task_states import BAD, GOOD, State

# Each report wakes every open execution.
_REPORT_SECONDS = 5
_LOOK_SECONDS = 2
_FAMILIES_TOLD = 100


class Hindrance(NamedTuple):
    text: str
    is_final: bool = False  # no waiting will help


def left_undone(workflow: Workflow) -> dict[str, str]:
    """Return the family of each task that is stale, by id, should the execution end here."""
    nodes = workflow.graph.by_id
    if (rerun := workflow.context.rerun) is None:
        return {}
    undone = [node for node in nodes.values() if node.state not in GOOD]
    if workflow.verdict is Ending.COMPLETED:
        # What it has not come to, the corrected data no longer asks for.
        return _families(node for node in undone if node.options.has_old_output)
    listed = rerun.families.items()
    left = {n: family for n, family in listed if n not in nodes or nodes[n].state not in GOOD}
    return left | _families(node for node in undone if node.options.is_stale)


def obey(workflow: Workflow, operation: Operation) -> None:
    ours = workflow.membership.reruns
    match operation:
        case ["rerun", name, workflow_id, what, is_abandoned]:
            ours.others.setdefault(name, StaleTasks(workflow_id, what)).is_abandoned = is_abandoned
        case ["stale", name, family, tasks]:
            ours.others[name].add(family, tasks)
        case ["fresh", name, family, tasks]:
            for key in ours.others[name].remove(family, tasks):
                if node := workflow.membership.tasks.get(key):
                    evidence.forget_setbacks(workflow, node)
        case ["ended", name]:
            del ours.others[name]
        case ["accepted", number]:
            ours.accepted = int(number)
        case ["heed", number]:
            _heed(workflow, int(number))
    _look_again(workflow)


def tell_broker(workflow: Workflow) -> None:
    line, ours, graph = workflow.membership.line, workflow.membership.reruns, workflow.graph
    announce(workflow)
    if ours.to_heed and not any(_may_start_a_task(workflow, each) for each in ours.starting):
        line.put("heeded", ours.to_heed)
        ours.to_heed, ours.starting = 0, []
    marked, graph.marked = graph.marked, []
    if marked and ours.others:
        _put(line, "marked", _families(marked))
        _look_again(workflow)
    if _has_news(workflow) and workflow.now >= ours.quiet_until:
        _put(line, "fresh", _families(graph.redone))
        graph.redone, ours.quiet_until = [], workflow.now + _REPORT_SECONDS


def announce(workflow: Workflow) -> None:
    """Name a rerun's stale tasks when it joins, and those that planning finds later."""
    membership, rerun = workflow.membership, workflow.context.rerun
    ours, line = membership.reruns, membership.line
    if rerun is None or not membership.member or workflow.launch.format < 3:
        return
    if ours.asked:
        planned = (n for n in membership.to_announce if n.options.is_stale and n.state not in GOOD)
        stale = _families(node for node in planned if node.id not in rerun.families)
        if not stale:
            return
    else:
        line.put("rerun", rerun.what, [*map(family_key, rerun.wrappers)])
        stale = left_undone(workflow)
    _put(line, "stale", stale)
    ours.asked += 1
    line.put("accept", ours.asked)


def wake_at(workflow: Workflow) -> float:
    """The start of an activity wakes nobody."""
    ours = workflow.membership.reruns
    look_at = workflow.now + _LOOK_SECONDS if ours.to_heed else math.inf
    return min(look_at, ours.quiet_until if _has_news(workflow) else math.inf)


def stale_families(workflow: Workflow) -> list[str]:
    others = workflow.membership.reruns.others.values()
    keys = list(islice((key for each in others for key in each.families), _FAMILIES_TOLD + 1))
    return keys if len(keys) <= _FAMILIES_TOLD else [DOMAIN_KEY]


def hindrance(workflow: Workflow, node: Node) -> Hindrance | None:
    """Say why a ready task may neither start nor count as complete."""
    ours = workflow.membership.reruns
    if ours.asked > ours.accepted:
        return Hindrance("waits for the other open workflows' deciders to take note of this rerun")
    if not (ours.others or (node.bad_deps and workflow.context.rerun)):
        return None
    # One that is ours to redo waits only for its inputs, or two reruns would wait for each other.
    if (node.options.fixed_requires or not node.options.is_stale) and (
        found := _of_itself(workflow, node)
    ):
        return found
    for dep in node.deps:
        if dep.options.wrapper and dep.state in GOOD and dep not in ours.below:
            ours.below[dep] = _at_or_below(workflow, dep)
        if found := ours.below[dep] if dep in ours.below else _at_or_below(workflow, dep):
            return found
    return None


def _at_or_below(workflow: Workflow, top: Node) -> Hindrance | None:
    """Look through wrappers, and through tasks whose failure is tolerated."""
    stack, seen = [top], {top}
    while stack:
        if (node := stack.pop()).state is State.MARKED:
            continue
        if node.state is State.FAILED and node.options.has_old_output:
            return Hindrance(
                f"{node.id} has failed and is still stale, so that cannot be tolerated: retry it, "
                "mark it done, or remove its output",
                is_final=True,
            )
        if found := _of_itself(workflow, node):
            return found
        if node.options.wrapper or node.state in BAD:
            stack += (fresh := [dep for dep in node.deps if dep not in seen])
            seen.update(fresh)
    return None


def _of_itself(workflow: Workflow, node: Node) -> Hindrance | None:
    own, family = workflow.context.rerun, node.options.family
    # A Range task names only the tasks that look incomplete.
    if is_range := node.options.fixed_requires:
        family = node.params.get("of", "")
    for name, rerun in workflow.membership.reruns.others.items():
        if not (tasks := rerun.families.get(family_key(family))):
            continue
        if is_range and (rerun.is_abandoned or not (own and family in own.stale)):
            return _by(name, rerun, f"a task of the family {family}")
        if not node.options.wrapper and task_key(node.id) in tasks:
            return _by(name, rerun, node.id)
    return None


def _by(run_id: str, rerun: StaleTasks, task: str) -> Hindrance:
    if not rerun.is_abandoned:
        return Hindrance(f"waits for the rerun in {rerun.workflow_id} to redo {task}")
    return Hindrance(
        f"The rerun of {rerun.what} has left {task} stale: go on with `luigi-swf retry "
        f"{rerun.workflow_id} --run-id {run_id}`, rerun it anew, or accept it with `mark-done`",
        is_final=True,
    )


def _heed(workflow: Workflow, number: int) -> None:
    """Take back all that is queued, since even a task with no stale input may yield one."""
    ours = workflow.membership.reruns
    ours.to_heed, ours.starting = number, []
    for key, activity in workflow.activities.items():
        if activity.kind is JobKind.RUN and _may_start_a_task(workflow, activity.swf_id):
            ours.starting.append(activity.swf_id)
            workflow.to_withdraw[key] = None
    workflow.graph.to_gate |= dict.fromkeys(workflow.graph.in_state(State.READY))


def _may_start_a_task(workflow: Workflow, swf_id: str) -> bool:
    activity = workflow.activities.get(workflow.activity_keys.get(swf_id, 0))
    has_more = activity and activity.group and activity.group.waiting
    return bool(activity and (activity.started_at is None or has_more))


def _has_news(workflow: Workflow) -> bool:
    """If it is alone, the broker learns all from its history when it has closed."""
    membership = workflow.membership
    return bool(workflow.graph.redone and membership.reruns.asked and membership.has_company)


def _families(nodes: Iterable[Node]) -> dict[str, str]:
    return {node.id: node.options.family for node in nodes}


def _put(line: Line, operation: str, families: dict[str, str]) -> None:
    for family, tasks in keyed(families).items():
        line.put_keys(operation, tasks, family)


def _look_again(workflow: Workflow) -> None:
    ours, graph = workflow.membership.reruns, workflow.graph
    graph.has_stale_tasks = bool(ours.others)
    graph.to_gate |= dict.fromkeys(ours.waiting)
    ours.waiting, ours.below = {}, {}
