"""An execution's side of reruns: tell the broker what is stale, and start nothing on such an input.

`Fate` says what an execution does about the stale tasks of another.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import Evidence
from luigi_swf._protocol.rerun import by_family
from luigi_swf._protocol.sharing import (
    DOMAIN_KEY,
    Fate,
    Line,
    Operation,
    StaleTasks,
    family_key,
    keyed,
    task_key,
)
from luigi_swf._state.execution.graph.graph import reach
from luigi_swf._state.execution.graph.node import Gate, Node
from luigi_swf._state.execution.graph.task_states import BAD, GOOD, State
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._state.execution.tasks import evidence
from luigi_swf._state.execution.workflow import Workflow

# Each report wakes every open execution.
_REPORT_SECONDS = 5
_LOOK_SECONDS = 2
_FAMILIES_TOLD = 100
_LEFT_OVER = {Fate.DROPPED, Fate.HALF_CLEARED}


class Hindrance(NamedTuple):
    text: str
    is_final: bool = False  # no waiting will help
    to_plan_again: Node | None = None


def left_undone(workflow: Workflow) -> dict[str, str]:
    """Return the family of each task that is stale, by id, should the execution end here."""
    nodes = workflow.graph.by_id
    if (rerun := workflow.context.rerun) is None:
        return {}
    undone = [n for n in nodes.values() if n.state not in GOOD and not n.planning.is_left_behind]
    if workflow.course.verdict is Ending.COMPLETED:
        return _families(node for node in undone if node.options.has_old_output)
    listed = rerun.families.items()
    left = {n: family for n, family in listed if n not in nodes or nodes[n].state not in GOOD}
    return left | _families(node for node in undone if _is_ours(node))


def rest_of_rerun(workflow: Workflow, left: dict[str, str]) -> Json:
    """Return the Rerun that goes on with these stale tasks, for a plan that begins afresh."""
    if (rerun := workflow.context.rerun) is None:
        return {}
    above = reach((n for n in workflow.graph.nodes if n.id in left), lambda node: node.dependants)
    passed = {node.id for node in above if node.options.is_stale and node.id not in left}
    clean = set(rerun.clean)
    done = [n.id for n in workflow.graph.nodes if n.state in GOOD and n.id not in clean]
    rest = replace(
        rerun,
        stale=by_family(left),
        checked=[task_id for task_id in rerun.checked if task_id in left],
        passed=sorted(passed.union(rerun.passed)),
        sources=sorted({*rerun.sources, *rerun.families, *done} - left.keys()),
    )
    return to_json(rest)


def dropped(workflow: Workflow) -> dict[str, str]:
    """Return the tasks with an old output that a completed rerun has not come to."""
    if (rerun := workflow.context.rerun) is None or workflow.course.verdict is not Ending.COMPLETED:
        return {}
    nodes = workflow.graph.by_id
    unasked = (n for n in rerun.checked if n not in nodes or nodes[n].planning.is_left_behind)
    return {task_id: rerun.families[task_id] for task_id in unasked}


def leftovers(workflow: Workflow) -> Json:
    """Say what the broker is to keep of a closed execution."""
    left = left_undone(workflow)
    return {
        "fate": Fate.ABANDONED if left else Fate.DROPPED,
        "stale": keyed(left | dropped(workflow)),
        "half-cleared": keyed(_half_cleared(workflow.graph.nodes)),
    }


def obey(workflow: Workflow, operation: Operation) -> None:
    ours = workflow.membership.reruns
    match operation:
        case ["rerun", name, workflow_id, what, fate]:
            ours.others.setdefault(name, StaleTasks(workflow_id, what)).fate = Fate(fate)
        case ["stale", name, family, tasks]:
            ours.others[name].add(family, tasks)
        case ["fresh", name, family, tasks]:
            for key in ours.others[name].remove(family, tasks):
                if node := workflow.membership.tasks.get(key):
                    evidence.forget_setbacks(workflow, node)
        case ["ended", name]:
            del ours.others[name]
        case ["accepted", number]:
            ours.accepted, ours.was_accepted = int(number), True
        case ["heed", number]:
            _heed(workflow, int(number))
    _look_again(workflow)


def tell_broker(workflow: Workflow) -> None:
    line, ours, graph = workflow.membership.line, workflow.membership.reruns, workflow.graph
    announce(workflow)
    if ours.to_heed and not any(_may_start_a_task(workflow, each) for each in ours.starting):
        line.put("heeded", ours.to_heed)
        ours.to_heed, ours.starting = 0, []
    finished, graph.finished = graph.finished, []
    marked = [node for node in finished if node.state is State.MARKED]
    redone = (node for node in finished if node.state is not State.MARKED)
    if left_over := _families(n for n in redone if fates_of(workflow, n) & _LEFT_OVER):
        _put(line, "redone", left_over)
        # Its dependants need not wait for the broker to say so too.
        for rerun in (each for each in ours.others.values() if each.fate in _LEFT_OVER):
            for family, tasks in keyed(left_over).items():
                rerun.remove(family, tasks)
    if marked and ours.others:
        _put(line, "marked", _families(marked))
        _look_again(workflow)
    if ours.asked:
        _put(line, "half-cleared", _half_cleared(marked))
        ours.redone += (node for node in finished if node.options.is_stale)
    if _has_news(workflow) and workflow.now >= ours.quiet_until:
        _put(line, "fresh", _families(ours.redone))
        ours.redone, ours.quiet_until = [], workflow.now + _REPORT_SECONDS


def announce(workflow: Workflow) -> None:
    """Name a rerun's stale tasks when it joins, and those that planning finds later."""
    membership, rerun = workflow.membership, workflow.context.rerun
    ours, line = membership.reruns, membership.line
    if rerun is None or not membership.member or workflow.launch.format < 3:
        return
    if ours.asked:
        planned = (n for n in membership.to_announce if _is_ours(n) and n.state not in GOOD)
        stale = _families(node for node in planned if node.id not in rerun.families)
        if not stale:
            return
    else:
        line.put("rerun", rerun.what, [*map(family_key, rerun.wrappers)])
        stale = left_undone(workflow)
        # If it joins again, the broker may not have heard of these.
        ours.redone += (n for n in workflow.graph.nodes if n.options.is_stale and n.state in GOOD)
    _put(line, "stale", stale)
    ours.asked += 1
    line.put("accept", ours.asked)


