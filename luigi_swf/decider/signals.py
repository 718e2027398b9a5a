"""Apply a signal. Anyone may send one, so nothing in it may stop the fold."""

from collections.abc import Callable

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.plan import RESOURCE
from luigi_swf._swf.events import Event
from luigi_swf.decider import activities, attempts, sharing
from luigi_swf.decider.lookup import Lookup
from luigi_swf.decider.node import Node
from luigi_swf.decider.state import Ending, Workflow
from luigi_swf.decider.task_states import GOOD, State
from luigi_swf.errors import FormatError


def apply(workflow: Workflow, event: Event) -> None:
    given, text = event.attributes["signalName"], event.attributes.get("input", "")
    name = given.strip().lower().replace("_", "-")
    if name in _FROM_PEOPLE:
        _apply_lines(workflow, name, text)
        return
    try:
        if name == names.PIECE_SIGNAL:
            _take_piece(workflow, text)
        elif name == names.DRAIN_SIGNAL and workflow.format >= 2:
            workflow.winding_down = True
            workflow.note("Draining: running tasks may finish, and no more will start")
        elif name in (names.PAUSE_SIGNAL, names.RESUME_SIGNAL) and workflow.format >= 2:
            workflow.is_paused_alone = name == names.PAUSE_SIGNAL
        elif name == names.BROKER_SIGNAL and workflow.format >= 2:
            workflow.membership.inbox.append(payload.decode(text))
        elif name == names.LATE_SIGNAL and workflow.format >= 2:
            late = payload.decode(text)
            if late["late"] == workflow.first_run_id:  # A workflow id may be used again.
                activities.reported_late(workflow, late)
        elif name == names.WITHDRAW_SIGNAL:
            _withdraw(workflow, payload.decode(text)["activity"])
        elif name == names.RELEASE_SIGNAL:
            _lower_holds(workflow, payload.decode(text))
        else:
            more = ", pause, resume" * (workflow.format >= 2)
            _ignore(workflow, given, f"the signals are retry{more} and mark-done")
    except (FormatError, ValueError, KeyError, TypeError, AttributeError, OverflowError):
        _ignore(workflow, given, "its input is malformed")


def objection(signal: str, node: Node) -> str | None:
    """Say why a signal does not apply to a task, if it does not."""
    if node.state in GOOD:
        return f"{node.id} is already {node.state.value}"
    if signal == names.MARK_DONE_SIGNAL and node.state is State.RUNNING:
        return f"{node.id} is running"
    return None


def _apply_lines(workflow: Workflow, signal: str, text: str) -> None:
    lines = [line for raw in text.lstrip("\ufeff").splitlines() if (line := raw.strip())]
    if not lines:
        _ignore(workflow, signal, "it names no task")
    lookup = Lookup(workflow.graph)
    for line in lines:
        found = lookup.find(line)
        if len(found) != 1:
            _ignore(workflow, signal, f"{line!r} matches {len(found) or 'no'} tasks")
        elif workflow.stopping or workflow.verdict is Ending.COMPLETED:
            _ignore(workflow, signal, "the workflow is closing")
        elif reason := objection(signal, found[0]):
            _ignore(workflow, signal, reason)
        else:
            _FROM_PEOPLE[signal](workflow, found[0])


def _retry(workflow: Workflow, node: Node) -> None:
    node.extra_attempts += 1
    if node.state in (State.FAILED, State.BACKOFF):
        node.due = None
        workflow.generation += 1
        workflow.context.release_defaults()
        workflow.graph.review(node)


def _mark_done(workflow: Workflow, node: Node) -> None:
    if node.state is not State.QUEUED:
        attempts.mark(workflow, node)
        return
    # A worker may take it at any moment, so its dependants wait until it is withdrawn.
    node.mark_pending = True
    for key, activity in workflow.activities.items():
        if node in activity.nodes and not activity.cancel_requested:
            workflow.to_withdraw[key] = None


def _withdraw(workflow: Workflow, activity_id: str) -> None:
    """Its worker wants to close it as cancelled, which SWF allows only on request."""
    key = workflow.activity_keys.get(activity_id)
    if key is not None and not workflow.activities[key].cancel_requested:
        workflow.to_withdraw[key] = None


def _take_piece(workflow: Workflow, piece: str) -> None:
    name = workflow.parcels.add(piece)
    if name == workflow.context.awaited and (whole := workflow.parcels.whole(name)):
        workflow.parcels.discard(name)
        workflow.context.restore(payload.decode(whole))


def _lower_holds(workflow: Workflow, message: payload.Json) -> None:
    if (key := workflow.activity_keys.get(message["activity"])) is not None:
        activity = workflow.activities[key]
        kept = {RESOURCE + name: float(amount) for name, amount in message["keep"].items()}
        activities.give_back(workflow, activity, {**activity.holds, **kept})
        sharing.holds_lowered(workflow, activity)


def _ignore(workflow: Workflow, signal: str, reason: str) -> None:
    workflow.note(f"Ignored the signal {signal!r}: {reason}")
    workflow.ignored.append(workflow.notes[-1])


_FROM_PEOPLE: dict[str, Callable[[Workflow, Node], None]] = {
    names.RETRY_SIGNAL: _retry,
    names.MARK_DONE_SIGNAL: _mark_done,
}
