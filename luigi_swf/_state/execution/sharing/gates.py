"""Work out which ready tasks the broker lets start, and claim those that need it."""

import math
from collections import Counter
from itertools import islice

from luigi_swf._protocol.plan import MUTEX, RESOURCE
from luigi_swf._protocol.sharing import (
    DOMAIN_KEY,
    OWN,
    SHARED,
    AttemptEnd,
    family_key,
    task_key,
)
from luigi_swf._state.execution.graph.node import Gate, Node
from luigi_swf._state.execution.graph.ready import Lane
from luigi_swf._state.execution.graph.task_states import Move, State
from luigi_swf._state.execution.parts.membership import Membership, OwnClaim
from luigi_swf._state.execution.sharing import staleness
from luigi_swf._state.execution.tasks import late_data
from luigi_swf._state.execution.workflow import Workflow

_CLAIMS_PER_LANE = 100
_BEGUN = (State.RUNNING, State.AWAITING_JOB)


def topics_of(node: Node) -> list[str]:
    """Return a task's family, unless it is a bare wrapper, and then its resources."""
    family = [family_key(node.options.family)] if node.options.is_shared else []
    return family + [name for name, _ in node.options.holds if name.startswith(RESOURCE)]


def needs(node: Node) -> dict[str, float]:
    return {name: amount for name, amount in node.holds if name.startswith(RESOURCE)}


def modes_of(ours: Membership, node: Node) -> list[str]:
    """Return the mode of the task itself and of each of its resources."""
    if not ours.has_company:
        return [ours.modes.get(DOMAIN_KEY, "")]
    modes = [ours.modes.get(key, "") for key in topics_of(node)]
    if node.options.is_shared and modes[0] == SHARED:
        modes[0] = ours.modes.get(task_key(node.id), "")
        if node.options.is_external and modes[0] and not node.output.found_complete:
            modes[0] = OWN  # A look for its data must not hold up the execution that makes it.
    return modes


def set_gates(workflow: Workflow) -> dict[Node, staleness.Hindrance]:
    """Return the tasks for which waiting is no use."""
    ours, graph, hopeless = workflow.membership, workflow.graph, {}
    workflow.open_days.advance(graph)
    # A task that turns out complete may make others ready.
    while graph.to_gate:
        nodes, graph.to_gate = graph.to_gate, {}
        for node in nodes:
            if node.state is not State.READY:
                continue
            staleness.take_up_if_left_over(workflow, node)
            if workflow.open_days.holds_back(node) and not node.output.found_complete:
                graph.set_gate(node, Gate.CLOSED)
                release(ours, node)
                continue
            modes = modes_of(ours, node)
            if "" in modes:
                ours.unanswered[node] = None
            if hindrance := staleness.hindrance(workflow, node):
                graph.set_gate(node, Gate.CLOSED)
                release(ours, node)
                if hindrance.is_final or hindrance.to_plan_again:
                    hopeless[node] = hindrance
                else:
                    ours.reruns.waiting[node] = hindrance.text
            elif not node.output.found_complete:
                if not late_data.waits_first(workflow, node):
                    graph.set_gate(node, _gate(workflow, node, modes))
            elif node.output.running_in:
                ours.watched[node] = None
            elif "" not in modes:
                _accept(workflow, node, modes)
        workflow.open_days.advance(graph)
    return hopeless


def _accept(workflow: Workflow, node: Node, modes: list[str]) -> None:
    """Its output is there, and nobody is known to be writing it."""
    ours, has_looked = workflow.membership, node.options.is_external and node.tries.attempts
    # Only a grant shows that nobody has begun since the broker last spoke of the task.
    if has_looked and (gate := _gate(workflow, node, modes)) in (Gate.CLAIMABLE, Gate.CLOSED):
        workflow.graph.set_gate(node, gate)
        return
    has_run = node.output.outcome == AttemptEnd.SUCCEEDED  # on an earlier release
    release(ours, node)
    ours.watched.pop(node, None)
    node.output.found_complete, node.output.planned_at = False, 0
    workflow.graph.move(node, Move.MADE_ELSEWHERE if has_looked or has_run else Move.NOTHING_TO_DO)


def release(ours: Membership, node: Node) -> None:
    if ours.claims.pop(node, None):
        ours.line.put("release", task_key(node.id))


def _gate(workflow: Workflow, node: Node, modes: list[str]) -> Gate:
    ours = workflow.membership
    if node in ours.claims:
        return Gate.GRANTED if ours.claims[node].is_granted else Gate.CLOSED
    if node.only_asks:
        return Gate.OPEN
    if "" in modes:
        return Gate.CLOSED
    # One that needs more than there is goes on, to be failed.
    wanted = needs(node).items()
    is_hopeless = any(n not in ours.overrides and a > workflow.capacity(n) for n, a in wanted)
    return Gate.CLAIMABLE if SHARED in modes and not is_hopeless else Gate.OPEN


def make_claims(workflow: Workflow) -> None:
    """Claim little more than can start, or we would sit on what others could use."""
    ours, graph = workflow.membership, workflow.graph
    if not graph.claimable.lanes:
        return
    unstarted = [n for n in ours.claims if n.state not in _BEGUN and not n.output.running_in]
    in_lane = Counter(graph.lane(node)._replace(is_granted=False) for node in unstarted)
    begun = sum(graph.counts[state] for state in _BEGUN)
    room = (workflow.launch.max_running or math.inf) - len(unstarted) - begun
    for lane, heap in sorted(graph.claimable.lanes.items(), key=lambda item: item[1][0][:2]):
        if _is_stalled(workflow, heap[0][3]):
            continue
        count = int(max(0, min(room, _most_claims(workflow, lane) - in_lane[lane])))
        room -= count and min(count, len(heap))
        for node in list(islice(graph.claimable.in_order(lane), count)):
            ours.claims_made += 1
            ours.claims[node] = OwnClaim(ours.claims_made, node.tries.activities)
            ours.tasks[key := task_key(node.id)] = node
            priority = node.priority + workflow.launch.priority
            ours.line.put("claim", key, needs(node), priority, ours.claims_made, True)
            graph.set_gate(node, Gate.CLOSED)


def _most_claims(workflow: Workflow, lane: Lane) -> int:
    most = min(_CLAIMS_PER_LANE, workflow.launch.slots or _CLAIMS_PER_LANE)
    for name, amount in lane.holds:
        if name.startswith(MUTEX):
            most = min(most, 0 if name in workflow.activities.held else 1)
        elif amount:
            most = min(most, max(1, int(workflow.capacity(name) / amount)))
    return most


def is_still_wanted(workflow: Workflow, node: Node, claim: OwnClaim) -> bool:
    is_unused = node.state is State.READY and node.tries.activities == claim.activities
    is_halted = workflow.starts_nothing or workflow.membership.is_quiet
    is_barred = is_halted or _is_stalled(workflow, node)
    return is_unused and not node.only_asks and not is_barred


def _is_stalled(workflow: Workflow, node: Node) -> bool:
    return bool(node.holds) and workflow.graph.list_of(node) in workflow.task_lists.stalled
