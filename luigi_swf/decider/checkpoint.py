"""Carry a workflow's state from one run into the next.

The next run begins by copying it into its own history as markers, so that a decider never has
to read further back than one run.
"""

import heapq

from luigi_swf.decider.attempts import GRACE_SECONDS, bury
from luigi_swf.decider.graph import Graph
from luigi_swf.decider.node import GOOD, Node, State
from luigi_swf.decider.outbox import Channel
from luigi_swf.decider.state import Ending, Workflow
from luigi_swf.protocol import payload
from luigi_swf.protocol.messages import (
    Entry,
    Failure,
    Kind,
    Notice,
    Settings,
    pack_entries,
    to_json,
    unpack_entries,
)
from luigi_swf.protocol.payload import Json

_WORKFLOW_FIELDS = ("defaults", "generation", "notes", "ignored", "fatal", "window_ends")
_NODE_FIELDS = (
    "broken",
    "waived",
    "resuming",
    "activities",
    "attempts",
    "failures",
    "losses",
    "replans",
    "extra_attempts",
    "due",
)
# Activities are open only if the history overflowed, and they stay behind with their run.
_LEFT_BEHIND = {
    State.PLANNING: State.UNPLANNED,
    State.QUEUED: State.WAITING,
    State.RUNNING: State.WAITING,
}


def save(workflow: Workflow) -> payload.Parcel:
    """Pack the state of a run that has closed. This uses the state up."""
    paused_until = max(workflow.pacing.paused_until, _when_attempts_are_gone(workflow))
    for key in list(workflow.dying):
        bury(workflow, key)  # The pause covers the rest of the grace.
    nodes = workflow.graph.nodes
    channels = {
        name: {**to_json(channel), "busy": False, "notices": [*map(to_json, channel.notices)]}
        for name, channel in workflow.outbox.channels.items()
    }
    message = {
        **{name: getattr(workflow, name) for name in _WORKFLOW_FIELDS},
        "verdict": workflow.verdict,
        "settings": to_json(workflow.settings),
        "channels": channels,
        "paused_until": paused_until,
        "pace": workflow.pacing.pace,
        "graph": pack_entries([_entry(node) for node in nodes]),
        "progress": [_progress(node) for node in nodes],
    }
    return payload.Parcel(payload.encode(message))


def restore(workflow: Workflow, text: str) -> None:
    message = payload.decode(text)
    for name in _WORKFLOW_FIELDS:
        setattr(workflow, name, message[name])
    workflow.verdict = message["verdict"] and Ending(message["verdict"])
    workflow.settings = Settings(**message["settings"])
    workflow.pacing.paused_until = message["paused_until"]
    workflow.pacing.slow_to(message["pace"], workflow.now)
    for name, channel in message["channels"].items():
        waiting = [Notice(**notice) for notice in channel["notices"]]
        workflow.outbox.restore(name, Channel(**{**channel, "notices": waiting}))

    workflow.graph = graph = Graph(workflow.launch.only_list)
    entries = unpack_entries(message.pop("graph"))
    for entry, progress in zip(entries, message["progress"], strict=True):
        broken = progress.get("broken", False)
        node = graph.add(entry, State(progress["state"]), broken)
        for name in progress.keys() & _NODE_FIELDS:
            setattr(node, name, progress[name])
        if "failure" in progress:
            node.failure = Failure(**progress["failure"])
        if node.due is not None:
            heapq.heappush(workflow.backoffs, (node.due, node.index))
    for node, entry, progress in zip(graph.nodes, entries, message["progress"], strict=True):
        if entry.deps:
            node.required = [graph.by_id[task_id] for task_id in entry.deps]
        if "yields" in progress:
            groups = progress["yields"].items()
            node.yields = {name: [graph.nodes[n] for n in group] for name, group in groups}
        if node.required or node.yields:
            graph.link(node)
    for node in graph.in_state(State.WAITING):
        if node.state is State.WAITING:
            graph.review(node)


def _entry(node: Node) -> Entry:
    entry = Entry(node.id, node.options, ref=node.ref, anchor=node.anchor, params=node.params)
    entry.priority, entry.deps = node.priority, [dep.id for dep in node.required]
    return entry


def _progress(node: Node) -> Json:
    progress = {name: value for name in _NODE_FIELDS if (value := getattr(node, name))}
    progress["state"] = _LEFT_BEHIND.get(node.state, node.state)
    if node.mark_pending:
        progress.update(state=State.MARKED, waived=True)
    if node.failure and node.state not in GOOD:
        progress["failure"] = to_json(node.failure)
    if node.yields:
        progress["yields"] = {k: [dep.index for dep in group] for k, group in node.yields.items()}
    return progress


def _when_attempts_are_gone(workflow: Workflow) -> float:
    """A worker kills an attempt of a closed run within its heartbeat timeout."""
    timeouts = [
        activity.nodes[0].options.heartbeat or workflow.settings.lost_timeout
        for activity in workflow.activities.values()
        if activity.kind is Kind.RUN
    ]
    return workflow.now + max(timeouts) + 20 * GRACE_SECONDS if timeouts else 0