def is_stuck(workflow: Workflow) -> bool:
    """Tell whether a task waits for another execution's rerun, and nothing else can run."""
    ours, graph, activities = workflow.membership.reruns, workflow.graph, workflow.activities
    has_work = activities.jobs or activities.outside_jobs or graph.unplanned or graph.ready.lanes
    return bool(ours.waiting) and not has_work and ours.asked == ours.accepted


def let_go_if_stuck(workflow: Workflow) -> None:
    """Leave to others the tasks that we cannot get to: the rerun that we wait for may need them.

    They are behind our yields, or have failed here.
    """
    ours, graph, rerun = workflow.membership.reruns, workflow.graph, workflow.context.rerun
    if rerun and is_stuck(workflow) and ours.asked:
        fresh = rerun.families.keys() - ours.let_go
        beyond = sorted(n for n in fresh if n not in graph.by_id or graph.by_id[n].state in BAD)
        families = rerun.families
        _put(workflow.membership.line, "dropped", {n: families[n] for n in beyond})
        ours.let_go += beyond


def wake_at(workflow: Workflow) -> float:
    """The start of an activity wakes nobody."""
    ours = workflow.membership.reruns
    look_at = workflow.now + _LOOK_SECONDS if ours.to_heed else math.inf
    return min(look_at, ours.quiet_until if _has_news(workflow) else math.inf)


def stale_families(workflow: Workflow) -> list[str]:
    others = workflow.membership.reruns.others.values()
    keys = list(islice((key for each in others for key in each.families), _FAMILIES_TOLD + 1))
    return keys if len(keys) <= _FAMILIES_TOLD else [DOMAIN_KEY]


def fates_of(workflow: Workflow, node: Node) -> set[Fate]:
    others, family = workflow.membership.reruns.others.values(), family_key(node.options.family)
    alike = (each for each in others if family in each.families)
    return {Fate(each.fate) for each in alike if each.has(family, task_key(node.id))}


def take_up_if_left_over(workflow: Workflow, node: Node) -> None:
    """Make a ready task stale here if no rerun is to redo it, until another execution has."""
    fates, options = fates_of(workflow, node), node.options
    is_left_over = fates and fates <= _LEFT_OVER and not (options.wrapper or options.is_external)
    must_run = Fate.DROPPED in fates or not node.output.found_complete
    if is_left_over and must_run and not options.is_stale:
        workflow.graph.set_gate(node, Gate.CLOSED)  # Its lane changes.
        node.options = replace(
            options.as_stale(), is_left_over=True, has_old_output=node.output.found_complete
        )
        node.output.found_complete = False
    elif options.is_left_over and not fates and (node.only_asks or not node.tries.attempts):
        workflow.graph.set_gate(node, Gate.CLOSED)
        node.options = replace(options, is_stale=False, is_left_over=False, has_old_output=False)
        node.output.evidence = Evidence.ELSEWHERE
    if node.options.is_left_over:
        workflow.membership.reruns.taken_up[node] = None


