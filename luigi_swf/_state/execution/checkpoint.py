"""Carry a workflow's state from one run into the next.

The next run begins by copying it into its own history as markers, so that a decider never has
to read further back than one run.
"""

from collections.abc import Iterable
from typing import Protocol

from luigi_swf._protocol import payload
from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.pieces import Parcel
from luigi_swf._state.execution.activities import activity_events, carrying
from luigi_swf._state.execution.graph import saving
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts.membership import Membership
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf.events import Event


class _Part(Protocol):
    def save(self) -> Json: ...

    def restore(self, saved: Json) -> None: ...


def save(workflow: Workflow, late_starts: Iterable[Event] = ()) -> Parcel:
    """Pack the state of a run that has closed. This changes the state, so do not use it again.

    `late_starts` are those of activities that a worker took during the run's last decision.
    """
    activities, ours = workflow.activities, workflow.membership
    for event in late_starts:
        activity_events.started(workflow, event)
    # The next run starts nothing until these processes must be dead.
    ours.frozen_until = max([ours.frozen_until, *activities.timed_out.values()])
    for key in list(activities.timed_out):
        activity_events.apply_timeout(workflow, key)
    carried = [each for each in activities.open.values() if carrying.can_carry(each)]
    lost = activities.lost_groups.values()
    message = {
        **saving.save(workflow.graph, {n for each in (*carried, *lost) for n in each.members}),
        **workflow.refusals.save(),
        "settings": to_json(workflow.settings),
        "membership": ours.save(),
        "outside_jobs": [node.index for node in activities.outside_jobs],
        "carried": list(map(carrying.save, carried)),
        "lost_groups": list(map(carrying.save, lost)),
    }
    for part in _parts(workflow):
        message |= part.save()
    return Parcel(payload.encode(message))


def restore(workflow: Workflow, text: str) -> None:
    message, format = payload.decode_with_format(text)
    for part in _parts(workflow):
        part.restore(message)
    workflow.refusals.restore(message, workflow.now)
    workflow.settings = Settings(**message["settings"])
    workflow.graph = graph = saving.restored(message, format, workflow.launch.only_list)
    for index in message.get("outside_jobs", ()):
        workflow.activities.begin_outside_job(graph.nodes[index])
    if format >= 2:
        workflow.membership = Membership.restored(message["membership"], graph)
        carrying.restore(workflow, message["carried"], message["lost_groups"])
    for node in graph.in_state(State.WAITING):
        if node.state is State.WAITING:
            graph.review(node)


def _parts(workflow: Workflow) -> tuple[_Part, ...]:
    """Return those that need nothing but the checkpoint."""
    return (
        workflow.context,
        workflow.course,
        workflow.notes,
        workflow.open_days,
        workflow.outbox,
        workflow.release,
        workflow.task_lists,
        workflow.queue_times,
        workflow.family_times,
    )
