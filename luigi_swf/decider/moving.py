"""Move a workflow to another release: plan it afresh, as a restarted `luigi` would."""

from luigi_swf._protocol.plan import Entry, Evidence
from luigi_swf.decider import releases, sharing, staleness
from luigi_swf.decider.evidence import TROUBLED
from luigi_swf.decider.graph import Graph
from luigi_swf.decider.node import Node
from luigi_swf.decider.state import Workflow
from luigi_swf.decider.task_states import GOOD, State
from luigi_swf.decider.unfinished import unfinished

_KEPT = (State.DONE, State.MARKED)


def move_if_due(workflow: Workflow) -> None:
    ours, old = workflow.releases, workflow.graph
    is_quiet = not workflow.open_jobs and workflow.now >= workflow.membership.frozen_until
    if not (ours.moving_because and is_quiet):
        return
    why, ours.moving_because = ours.moving_because, ""
    if workflow.stopping or old.root.state in GOOD:
        return
    releases.tell(workflow, f"Leaving the release {ours.label} to be planned afresh: {why}")
    done = old.counts[State.DONE]
    ours.futile_moves = ours.futile_moves + 1 if done == ours.done_at_move else 0
    ours.code, ours.label, ours.lacking, ours.retried_until = {}, "", {}, 0
    ours.done_at_move = done
    _carry_over_context(workflow)
    if workflow.membership.member:
        sharing.leave(workflow)  # The broker tells each thing once, and the new tasks must hear it.
    workflow.graph = graph = Graph(workflow.launch.only_list)
    graph.add(workflow.launch.root)
    told_of = {n.task for each in workflow.outbox.channels.values() for n in each.notices}
    for node in old.nodes:
        has_a_past = node.outcome or node.failures or node.evidence in TROUBLED
        if node is old.root:
            _keep_past(graph.root, node)
        elif has_a_past or node.state in _KEPT or node.id in told_of:
            entry = Entry(node.id, node.options, ref=node.ref_text, params=node.params_text)
            kept = graph.add(entry, node.state if node.state in _KEPT else State.CANCELLED)
            kept.waived = node.state is State.MARKED
            kept.is_left_behind = not kept.waived
            _keep_past(kept, node)
    workflow.generation, workflow.backoffs = workflow.generation + 1, []
    workflow.turns.stalled.clear()


def _carry_over_context(workflow: Workflow) -> None:
    context, nodes = workflow.context, workflow.graph.by_id
    begun = unfinished(workflow)
    for task_id, each in begun.items():
        if (node := nodes.get(task_id)) and node.evidence is Evidence.SPOILED:
            each["must_run"] = True  # as its next attempt would have
    context.release_defaults()
    context.change(
        {
            "unfinished": begun,
            "rerun": staleness.rest_of_rerun(workflow, staleness.left_undone(workflow)),
        }
    )


def _keep_past(node: Node, old: Node) -> None:
    """People and other executions must still see what it has done. Its retries begin again."""
    for name in ("activities", "evidence", "planned_at", "outcome", "outcome_at", "ran_in"):
        setattr(node, name, getattr(old, name))
    node.attempts = old.attempts if old.state is State.DONE else 0
