"""Keep a workflow to the code that planned it, and decide when it must move to other code."""

import math

from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.release import digest_of, first_difference
from luigi_swf._protocol.results import Report
from luigi_swf._text import cut
from luigi_swf.decider import notices, unfit
from luigi_swf.decider.state import Activity, Workflow
from luigi_swf.decider.task_states import State

_LABEL_CHARS = 8
_MOST_DOUBLINGS = 5
_STORY_LENGTH = 200
_KEPT = "Bring that release back, or let it move with `luigi-swf retry`"
_DISAGREEMENT = "Deploy the same code on all task lists, or list the module in unversioned-modules"


def for_job(workflow: Workflow) -> Json:
    ours = workflow.releases
    if not ours.code:
        return {}
    told = {"digest": ours.digest, "size": len(ours.code), "folder": ours.folder}
    return told | ({"may_move": True} if workflow.now < ours.retried_until else {})


def conflict(workflow: Workflow, report: Report) -> str | None:
    """Two plans at once may each bring a version of a module that was not recorded before."""
    module = first_difference(workflow.releases.code, report.release.get("code", {}))
    return module and f"it has another version of the module {module}"


def record(workflow: Workflow, release: Json) -> None:
    ours, is_first = workflow.releases, not workflow.releases.code
    ours.code = ours.code | release["code"]
    ours.digest = digest_of(ours.code)
    if not is_first:
        return
    ours.label, ours.folder = release["name"] or ours.digest[:_LABEL_CHARS], release["folder"]
    has_moved = ours.done_at_move is not None
    tell(workflow, f"Planned on the release {ours.label}", is_note=has_moved)
    if not has_moved and (module := first_difference(workflow.launch.code, ours.code)):
        workflow.note(f"The launcher has another version of the module {module} than the workers")


def served(workflow: Workflow, activity: Activity) -> None:
    ours = workflow.releases
    if activity.kind is not JobKind.NOTIFY:
        ours.lacking.pop(activity.task_list, None)
    if activity.kind is JobKind.RUN and not ours.lacking:
        ours.is_told = False


def handed_back(workflow: Workflow, activity: Activity, report: Report) -> None:
    """A worker has other code."""
    ours, name, settings = workflow.releases, activity.task_list, workflow.settings
    seconds = unfit.count(ours.lacking, name, report, workflow.now).seconds
    why = f"no worker of the task list {name} has the release {ours.label}"
    why += f"; {activity.where} says that {report.handed_back}"
    # A local run has no other worker to wait for.
    patience = 0 if workflow.launch.only_list else settings.lost_timeout
    if activity.scheduled_at < ours.retried_until:
        ours.moving_because = ours.moving_because or "a retry takes up the code that is deployed"
    elif seconds >= patience:
        # Its last move has brought nothing, so task lists disagree, or a module is never the same.
        is_stuck = ours.done_at_move == workflow.graph.counts[State.DONE]
        if (settings.keeps_release or is_stuck) and not ours.is_told:
            ours.is_told = True
            tell(workflow, text := f"Stalled: {why}. {_DISAGREEMENT if is_stuck else _KEPT}")
            if "stalled" in settings.notify:
                notices.of_delay(workflow, "stalled", text)
        doublings = min(ours.futile_moves + 1, _MOST_DOUBLINGS) if is_stuck else 0
        if seconds >= patience * 2**doublings and not settings.keeps_release:
            ours.moving_because = ours.moving_because or why


def retried(workflow: Workflow) -> None:
    workflow.releases.retried_until = math.inf


def note_scheduled(workflow: Workflow) -> None:
    """The first jobs after a retry show whether other code has been deployed."""
    ours = workflow.releases
    ours.retried_until = min(ours.retried_until, workflow.now + workflow.settings.lost_timeout)


def tell(workflow: Workflow, text: str, is_note: bool = True) -> None:
    if len(story := workflow.releases.story) < _STORY_LENGTH:
        story.append((workflow.now, cut(text, 500)))
    if is_note:
        workflow.note(text)
