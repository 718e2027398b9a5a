"""An execution's side of sharing tasks and resources. `_protocol/sharing.py` has the terms.

All of it happens in the fold, just before each decision. So whatever a decider tells the broker
stays true even if that decider then dies.
"""

import math
from collections.abc import Callable, Iterable
from contextlib import suppress

from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.names import digest
from luigi_swf._protocol.payload import MALFORMED, Json
from luigi_swf._protocol.plan import RESOURCE
from luigi_swf._protocol.results import Failure
from luigi_swf._protocol.sharing import (
    DOMAIN_KEY,
    OWN,
    SHARED,
    Operation,
    is_family_key,
    is_task_key,
    task_key,
)
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import GOOD, NOT_PLANNED, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.parts.membership import FIRST_PING_SECONDS, Membership, OwnClaim
from luigi_swf._state.execution.sharing import gates, staleness
from luigi_swf._state.execution.tasks import attempts, evidence, rebuilding
from luigi_swf._state.execution.workflow import Workflow

_LONGEST_PING_SECONDS = 300
_UNDER_WAY = (State.QUEUED, State.RUNNING, State.AWAITING_JOB)


def before_verdict(workflow: Workflow) -> None:
    """Take the broker's messages, tell it what has changed, and set the gates of ready tasks."""
    ours, graph = workflow.membership, workflow.graph
    if workflow.now < ours.frozen_until:
        return
    if workflow.launch.is_solitary:
        ours.is_answered, ours.modes[DOMAIN_KEY] = True, OWN
    elif not ours.member and not workflow.stopping and (graph.unplanned or graph.to_gate):
        _join(workflow)
    changed: dict[str, bool] = {}  # topics that have become shared, and whether by a recall
    inbox, ours.inbox = ours.inbox, []
    for message in inbox:
        # Anyone may send a signal, so nothing in one may stop the fold.
        with suppress(*MALFORMED):
            _take(workflow, message, changed)
    ours = workflow.membership
    is_full = not workflow.has_room_beside(len(workflow.activities.open))
    if ours.has_company and is_full and not ours.is_quiet:
        ours.is_quiet = True
        ours.line.put("quiet", True)
    staleness.tell_broker(workflow)
    _tell_changes(workflow, changed)
    while (hopeless := gates.set_gates(workflow)) or _passes_days_over(workflow):
        for node, hindrance in hopeless.items():
            if (gone := hindrance.to_plan_again) and gone.state is State.COMPLETE:
                rebuilding.reopen(workflow, [gone])
            elif not gone and node.state is State.READY:
                attempts.fail(workflow, node, Failure(hindrance.text, final=True), None)
    staleness.let_go_if_stuck(workflow)
    if not (workflow.starts_nothing or ours.is_quiet):
        gates.make_claims(workflow)


def _passes_days_over(workflow: Workflow) -> bool:
    ours, graph = workflow.membership, workflow.graph
    is_idle = staleness.is_stuck(workflow) and not (ours.claims or graph.claimable.lanes)
    return is_idle and workflow.open_days.pass_over(graph, ours.reruns.waiting)


def after_verdict(workflow: Workflow) -> None:
    ours = workflow.membership
    if ours.member and workflow.course.verdict:
        leave(workflow)
    elif ours.member:
        ours.line.tick(workflow.now)
        _ping_if_waiting(workflow)


def messages(workflow: Workflow) -> list[Json]:
    """Return what the decider is to send to the broker before it answers."""
    ours = workflow.membership
    if workflow.chain.restoring:
        return []
    return [*ours.farewells, *({**_sender(workflow), **each} for each in ours.line.messages())]


def mark_sent(workflow: Workflow) -> None:
    workflow.membership.farewells, workflow.membership.is_left_alone = [], False
    workflow.membership.line.mark_sent()


def wake_at(workflow: Workflow) -> float:
    ours = workflow.membership
    if workflow.now < ours.frozen_until:
        return ours.frozen_until
    ping_at = math.inf if ours.ping_at is None else ours.ping_at
    return min(ours.line.wake_at, ping_at, staleness.wake_at(workflow))


def needs_of(activity: Activity, node: Node) -> dict[str, float]:
    """Return the resources that an attempt holds now. A batch's are counted for its first task."""
    held = activity.holds.items() if node is activity.nodes[0] else ()
    return {name: amount for name, amount in held if name.startswith(RESOURCE)}


def holds_lowered(workflow: Workflow, activity: Activity) -> None:
    if (leader := activity.nodes[0]) in workflow.membership.claims and activity.holds:
        workflow.membership.line.put("keep", task_key(leader.id), needs_of(activity, leader))


