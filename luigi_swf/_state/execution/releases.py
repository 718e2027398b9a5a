"""Keep a workflow to the code that planned it, and decide when it must move to other code."""

from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.release import first_difference
from luigi_swf._protocol.results import Report
from luigi_swf._state.execution import notices
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts import hand_backs
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.workflow import Workflow

_MOST_DOUBLINGS = 5
_KEPT = "Bring that release back, or let it move with `luigi-swf retry`"
_DISAGREEMENT = "Deploy the same code on all task lists, or list the module in unversioned-modules"


def conflict(workflow: Workflow, report: Report) -> str | None:
    """Two plans at once may each bring a version of a module that was not recorded before."""
    module = first_difference(workflow.release.code, report.release.get("code", {}))
    return module and f"it has another version of the module {module}"


def record(workflow: Workflow, release: Json) -> None:
    if not (ours := workflow.release).add(release):
        return
    has_moved = ours.done_at_move is not None
    tell(workflow, f"Planned on the release {ours.label}", is_note=has_moved)
    if not has_moved and (module := first_difference(workflow.launch.code, ours.code)):
        workflow.notes.add(
            f"The launcher has another version of the module {module} than the workers"
        )


def handed_back(workflow: Workflow, activity: Activity, report: Report) -> None:
    """Count a job that a worker with other code gave back, and move once that has gone on long."""
    ours, name, settings = workflow.release, activity.task_list, workflow.settings
    tried = hand_backs.count(ours.lacking, name, report, workflow.now)
    why = f"no worker of the task list {name} has the release {ours.label}"
    why += f"; {activity.where} says that {report.handed_back}"
    # A local run has no other worker to wait for.
    patience = 0 if workflow.launch.only_list else settings.lost_timeout
    if activity.scheduled_at < ours.retried_until:
        ours.must_move("a retry takes up the code that is deployed")
    elif tried.have_lasted(patience):
        # Its last move has brought nothing, so task lists disagree, or a module is never the same.
        is_stuck = ours.done_at_move == workflow.graph.counts[State.DONE]
        if (settings.keeps_release or is_stuck) and not ours.is_told:
            ours.is_told = True
            tell(workflow, text := f"Stalled: {why}. {_DISAGREEMENT if is_stuck else _KEPT}")
            if "stalled" in settings.notify:
                notices.of_delay(workflow, "stalled", text)
        doublings = min(ours.futile_moves + 1, _MOST_DOUBLINGS) if is_stuck else 0
        if tried.have_lasted(patience * 2**doublings) and not settings.keeps_release:
            ours.must_move(why)


def tell(workflow: Workflow, text: str, is_note: bool = True) -> None:
    workflow.release.tell(text, workflow.now)
    if is_note:
        workflow.notes.add(text)
