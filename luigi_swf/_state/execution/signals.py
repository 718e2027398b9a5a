"""Apply a signal. Anyone may send one, so nothing in it may stop the fold."""

from luigi_swf._protocol import authors, names, payload
from luigi_swf._protocol.plan import RESOURCE
from luigi_swf._state.execution.activities import activity_events
from luigi_swf._state.execution.sharing import conversation
from luigi_swf._state.execution.tasks import task_signals
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf.events import Event


def name_of(event: Event) -> str:
    return str(event.attributes["signalName"]).strip().lower().replace("_", "-")


def apply(workflow: Workflow, event: Event) -> None:
    given, text = event.attributes["signalName"], event.attributes.get("input", "")
    name = name_of(event)
    if name in task_signals.ACTIONS:
        task_signals.apply(workflow, name, authors.split(text)[1])
        return
    try:
        if name == names.PIECE_SIGNAL:
            _take_piece(workflow, text)
        elif name == names.DRAIN_SIGNAL:
            workflow.course.wind_down()
            workflow.notes.add("Draining: running tasks may finish, and no more will start")
        elif name in (names.PAUSE_SIGNAL, names.RESUME_SIGNAL) and workflow.launch.format >= 2:
            workflow.course.pause(name == names.PAUSE_SIGNAL)
        elif name == names.BROKER_SIGNAL:
            workflow.membership.inbox.append(payload.decode(text))
        elif name == names.LATE_SIGNAL:
            late = payload.decode(text)
            if late["late"] == workflow.chain.first_run_id:  # A workflow id may be used again.
                activity_events.reported_late(workflow, late)
        elif name == names.SPLIT_SIGNAL:
            activity_events.split(workflow, payload.decode(text))
        elif name == names.PLANNING_SIGNAL:
            _note_planning(workflow, payload.decode(text))
        elif name == names.WITHDRAW_SIGNAL:
            _withdraw(workflow, payload.decode(text)["activity"])
        elif name == names.RELEASE_SIGNAL:
            _lower_holds(workflow, payload.decode(text))
        elif name != names.CANCELLER_SIGNAL:  # That one is only for readers.
            more = ", pause, resume" * (workflow.launch.format >= 2)
            workflow.notes.ignore(given, f"the signals are retry{more} and mark-done")
    except payload.NewerFormat as error:
        workflow.notes.ignore(given, f"its input was {error}")
    except payload.MALFORMED:
        workflow.notes.ignore(given, "its input is malformed")


def _withdraw(workflow: Workflow, activity_id: str) -> None:
    """Its worker wants to close it as cancelled, which SWF allows only on request."""
    activity = workflow.activities.named(activity_id)
    if activity and not activity.cancel_requested:
        workflow.activities.withdraw(activity)


def _note_planning(workflow: Workflow, message: payload.Json) -> None:
    if activity := workflow.activities.named(message["activity"]):
        activity.planned = int(message["planned"])


def _take_piece(workflow: Workflow, piece: str) -> None:
    name = workflow.parcels.add(piece)
    if name == workflow.context.awaited and (whole := workflow.parcels.whole(name)):
        workflow.parcels.discard(name)
        workflow.context.restore(payload.decode(whole))


def _lower_holds(workflow: Workflow, message: payload.Json) -> None:
    if activity := workflow.activities.named(message["activity"]):
        kept = {RESOURCE + name: float(amount) for name, amount in message["keep"].items()}
        workflow.activities.give_back(activity, {**activity.holds, **kept})
        conversation.holds_lowered(workflow, activity)