def attempts_under_way(workflow: Workflow) -> Iterable[Activity]:
    activities = workflow.activities.open.values()
    return (each for each in activities if each.kind is JobKind.RUN and not each.only_asks)


def _sender(workflow: Workflow) -> Json:
    return {
        "member": workflow.membership.member,
        "run": workflow.run.id,
        "first_run": workflow.chain.first_run_id,
        "started": workflow.chain.started_at,
        "grace": workflow.settings.lost_timeout,
    }


def _join(workflow: Workflow) -> None:
    """Start from nothing. Attempts are under way only if the broker has lost its state."""
    before, graph = workflow.membership, workflow.graph
    member = digest([f"{workflow.run.id} {workflow.run.last_event_id} {before.member}"], 12)
    workflow.membership = ours = Membership(member, farewells=before.farewells, inbox=before.inbox)
    ours.overrides, ours.is_domain_paused = before.overrides, before.is_domain_paused
    ours.reruns.was_accepted = before.reruns.was_accepted
    for node in graph.nodes:
        node.output.running_in = ""
        graph.to_gate[node] = None
    for node, needs in needs_under_way(workflow).items():
        _hold(workflow, node, needs)
        ours.tasks[task_key(node.id)] = node
        _use(workflow, [*gates.topics_of(node), task_key(node.id)])
    staleness.announce(workflow)
    _use(workflow, [DOMAIN_KEY])


def leave(workflow: Workflow) -> None:
    ours = workflow.membership
    ours.line.must_speak = True
    *earlier, last = messages(workflow)
    farewells = [*earlier, {**last, "left": workflow.run.last_event_id}]
    workflow.membership = Membership(farewells=farewells, overrides=ours.overrides)
    workflow.membership.reruns.was_accepted = ours.reruns.was_accepted


def _take(workflow: Workflow, message: Json, changed: dict[str, bool]) -> None:
    ours = workflow.membership
    if "problem" in message:
        workflow.course.fail(str(message["problem"]))
    elif "roll_call" in message:
        ours.line.must_speak |= bool(ours.member)
    elif message["member"] != ours.member:
        if "unknown" not in message:
            ours.farewells.append({"member": message["member"], "left": workflow.run.last_event_id})
    elif "unknown" in message:
        changed.clear()
        _join(workflow)
    else:
        for operation in ours.line.take(message):
            _obey(workflow, operation, changed)
            # Alone, we will have nothing to say that could carry the acknowledgement.
            ours.line.must_speak |= not ours.has_company
            ours.is_left_alone = ours.modes.get(DOMAIN_KEY) == OWN


def _obey(workflow: Workflow, operation: Operation, changed: dict[str, bool]) -> None:
    ours, graph = workflow.membership, workflow.graph
    match operation:
        case ["own" | "shared" | "recall" as name, keys]:
            for key in keys:
                ours.modes[key] = OWN if name == "own" else SHARED
                if name != "own":
                    changed[key] = changed.get(key) or name == "recall"
            graph.to_gate |= ours.unanswered
            ours.unanswered = {}
        case ["news", key, *news] if key in ours.tasks:
            evidence.hear(workflow, ours.tasks[key], *news)
        case ["grant", key, number] if key in ours.tasks:
            node = ours.tasks[key]
            if node in ours.claims and ours.claims[node].number == number:
                ours.claims[node].is_granted, node.output.running_in = True, ""
                graph.to_gate[node] = None
        case ["give-way", key] if key in ours.tasks:
            _start_over(workflow, {ours.tasks[key]}.__contains__)
        case ["paused", is_paused, *by]:
            # This ends the broker's welcome, so all stale tasks are known by now.
            ours.is_domain_paused, ours.is_answered = bool(is_paused), True
            ours.pause_by = by[0] if by else None
        case ["overrides", limits]:
            overrides = {str(name): float(limit) for name, limit in limits.items()}
            changes = {name for name, _ in overrides.items() ^ ours.overrides.items()}
            ours.overrides = overrides
            _start_over(workflow, lambda node: not changes.isdisjoint(dict(node.holds)))
            graph.to_gate |= dict.fromkeys(graph.in_state(State.READY))
        case ["rerun" | "stale" | "fresh" | "ended" | "heed" | "accepted", *_]:
            staleness.obey(workflow, operation)


