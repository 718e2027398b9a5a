"""Move a workflow to another release: plan it afresh, as a restarted `luigi` would."""

from luigi_swf._protocol.plan import Entry, Evidence
from luigi_swf.decider import releases, sharing, staleness
from luigi_swf.decider.graph import Graph
from luigi_swf.decider.node import Node
from luigi_swf.decider.state import Workflow
from luigi_swf.decider.task_states import GOOD, State
from luigi_swf.decider.unfinished import unfinished

_KEPT_FIELDS = ("activities", "attempts", "outcome", "outcome_at", "ran_in")


def move_if_due(workflow: Workflow) -> None:
    ours, old = workflow.releases, workflow.graph
    is_quiet = not workflow.open_jobs and workflow.now >= workflow.membership.frozen_until
    if not (ours.moving_because and is_quiet):
        return
    why, ours.moving_because = ours.moving_because, ""
    if workflow.stopping or old.root.state in GOOD:
        return
    releases.tell(workflow, f"Leaving the release {ours.label} to be planned afresh: {why}")
    ours.former, ours.code, ours.lacking, ours.retried_until = ours.code, {}, {}, 0
    _carry_over_context(workflow)
    if workflow.membership.member:
        sharing.leave(workflow)  # The broker tells each thing once, and the new tasks must hear it.
    workflow.graph = graph = Graph(workflow.launch.only_list)
    # Activities keep their numbers apart, since those name their logs.
    graph.earlier_activities = old.earlier_activities | {
        node.id: node.activities for node in old.nodes if node.activities
    }
    graph.add(workflow.launch.root)
    told_of = {n.task for each in workflow.outbox.channels.values() for n in each.notices}
    for node in old.nodes[1:]:
        if node.state is State.DONE or node.id in told_of:
            _leave_behind(graph, node)
    workflow.generation, workflow.backoffs = workflow.generation + 1, []
    workflow.turns.stalled.clear()


def _carry_over_context(workflow: Workflow) -> None:
    context, nodes = workflow.context, workflow.graph.by_id
    begun = unfinished(workflow)
    for task_id, each in begun.items():
        if (node := nodes.get(task_id)) and node.evidence is Evidence.SPOILED:
            each["must_run"] = True  # as its next attempt would have
    marked = [node.id for node in workflow.graph.in_state(State.MARKED)]
    context.release_defaults()
    context.change(
        {
            "unfinished": begun,
            "marked": sorted({*context.whole.get("marked", ()), *marked}),
            "rerun": staleness.rest_of_rerun(workflow, staleness.left_undone(workflow)),
        }
    )


def _leave_behind(graph: Graph, old: Node) -> None:
    """Keep it for people to see. If the new plan has it too, it is asked again."""
    entry = Entry(old.id, old.options, ref=old.ref_text, params=old.params_text)
    node = graph.add(entry, State.DONE if old.state is State.DONE else State.CANCELLED)
    node.is_left_behind = True
    for name in _KEPT_FIELDS:
        setattr(node, name, getattr(old, name))
