"""What becomes of a task in an attempt: it is done, is retried, or has failed."""

from luigi_swf._protocol.results import CUT_OFF, Failure
from luigi_swf._protocol.sharing import AttemptEnd
from luigi_swf._state.execution import notices
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.node_parts import TROUBLED
from luigi_swf._state.execution.graph.task_states import Move, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.tasks import evidence, late_data, outside_jobs
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._text import duration


def begin(workflow: Workflow, activity: Activity) -> None:
    for node in activity.nodes:
        node.tries.begin()
        workflow.graph.move(node, Move.STARTED)
    activity.attempt, activity.release = activity.nodes[0].tries.attempts, workflow.release.label
    if workflow.journal is not None:
        workflow.journal.append(activity)


def succeed_all(
    workflow: Workflow,
    activity: Activity,
    was_skipped: bool = False,
    next_began: float | None = None,
) -> None:
    activity.result, activity.failure = "skipped" if was_skipped else "succeeded", None
    evidence.after_attempt(workflow, activity, AttemptEnd.SUCCEEDED)
    workflow.family_times.note_success(activity, next_began)
    for node in activity.nodes:
        _succeed(workflow, node, activity, was_skipped)


def _succeed(workflow: Workflow, node: Node, activity: Activity, was_skipped: bool) -> None:
    if node.options.is_external and node.output.evidence in TROUBLED:
        reason = f"Missing external data: {late_data.UNFINISHED_ELSEWHERE}"
        activity.result, activity.failure = "failed", Failure(reason, missing_data=True)
        fail(workflow, node, activity.failure, activity)
        return
    node.tries.succeed()
    if not was_skipped:
        notices.of_task(workflow, "success", node, activity)
    if node.options.is_external and workflow.membership.has_company:
        node.output.found_complete = True  # Another execution may be writing it: see `gates.py`.
        workflow.graph.review(node)
        return
    node.output.settle()
    outside_jobs.end(workflow, node)
    # A dependency is open again if it was retried after its failure had been tolerated.
    node.tries.waived = node.bad_deps + node.open_deps > 0 or (
        node.options.wrapper and any(dep.tries.waived for dep in node.deps)
    )
    workflow.graph.move(node, Move.SUCCEEDED)


def lose(workflow: Workflow, node: Node, failure: Failure, activity: Activity) -> None:
    """The worker went away, which is not the task's fault until it keeps happening."""
    if not node.tries.lose(activity.swf_id, was_cut_off=activity.killed_for == CUT_OFF):
        fail(workflow, node, failure, activity)
        return
    resume(workflow, node)
    if node.state in (State.READY, State.AWAITING_JOB) and not workflow.course.is_aborted:
        notices.of_task(workflow, "retry", node, activity, failure)


def fail(workflow: Workflow, node: Node, failure: Failure, activity: Activity | None) -> None:
    if late_data.waits_on(node, failure, activity):
        resume(workflow, node)
        return
    if node.wait and node.options.is_external and not failure.final:
        failure.reason += f" (after waiting for {duration(workflow.now - node.wait.since)})"
        failure.final = True
    if outside_jobs.may_run_on(node, failure):
        if workflow.course.is_aborted and node in workflow.activities.outside_jobs:
            resume(workflow, node)  # So that the job is cancelled.
            return
        outside_jobs.give_up(workflow, node, failure)
    outside_jobs.end(workflow, node, failure)
    node.tries.fail(failure)
    node.planning.replans = 0
    has_budget = node.retries is None or node.tries.failures <= node.retries
    if node.tries.mark_pending or workflow.course.is_aborted:
        resume(workflow, node)
    elif failure.final or not has_budget:
        workflow.graph.move(node, Move.FAILED)
        notices.of_task(workflow, "failure", node, activity, failure)
    else:
        if delay := node.options.delay_after(node.tries.failures):
            workflow.graph.back_off(node, workflow.now + delay)
        else:
            resume(workflow, node)
        notices.of_task(workflow, "retry", node, activity, failure)


def mark(workflow: Workflow, node: Node) -> None:
    node.tries.mark()
    if node.output.outcome:
        evidence.note(workflow, node, AttemptEnd.MARKED)
    workflow.graph.move(node, Move.MARKED)


def resume(workflow: Workflow, node: Node) -> None:
    """Let a task run again, unless it was marked done or the workflow cancelled meanwhile."""
    if node in workflow.activities.outside_jobs:
        outside_jobs.go_on(workflow, node)
    elif node.tries.mark_pending:
        mark(workflow, node)
    elif workflow.course.is_aborted:
        workflow.graph.move(node, Move.CANCELLED)
    else:
        workflow.graph.review(node)