def _tell_changes(workflow: Workflow, changed: dict[str, bool]) -> None:
    """The order matters: the broker must know all that we did as owner before it hands out more."""
    ours, graph = workflow.membership, workflow.graph
    nodes, ours.to_announce = ours.to_announce, []
    named = [ours.tasks[key] for key in changed if key in ours.tasks]
    if not all(map(is_task_key, changed)):
        nodes = graph.nodes
        graph.to_gate |= dict.fromkeys(graph.in_state(State.READY))
    graph.to_gate |= dict.fromkeys(named)
    reports, ours.to_report = ours.to_report | dict.fromkeys(named), {}
    if ours.has_company:
        _announce(workflow, nodes)
    for node in reports if ours.tasks else ():
        if node.output.outcome and ours.modes.get(key := task_key(node.id)) == SHARED:
            ours.line.put("result", key, node.output.outcome, node.output.outcome_at)
    for node, claim in list(ours.claims.items()):
        if node.state not in _UNDER_WAY and not gates.is_still_wanted(workflow, node, claim):
            gates.release(ours, node)
            graph.to_gate[node] = None
    has_taken_up_a_job = any(node.state is State.AWAITING_JOB for node in nodes)
    for node, needs in needs_under_way(workflow).items() if changed or has_taken_up_a_job else ():
        if node not in ours.claims and SHARED in gates.modes_of(ours, node):
            _hold(workflow, node, needs)
    if wanted := {node for node in named if node.state is State.QUEUED and not node.only_asks}:
        _start_over(workflow, wanted.__contains__)  # It may be far back in our queue.
    ours.line.put_keys("returned", (key for key, is_recall in changed.items() if is_recall))


def _start_over(workflow: Workflow, concerns: Callable[[Node], bool]) -> None:
    """Have tasks that have not started yet ask for their turn again."""
    workflow.activities.withdraw_queued(
        lambda each: each.kind is JobKind.RUN and any(map(concerns, each.members))
    )
    for node, claim in workflow.membership.claims.items():
        if claim.is_granted and node.state is State.READY and concerns(node):
            claim.activities = -1  # So it counts as used, and is released.


def _announce(workflow: Workflow, nodes: list[Node]) -> None:
    ours, keys = workflow.membership, dict[str, None]()
    for node in nodes:
        if (node.state in NOT_PLANNED or node.state in GOOD) and not node.output.outcome:
            continue
        keys.update(dict.fromkeys(gates.topics_of(node)))
        if node.options.is_shared and ours.modes.get(gates.topics_of(node)[0]) == SHARED:
            ours.tasks[key := task_key(node.id)] = node
            keys[key] = None
    _use(workflow, keys)


def _use(workflow: Workflow, keys: Iterable[str]) -> None:
    ours = workflow.membership
    fresh = [key for key in keys if key not in ours.modes]
    ours.modes.update(dict.fromkeys(fresh, ""))
    ours.families.update(dict.fromkeys(filter(is_family_key, fresh)))
    configured = ((RESOURCE + key, limit) for key, limit in workflow.settings.resources.items())
    limits = {k: n for k, n in configured if k in ours.modes and ours.told_limits.get(k) != n}
    for key, limit in limits.items():
        ours.told_limits[key] = limit
        ours.line.put("limits", {key: limit})
    ours.line.put_keys("use", fresh)


def needs_under_way(workflow: Workflow) -> dict[Node, dict[str, float]]:
    """Return the resources that each task holds whose attempt or outside job is under way."""
    attempting = {
        n: needs_of(each, n) for each in attempts_under_way(workflow) for n in each.members
    }
    return attempting | {node: gates.needs(node) for node in workflow.activities.outside_jobs}


def _hold(workflow: Workflow, node: Node, needs: dict[str, float]) -> None:
    ours = workflow.membership
    ours.claims[node] = OwnClaim(0, node.tries.activities - 1, is_granted=True)
    ours.line.put("hold", task_key(node.id), needs)


def _ping_if_waiting(workflow: Workflow) -> None:
    """If someone has terminated the broker, only a message starts the next one."""
    ours, now = workflow.membership, workflow.now
    is_waiting = (
        ours.unanswered
        or not ours.is_answered
        or ours.reruns.waiting
        or any(not claim.is_granted for claim in ours.claims.values())
        or any(node.output.running_in and node.state is State.READY for node in ours.watched)
    )
    if not is_waiting or ours.line.outgoing:
        ours.ping_at, ours.ping_seconds = None, FIRST_PING_SECONDS
    elif ours.ping_at is None or now >= ours.ping_at:
        ours.line.must_speak |= ours.ping_at is not None
        ours.ping_at = now + ours.ping_seconds
        ours.ping_seconds = min(2 * ours.ping_seconds, _LONGEST_PING_SECONDS)
