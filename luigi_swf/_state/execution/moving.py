"""Move a workflow to another release: plan it afresh, as a restarted `luigi` would."""

from dataclasses import replace

from luigi_swf._protocol.plan import Entry, Evidence
from luigi_swf._state.execution import releases
from luigi_swf._state.execution.graph.graph import Graph
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.node_parts import TROUBLED
from luigi_swf._state.execution.graph.task_states import GOOD, State
from luigi_swf._state.execution.sharing import conversation, staleness
from luigi_swf._state.execution.tasks import outside_jobs
from luigi_swf._state.execution.tasks.unfinished import unfinished
from luigi_swf._state.execution.workflow import Workflow

_KEPT = (State.DONE, State.MARKED)


def move_if_due(workflow: Workflow) -> None:
    ours, old = workflow.release, workflow.graph
    is_quiet = not workflow.activities.jobs and workflow.now >= workflow.membership.frozen_until
    if not (ours.moving_because and is_quiet):
        return
    why, ours.moving_because = ours.moving_because, ""
    if workflow.stopping or old.root.state in GOOD:
        return
    releases.tell(workflow, f"Leaving the release {ours.label} to be planned afresh: {why}")
    ours.leave(done=old.counts[State.DONE])
    outside_jobs.leave_all(workflow)
    _carry_over_context(workflow)
    if workflow.membership.member:
        # The broker tells each thing once, and the new tasks must hear it.
        conversation.leave(workflow)
    workflow.graph = graph = Graph(workflow.launch.only_list)
    graph.add(workflow.launch.root)
    told_of = {n.task for each in workflow.outbox.channels.values() for n in each.notices}
    for node in old.nodes:
        has_a_past = node.output.outcome or node.tries.failures or node.output.evidence in TROUBLED
        if node is old.root:
            _keep_past(graph.root, node)
        elif has_a_past or node.wait or node.state in _KEPT or node.id in told_of:
            entry = Entry(node.id, node.options, ref=node.ref_text, params=node.params_text)
            kept = graph.add(entry, node.state if node.state in _KEPT else State.CANCELLED)
            kept.tries.waived = node.state is State.MARKED
            kept.planning.is_left_behind = not kept.tries.waived
            _keep_past(kept, node)
    workflow.task_lists.stalled.clear()


def _carry_over_context(workflow: Workflow) -> None:
    context, nodes = workflow.context, workflow.graph.by_id
    begun = unfinished(workflow)
    for task_id, each in begun.items():
        node = nodes.get(task_id)
        if node and node.output.evidence in (Evidence.SPOILED, Evidence.LEFT_OVER):
            each["must_run"] = True  # as its next attempt would have
    context.release_defaults()
    rerun = staleness.rest_of_rerun(workflow, staleness.left_undone(workflow))
    context.change({"unfinished": begun, "rerun": rerun})


def _keep_past(node: Node, old: Node) -> None:
    """People and other executions must still see what it has done. Its retries begin again."""
    node.output = replace(old.output, found_complete=False, running_in="")
    node.wait = old.wait if old.options.is_external else None  # Its timeout stays.
    node.tries.activities = old.tries.activities
    node.tries.attempts = old.tries.attempts if old.state is State.DONE else 0
