"""Schedule the next step of each task that awaits data or an outside job."""

from collections import defaultdict
from functools import partial
from itertools import islice

from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.tasks import outside_jobs
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf.decider.execution import fairness, jobs
from luigi_swf.decider.execution.reply import Reply

_MOST_PER_DECISION = 10_000


def schedule(workflow: Workflow, reply: Reply) -> None:
    """An outside job counts as running, so it goes on in a workflow that starts nothing."""
    if workflow.release.moving_because or workflow.now < workflow.membership.frozen_until:
        return
    for node in workflow.activities.outside_jobs if workflow.graph.awake else ():
        if node in workflow.graph.awake and _has_room(workflow, reply, node):
            reply.schedule(_step_of_job(workflow, node, len(reply.decisions)))
    if workflow.starts_nothing:
        return
    together: dict[tuple[str, int], list[Node]] = defaultdict(list)
    for node in islice(workflow.graph.awake, _MOST_PER_DECISION):
        if node.state is State.AWAITING_DATA and node.wait:
            together[workflow.graph.list_of(node), node.wait.looked_at_with].append(node)
    for (_, most), nodes in together.items():
        while nodes and _has_room(workflow, reply, nodes[0]):
            build = partial(jobs.look, workflow, serial=len(reply.decisions))
            # One that is too large fails when its time is up, as any such task does.
            count, look = jobs.largest_that_fits(nodes[:most], build) or (1, None)
            if look:
                reply.schedule(look)
            del nodes[:count]


def _has_room(workflow: Workflow, reply: Reply, node: Node) -> bool:
    return reply.list_has_room(workflow.graph.list_of(node)) and reply.can_schedule()


def _step_of_job(workflow: Workflow, node: Node, serial: int) -> Json:
    """Each job is polled alone, so that a poll which hangs holds up no other."""
    assert node.wait
    if outside_jobs.needs_an_attempt(workflow, node, node.wait):
        return jobs.run(workflow, [node], fairness.TOP_PRIORITY)
    return jobs.look(workflow, [node], serial, cancels=outside_jobs.must_stop(workflow, node))
