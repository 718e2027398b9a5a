"""Carry a workflow's state from one run into the next.

The next run begins by copying it into its own history as markers, so that a decider never has
to read further back than one run.
"""

import heapq
import json
from collections.abc import Iterable
from dataclasses import asdict

from luigi_swf._protocol import payload
from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.job import Notice
from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.pieces import Parcel
from luigi_swf._protocol.plan import Entry, Evidence, Options
from luigi_swf._protocol.results import Failure
from luigi_swf._protocol.sharing import AttemptEnd
from luigi_swf._swf.events import Event
from luigi_swf.decider import activities, carrying
from luigi_swf.decider.graph import Graph
from luigi_swf.decider.membership import Membership
from luigi_swf.decider.node import Node
from luigi_swf.decider.outbox import Channel
from luigi_swf.decider.state import Delays, Ending, Pace, Releases, Unfit, Workflow
from luigi_swf.decider.task_states import GOOD, State

_WORKFLOW_FIELDS = ("generation", "notes", "ignored", "fatal", "window_ends")
_NODE_FIELDS = (
    "anchor",
    "priority",
    "broken",
    "waived",
    "resuming",
    "mark_pending",
    "activities",
    "attempts",
    "failures",
    "losses",
    "lost_activity",
    "outages",
    "replans",
    "reopened_at",
    "is_left_behind",
    "extra_attempts",
    "due",
    "planned_at",
    "found_complete",
    "evidence",
    "outcome",
    "outcome_at",
    "running_in",
    "ran_in",
)
# For activities that cannot be carried, which are open only if the history overflowed.
_LEFT_BEHIND = {
    State.PLANNING: State.UNPLANNED,
    State.QUEUED: State.WAITING,
    State.RUNNING: State.WAITING,
}


def save(workflow: Workflow, late_starts: Iterable[Event] = ()) -> Parcel:
    """Pack the state of a run that has closed. This changes the state, so do not use it again.

    `late_starts` are those of activities that a worker took during the run's last decision.
    """
    for event in late_starts:
        activities.started(workflow, event)
    ours = workflow.membership
    ours.frozen_until = max([ours.frozen_until, *workflow.timed_out.values()])
    for key in list(workflow.timed_out):
        # The next run starts nothing until the process must be dead.
        activities.apply_timeout(workflow, key)
    carried = [each for each in workflow.activities.values() if carrying.can_carry(each)]
    lost = workflow.lost_groups.values()
    going_on = {node for each in (*carried, *lost) for node in each.members}
    kinds: dict[Options, int] = {}
    # Each task is a JSON string of its own, so that a large graph is never parsed all at once.
    rows = [payload.compact(_row(node, kinds, node in going_on)) for node in workflow.graph.nodes]
    channels = {
        name: {
            **to_json(channel),
            "busy": False,
            "notices": [to_json(n) for n in channel.notices],
        }
        for name, channel in workflow.outbox.channels.items()
    }
    message = {
        **{name: getattr(workflow, name) for name in _WORKFLOW_FIELDS},
        **workflow.context.save(),
        "verdict": workflow.verdict,
        "settings": to_json(workflow.settings),
        "channels": channels,
        "paused_until": workflow.pacing.paused_until,
        "pace": workflow.pacing.pace,
        "options": [to_json(options) for options in kinds],
        "tasks": rows,
        "winding_down": workflow.winding_down,
        "membership": ours.save(),
        "delays": vars(workflow.delays),
        "is_paused": workflow.is_paused_alone,
        "carried": list(map(carrying.save, carried)),
        "lost_groups": list(map(carrying.save, lost)),
        "paces": {family: vars(pace) for family, pace in workflow.paces.items()},
        "root_misses": workflow.turns.root_misses,
        "releases": asdict(workflow.releases),
        "reopened": workflow.graph.reopened,
    }
    return Parcel(payload.encode(message))


def restore(workflow: Workflow, text: str) -> None:
    message, format = payload.decode_with_format(text)
    for name in _WORKFLOW_FIELDS:
        setattr(workflow, name, message[name])
    workflow.context.restore(message)
    workflow.winding_down = message.get("winding_down", False)
    workflow.verdict = message["verdict"] and Ending(message["verdict"])
    workflow.settings = Settings(**message["settings"])
    workflow.pacing.paused_until = message["paused_until"]
    workflow.pacing.slow_to(message["pace"], workflow.now)
    for name, channel in message["channels"].items():
        waiting = [Notice(**notice) for notice in channel["notices"]]
        workflow.outbox.restore(name, Channel(**{**channel, "notices": waiting}))

    workflow.graph = graph = Graph(workflow.launch.only_list)
    kinds = [Options.from_json(options) for options in message["options"]]
    edges = []
    rows = message.pop("tasks")[::-1]
    while rows:
        row = json.loads(rows.pop())  # Each row's memory is then free for the nodes after it.
        entry = Entry(row["id"], kinds[row["options"]], ref=row["ref"], params=row["params"])
        entry.priority = row.get("priority", 0)
        node = graph.add(entry, State(row["state"]), row.get("broken", False))
        for name in row.keys() & _NODE_FIELDS:
            setattr(node, name, row[name])
        node.evidence = Evidence(node.evidence)
        if format == 1 and node.losses and not node.failures:
            node.evidence = Evidence.VANISHED
        node.outcome = node.outcome and AttemptEnd(node.outcome).value  # one string for all
        if "failure" in row:
            node.failure = Failure(**row["failure"])
        if node.due is not None:
            heapq.heappush(workflow.backoffs, (node.due, node.index))
        if "required" in row or "yields" in row:
            edges.append((node, row.get("required", ()), row.get("yields")))
    for node, required, yields in edges:
        node.required = tuple(graph.nodes[index] for index in required)
        if yields:
            node.yields = {name: [graph.nodes[n] for n in group] for name, group in yields.items()}
        graph.link(node)
    if "releases" in message:
        workflow.releases = ours = Releases(**message["releases"])
        ours.lacking = {
            name: Unfit(**each) for name, each in message["releases"]["lacking"].items()
        }
        graph.reopened = message["reopened"]
    if format >= 2:
        workflow.membership = Membership.restored(message["membership"], graph)
        workflow.delays, workflow.is_paused_alone = (
            Delays(**message["delays"]),
            message["is_paused"],
        )
        workflow.turns.root_misses = message["root_misses"]
        workflow.paces = {family: Pace(**pace) for family, pace in message["paces"].items()}
        carrying.restore(workflow, message["carried"], message["lost_groups"])
    for node in graph.in_state(State.WAITING):
        if node.state is State.WAITING:
            graph.review(node)


def _row(node: Node, kinds: dict[Options, int], goes_on: bool) -> Json:
    kind = kinds.setdefault(node.options, len(kinds))
    row: Json = {"id": node.id, "options": kind, "ref": node.ref_text, "params": node.params_text}
    row |= {name: value for name in _NODE_FIELDS if (value := getattr(node, name))}
    if node.required:
        row["required"] = [dep.index for dep in node.required]
    row["state"] = node.state if goes_on else _LEFT_BEHIND.get(node.state, node.state)
    if node.mark_pending and not goes_on:
        del row["mark_pending"]
        row.update(state=State.MARKED, waived=True)
    if node.failure and node.state not in GOOD:
        row["failure"] = to_json(node.failure)
    if node.yields:
        row["yields"] = {k: [dep.index for dep in group] for k, group in node.yields.items()}
    return row
