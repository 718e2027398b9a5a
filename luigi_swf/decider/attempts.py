"""What becomes of a task in an attempt: it is done, is retried, or has failed."""

import dataclasses
import heapq

from luigi_swf._protocol.limits import FREE_LOSSES
from luigi_swf._protocol.plan import Evidence
from luigi_swf._protocol.results import CUT_OFF, Failure
from luigi_swf._protocol.sharing import AttemptEnd
from luigi_swf._text import cut_middle
from luigi_swf.decider import evidence, group_sizes, notices
from luigi_swf.decider.node import Node
from luigi_swf.decider.state import Activity, Workflow
from luigi_swf.decider.task_states import State

_KEPT_TRACEBACK_CHARS = 1_500


def begin(workflow: Workflow, activity: Activity) -> None:
    for node in activity.nodes:
        node.attempts += not node.resuming
        node.resuming = False
        workflow.graph.move(node, State.RUNNING)
    activity.attempt, activity.release = activity.nodes[0].attempts, workflow.releases.label
    if workflow.journal is not None:
        workflow.journal.append(activity)


def succeed_all(workflow: Workflow, activity: Activity, was_skipped: bool = False) -> None:
    activity.result, activity.failure = "skipped" if was_skipped else "succeeded", None
    evidence.after_attempt(workflow, activity, AttemptEnd.SUCCEEDED)
    group_sizes.note_success(workflow, activity)
    for node in activity.nodes:
        _succeed(workflow, node, activity, was_skipped)


def _succeed(workflow: Workflow, node: Node, activity: Activity, was_skipped: bool) -> None:
    if node.options.is_external and node.evidence in evidence.TROUBLED:
        reason = "Missing external data: another workflow has begun it and has not finished"
        activity.result, activity.failure = "failed", Failure(reason, missing_data=True)
        fail(workflow, node, activity.failure, activity)
        return
    node.failure, node.mark_pending = None, False
    if not was_skipped:
        notices.of_task(workflow, "success", node, activity)
    if node.options.is_external and workflow.membership.has_company:
        node.found_complete = True  # Another execution may be writing it: see `gates.py`.
        workflow.graph.review(node)
        return
    node.evidence, node.planned_at, node.running_in = Evidence.NONE, 0, ""
    # A dependency is open again if it was retried after its failure had been tolerated.
    node.waived = node.bad_deps + node.open_deps > 0 or (
        node.options.wrapper and any(dep.waived for dep in node.deps)
    )
    workflow.graph.move(node, State.DONE)


def lose(workflow: Workflow, node: Node, failure: Failure, activity: Activity) -> None:
    """The worker went away, which is not the task's fault until it keeps happening."""
    if activity.killed_for == CUT_OFF:
        node.outages += 1
    elif node.losses >= FREE_LOSSES:
        fail(workflow, node, failure, activity)
        return
    else:
        node.losses += 1
        node.lost_activity = activity.swf_id
    resume(workflow, node)
    if node.state is State.READY:
        notices.of_task(workflow, "retry", node, activity, failure)


def forgive_loss(node: Node, activity_id: str) -> None:
    """The worker was not lost after all, but cut off from SWF."""
    if node.lost_activity == activity_id:
        node.losses, node.outages, node.lost_activity = node.losses - 1, node.outages + 1, ""


def fail(workflow: Workflow, node: Node, failure: Failure, activity: Activity | None) -> None:
    node.failures += 1
    node.replans = 0
    short = cut_middle(failure.traceback, _KEPT_TRACEBACK_CHARS)
    node.failure = dataclasses.replace(failure, traceback=short)
    has_budget = node.retries is None or node.failures <= node.retries
    if node.mark_pending or workflow.cancel_requested:
        resume(workflow, node)
    elif failure.final or not has_budget:
        workflow.graph.move(node, State.FAILED)
        notices.of_task(workflow, "failure", node, activity, failure)
    else:
        if node.retry_delay:
            node.due = workflow.now + node.retry_delay
            heapq.heappush(workflow.backoffs, (node.due, node.index))
            workflow.graph.move(node, State.BACKOFF)
        else:
            resume(workflow, node)
        notices.of_task(workflow, "retry", node, activity, failure)


def mark(workflow: Workflow, node: Node) -> None:
    node.waived, node.mark_pending, node.due = True, False, None
    if node.outcome:
        evidence.note(workflow, node, AttemptEnd.MARKED)
    workflow.graph.move(node, State.MARKED)


def resume(workflow: Workflow, node: Node) -> None:
    """Let a task run again, unless it was marked done or the workflow cancelled meanwhile."""
    if node.mark_pending:
        mark(workflow, node)
    elif workflow.cancel_requested:
        workflow.graph.move(node, State.CANCELLED)
    else:
        workflow.graph.review(node)
