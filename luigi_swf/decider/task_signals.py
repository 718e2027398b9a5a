"""The signals with which people steer single tasks: `retry` and `mark-done`."""

import re
from collections.abc import Callable

from luigi_swf._protocol import names
from luigi_swf._protocol.plan import LOST, Evidence
from luigi_swf.decider import attempts, releases
from luigi_swf.decider.lookup import Lookup
from luigi_swf.decider.node import Node
from luigi_swf.decider.state import Ending, Workflow
from luigi_swf.decider.task_states import GOOD, State

_WITH_TURN = re.compile(r"(.+) @([0-9]{1,9})")


def objection(signal: str, node: Node) -> str | None:
    """Say why a signal does not apply to a task, if it does not."""
    if node.state in GOOD:
        return f"{node.id} is already {node.state.value}"
    if node.is_left_behind:
        return f"{node.id} is from the plan of an earlier release"
    if signal == names.MARK_DONE_SIGNAL and node.state is State.RUNNING:
        return f"{node.id} is running"
    return None


def turn(node: Node) -> int:
    """A number that grows with each failure and each retry, so a retry can name what it answers."""
    return node.failures + node.extra_attempts


def line_for(signal: str, node: Node) -> str:
    """Name a task in a signal's input."""
    # An activity id names its task too, and it is short and has no line break.
    name = names.activity_id(node.id, 1)
    return f"{name} @{turn(node)}" if signal == names.RETRY_SIGNAL else name


def named_in(text: str) -> list[str]:
    return [match[1] if (match := _WITH_TURN.fullmatch(line)) else line for line in _lines(text)]


def _lines(text: str) -> list[str]:
    return [line for raw in text.lstrip("\ufeff").splitlines() if (line := raw.strip())]


def apply(workflow: Workflow, signal: str, text: str) -> None:
    lines = _lines(text)
    if not lines:
        ignore(workflow, signal, "it names no task")
    lookup, answered = Lookup(workflow.graph), []
    for line in lines:
        found, named_turn = lookup.find(line), None
        if not found and (match := _WITH_TURN.fullmatch(line)):
            found, named_turn = lookup.find(match[1]), int(match[2])
        if len(found) != 1:
            ignore(workflow, signal, f"{line!r} matches {len(found) or 'no'} tasks")
        elif named_turn not in (None, turn(found[0])):
            answered.append(found[0].id)
        elif workflow.stopping or workflow.verdict is Ending.COMPLETED:
            ignore(workflow, signal, "the workflow is closing")
        elif reason := objection(signal, found[0]):
            ignore(workflow, signal, reason)
        else:
            ACTIONS[signal](workflow, found[0])
    if answered:
        more = f" and {len(answered) - 1:,} more" if answered[1:] else ""
        ignore(workflow, signal, f"{answered[0]}{more} had been retried or had run meanwhile")


def _retry(workflow: Workflow, node: Node) -> None:
    node.extra_attempts += 1
    if workflow.releases.lacking:
        releases.retried(workflow)
    if node.state in (State.FAILED, State.BACKOFF):
        node.due = None
        if node.failure and node.failure.asks_a_person and node.evidence in LOST:
            node.evidence = Evidence.SPOILED
        workflow.generation += 1
        releases.retried(workflow)
        workflow.context.release_defaults()
        workflow.graph.review(node)


def mark_done(workflow: Workflow, node: Node) -> None:
    if node.state is not State.QUEUED:
        attempts.mark(workflow, node)
        return
    # A worker may take it at any moment, so its dependants wait until it is withdrawn.
    node.mark_pending = True
    for key, activity in workflow.activities.items():
        if node in activity.members and not activity.cancel_requested:
            workflow.to_withdraw[key] = None


def ignore(workflow: Workflow, signal: str, reason: str) -> None:
    workflow.note(f"Ignored the signal {signal!r}: {reason}")
    workflow.ignored.append(workflow.notes[-1])


ACTIONS: dict[str, Callable[[Workflow, Node], None]] = {
    names.RETRY_SIGNAL: _retry,
    names.MARK_DONE_SIGNAL: mark_done,
}
