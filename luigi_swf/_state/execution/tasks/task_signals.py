"""The signals with which people steer single tasks: `retry` and `mark-done`."""

import re
from collections.abc import Callable

from luigi_swf._protocol import names
from luigi_swf._protocol.plan import LOST, Evidence
from luigi_swf._state.execution.graph.lookup import Lookup
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import AWAITING, GOOD, State
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._state.execution.tasks import attempts
from luigi_swf._state.execution.workflow import Workflow

_WITH_TURN = re.compile(r"(.+) @([0-9]{1,9})")


def objection(signal: str, node: Node) -> str | None:
    """Say why a signal does not apply to a task, if it does not."""
    if node.state in GOOD:
        return f"{node.id} is already {node.state.value}"
    if node.planning.is_left_behind:
        return f"{node.id} is from the plan of an earlier release"
    if signal == names.MARK_DONE_SIGNAL and node.state is State.RUNNING:
        return f"{node.id} is running"
    return None


def turn(node: Node) -> int:
    """A number that grows with each failure and each retry, so a retry can name what it answers."""
    return node.tries.failures + node.tries.extra_attempts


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
        workflow.notes.ignore(signal, "it names no task")
    lookup, answered = Lookup(workflow.graph), []
    for line in lines:
        found, named_turn = lookup.find(line), None
        if not found and (match := _WITH_TURN.fullmatch(line)):
            found, named_turn = lookup.find(match[1]), int(match[2])
        if len(found) != 1:
            workflow.notes.ignore(signal, f"{line!r} matches {len(found) or 'no'} tasks")
        elif named_turn not in (None, turn(found[0])):
            answered.append(found[0].id)
        elif workflow.stopping or workflow.course.verdict is Ending.COMPLETED:
            workflow.notes.ignore(signal, "the workflow is closing")
        elif reason := objection(signal, found[0]):
            workflow.notes.ignore(signal, reason)
        else:
            ACTIONS[signal](workflow, found[0])
    if answered:
        more = f" and {len(answered) - 1:,} more" if answered[1:] else ""
        workflow.notes.ignore(signal, f"{answered[0]}{more} had been retried or had run meanwhile")


def _retry(workflow: Workflow, node: Node) -> None:
    if node.state in AWAITING and not workflow.release.lacking:
        if node.tries.due is not None:  # Its next look comes now.
            workflow.graph.wake(node)
        return
    node.tries.extra_attempts += 1
    has_failed = node.state in (State.FAILED, State.BACKOFF)
    workflow.release.note_retry(loads_afresh=has_failed)
    if has_failed:
        if node.tries.failure and node.tries.failure.asks_a_person and node.output.evidence in LOST:
            node.output.evidence = Evidence.LEFT_OVER
        workflow.context.release_defaults()
        workflow.graph.review(node)


def mark_done(workflow: Workflow, node: Node) -> None:
    if node.state is State.AWAITING_DATA:  # On a dead list, its look would keep the workflow open.
        workflow.activities.withdraw_queued(lambda each: node in each.awaited)
    if node.state is State.AWAITING_JOB:  # Its job is cancelled first.
        node.tries.mark_pending = True
        return
    if node.state is not State.QUEUED:
        attempts.mark(workflow, node)
        return
    # A worker may take it at any moment, so its dependants wait until it is withdrawn.
    node.tries.mark_pending = True
    for activity in workflow.activities.open.values():
        if node in activity.members and not activity.cancel_requested:
            workflow.activities.withdraw(activity)


def mark_earlier(workflow: Workflow) -> None:
    """Mark the tasks that a workflow was started again without, as planning finds them."""
    for task_id in workflow.context.whole.get("marked", ()):
        node = workflow.graph.by_id.get(task_id)
        if node and not (node.output.found_complete or objection(names.MARK_DONE_SIGNAL, node)):
            mark_done(workflow, node)


ACTIONS: dict[str, Callable[[Workflow, Node], None]] = {
    names.RETRY_SIGNAL: _retry,
    names.MARK_DONE_SIGNAL: mark_done,
}