def hindrance(workflow: Workflow, node: Node) -> Hindrance | None:
    """Say why a ready task may neither start nor count as complete."""
    ours = workflow.membership.reruns
    if ours.asked > ours.accepted:
        return Hindrance("waits for the other open workflows' deciders to take note of this rerun")
    if not (ours.others or (node.bad_deps and workflow.context.rerun)):
        return None
    # One that is ours to redo waits only for its inputs, or two reruns would wait for each other.
    is_ours = _is_ours(node) and not node.options.fixed_requires
    if not is_ours and (found := _of_itself(workflow, node)):
        return found
    for dep in node.deps:
        found = ours.below[dep] if dep in ours.below else _at_or_below(workflow, dep)
        if dep.options.wrapper and dep.state in GOOD and not (found and found.to_plan_again):
            ours.below[dep] = found
        if found:
            return found
    return None


def _at_or_below(workflow: Workflow, top: Node) -> Hindrance | None:
    """Look through wrappers, and through tasks whose failure is tolerated."""
    stack, seen = [top], {top}
    while stack:
        if (node := stack.pop()).state is State.MARKED:
            continue
        if node.state in BAD and node.options.has_old_output:
            return Hindrance(
                f"{node.id} was not redone and is still stale, which cannot be tolerated: "
                "retry it, mark it done, or remove its output",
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
        if rerun.fate == Fate.HALF_CLEARED or not (tasks := rerun.families.get(family_key(family))):
            continue
        if is_range:
            is_ours_too = rerun.fate == Fate.OPEN and own and family in own.stale
            if rerun.fate != Fate.DROPPED and not is_ours_too:
                return _by(workflow, name, rerun, f"a task of the family {family}")
        elif not node.options.wrapper and task_key(node.id) in tasks:
            if rerun.fate != Fate.DROPPED:
                return _by(workflow, name, rerun, node.id)
            if node.state is State.COMPLETE and not (
                node.options.is_passed or node.planning.reopened_at
            ):
                return Hindrance("", to_plan_again=node)
            if node.state is not State.READY or node.options.is_external:
                return _by(workflow, name, rerun, node.id)
    return None


def _by(workflow: Workflow, run_id: str, rerun: StaleTasks, task: str) -> Hindrance:
    if rerun.fate == Fate.OPEN:
        return Hindrance(f"waits for the rerun in {rerun.workflow_id} to redo {task}")
    retry = f"luigi-swf retry {'--local ' * bool(workflow.launch.only_list)}{rerun.workflow_id}"
    way_on = (
        "a workflow that has it as a real task redoes it when started again"
        if rerun.fate == Fate.DROPPED
        else f"go on with `{retry} --run-id {run_id}`, rerun it anew"
    )
    text = (
        f"The rerun of {rerun.what} has left {task} stale: {way_on}, or accept it with `mark-done`"
    )
    return Hindrance(text, is_final=True)


def _heed(workflow: Workflow, number: int) -> None:
    """Take back all that is queued, since even a task with no stale input may yield one."""
    ours = workflow.membership.reruns
    ours.to_heed, ours.starting = number, []
    for activity in workflow.activities.open.values():
        if activity.kind is JobKind.RUN and _may_start_a_task(workflow, activity.swf_id):
            ours.starting.append(activity.swf_id)
            workflow.activities.withdraw(activity)
    workflow.graph.to_gate |= dict.fromkeys(workflow.graph.in_state(State.READY))


def _may_start_a_task(workflow: Workflow, swf_id: str) -> bool:
    activity = workflow.activities.named(swf_id)
    return bool(activity and activity.has_yet_to_start_a_task)


def _has_news(workflow: Workflow) -> bool:
    """If it is alone, the broker learns all from its history when it has closed."""
    membership = workflow.membership
    return bool(membership.reruns.redone and membership.has_company)


def _is_ours(node: Node) -> bool:
    """Tell whether this execution's own rerun is to redo it."""
    return node.options.is_stale and not node.options.is_left_over


def _half_cleared(nodes: Iterable[Node]) -> dict[str, str]:
    begun = (n for n in nodes if n.options.is_stale and n.options.can_clear and n.tries.attempts)
    return _families(node for node in begun if node.state is not State.DONE)


def _families(nodes: Iterable[Node]) -> dict[str, str]:
    return {node.id: node.options.family for node in nodes}


def _put(line: Line, operation: str, families: dict[str, str]) -> None:
    for family, tasks in keyed(families).items():
        line.put_keys(operation, tasks, family)


def _look_again(workflow: Workflow) -> None:
    ours, graph = workflow.membership.reruns, workflow.graph
    graph.has_stale_tasks = ours.holds_back
    workflow.open_days.try_again()
    graph.to_gate |= dict.fromkeys(ours.waiting) | ours.taken_up
    ours.waiting, ours.taken_up, ours.below = {}, {}, {}
