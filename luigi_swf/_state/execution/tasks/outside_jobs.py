"""Follow a task's outside job, from the attempt that may have submitted it to the one that ends it.

For all that time the task counts as running. It keeps its token, its holds and its claim at the
broker, so that no lost worker can lead to a second job.
"""

import math

from luigi_swf._protocol.names import digest
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import LOST
from luigi_swf._protocol.results import Failure
from luigi_swf._protocol.sharing import AttemptEnd
from luigi_swf._protocol.waiting import Answer, OutsideStep
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.node_parts import Wait
from luigi_swf._state.execution.graph.task_states import FOLLOWS_DEPS, GOOD, Move, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.tasks import evidence
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._text import cut

_TOKEN_CHARS = 32  # Athena takes no fewer, and EMR no more than 64.
_CANCEL_TRIES = 4
_CANCEL_PAUSE_SECONDS = 5


def token_for(workflow: Workflow, node: Node) -> str:
    """Return the token of the task's next activity."""
    named = f"{workflow.chain.first_run_id} {node.tries.activities} {node.id}"
    return node.tries.token or digest([named], _TOKEN_CHARS)


def must_stop(workflow: Workflow, node: Node) -> bool:
    """Tell whether the task's job is to be cancelled."""
    return workflow.course.is_aborted or node.tries.mark_pending


def next_step(workflow: Workflow, node: Node) -> OutsideStep:
    step = OutsideStep(token_for(workflow, node))
    if wait := node.wait:
        step.is_repeat, step.handle, step.was_finishing = True, wait.handle, wait.was_finishing
        step.has_succeeded = wait.answer == Answer.READY
        step.is_overdue = _has_overrun(wait, workflow)
    return step


def needs_an_attempt(workflow: Workflow, node: Node, wait: Wait) -> bool:
    """Tell whether the next step is an attempt, as opposed to a look."""
    is_due = wait.handle is None or wait.has_result or _has_overrun(wait, workflow)
    return is_due and not must_stop(workflow, node)


def note_scheduled(workflow: Workflow, node: Node) -> None:
    """Call for an attempt that does not go on with a job which we are following."""
    meets_a_job = node.wait is None and node.output.evidence in LOST
    node.tries.give_token(token_for(workflow, node), meets_a_job)
    if node.wait:
        node.wait.is_taken_up = False


def note_submitted(workflow: Workflow, node: Node, handle: str) -> None:
    wait = _begin(workflow, node)
    wait.handle, wait.answer, node.tries.resuming = handle, Answer.NOT_YET, True
    node.tries.meets_a_job = False
    workflow.graph.move(node, Move.JOB_GOES_ON)
    _sleep(workflow, node, wait)


def note_cut_short(workflow: Workflow, attempt: Activity) -> None:
    """Assume that an attempt which ended without a word has done its step.

    If it was to refuse a second job, the next attempt must do so too, and not count as a repeat.
    """
    node = attempt.nodes[0]
    if node.options.is_outside_job and not (attempt.only_asks or node.tries.meets_a_job):
        wait = _begin(workflow, node)
        wait.was_finishing = wait.handle is not None


def go_on(workflow: Workflow, node: Node) -> None:
    workflow.graph.move(node, Move.JOB_GOES_ON)
    workflow.graph.wake(node)


def take_answer(workflow: Workflow, node: Node, look: Activity, answer: str, text: str) -> None:
    if node.state is not State.AWAITING_JOB or (wait := node.wait) is None:
        return
    if not look.cancels:
        wait.answer, wait.text = answer, text
        if wait.has_result and wait.is_taken_up and not must_stop(workflow, node):
            # Others may have begun the task while nobody followed it, so finishing waits its turn.
            workflow.activities.end_outside_job(node)
            workflow.graph.review(node)
        elif wait.has_result:
            workflow.graph.wake(node)
        else:
            _sleep(workflow, node, wait)
    elif answer == Answer.READY:
        _stop(workflow, node)
    elif answer == Answer.ERROR and wait.failed_cancels + 1 < _CANCEL_TRIES:
        wait.answer, wait.text, wait.failed_cancels = answer, text, wait.failed_cancels + 1
        workflow.graph.sleep(node, workflow.now + _CANCEL_PAUSE_SECONDS)
    else:
        _leave_running(workflow, node, text)


def may_run_on(node: Node, failure: Failure) -> bool:
    """Tell whether an attempt has failed without knowing that the task's job has ended."""
    wait = node.wait if node.options.is_outside_job else None
    return not failure.job_has_ended and (not wait.has_result if wait else node.tries.meets_a_job)


def give_up(workflow: Workflow, node: Node, failure: Failure) -> None:
    """Leave a job that may be running to a person, since a retry could start another beside it."""
    if not failure.asks_a_person:
        known_by = _known_by(_handle(node), node.tries.token)
        job = f"Its outside job ({known_by})" if node.wait else "An earlier outside job"
        failure.reason += f". {job} may still be running"
    failure.final = failure.asks_a_person = True
    evidence.note(workflow, node, AttemptEnd.CUT_SHORT)


def end(workflow: Workflow, node: Node, failure: Failure | None = None) -> None:
    """Give back what the task holds. Its token stays if nobody knows what `submit()` has done."""
    has_ended = (node.wait and node.wait.handle is not None) or (failure and failure.job_has_ended)
    # The same token would bring back a job whose output swf_clear() has taken.
    if has_ended or (node.options.is_stale and node.options.can_clear):
        node.tries.token = ""
    if node.tries.token and failure and not failure.never_began:
        # Only this execution has the token, so any other must reckon with a job.
        node.output.outcome = AttemptEnd.CUT_SHORT.value
    if node in workflow.activities.outside_jobs:
        workflow.activities.end_outside_job(node)
    node.wait, node.tries.meets_a_job = None, False


def stop_if_due(workflow: Workflow) -> None:
    """Call before each decision. Have the jobs cancelled, or give up those out of reach."""
    graph = workflow.graph
    for node in list(workflow.activities.outside_jobs):
        is_between_steps = node in graph.awake or node.tries.due is not None
        if node.state is not State.AWAITING_JOB or not (is_between_steps and (wait := node.wait)):
            continue
        stops = must_stop(workflow, node)
        if stops and wait.answer == Answer.JOB_FAILED:
            _stop(workflow, node)
        elif stops and wait.has_result:
            _leave_running(workflow, node, why="")
        elif stops and wait.handle is None:
            _leave_running(workflow, node, "its attempt has not told its handle")
        elif workflow.stopping and _is_out_of_reach(workflow, node):
            _leave_running(workflow, node, "no worker can be asked about it")
        elif stops and not wait.failed_cancels:
            graph.wake(node)


def leave_all(workflow: Workflow) -> None:
    """Call before a workflow is planned afresh. The new plan takes up those that it has."""
    for node in list(workflow.activities.outside_jobs):
        _leave_running(workflow, node, "it is followed again only if the new plan has it")


def unfollowed(workflow: Workflow) -> list[str]:
    """Name the jobs that a closed workflow may have left running."""
    known = {
        task_id: (each["job"].get("handle"), each["job"]["token"])
        for task_id, each in workflow.context.whole.get("unfinished", {}).items()
        if "job" in each and not each["job"].get("has_succeeded")
    }
    for node in (each for each in workflow.graph.nodes if each.tries.has_had_a_token):
        known.pop(node.id, None)
        has_begun = node.wait or node.output.outcome or node.state is State.RUNNING
        has_ended = node.state in GOOD or (node.wait and node.wait.has_result)
        if node.tries.token and has_begun and not has_ended:
            known[node.id] = _handle(node), node.tries.token
    return [_may_be_running(task_id, *job) for task_id, job in known.items()]


def for_later(node: Node) -> Json:
    """Return what a fresh plan needs to go on with the task's job, and not submit another."""
    if node.wait:
        wait = node.wait
        is_finishing = wait.was_finishing or bool(wait.handle and node.state is State.RUNNING)
        known = {"was_finishing": is_finishing, "has_succeeded": wait.answer == Answer.READY}
        return {"token": node.tries.token, "handle": wait.handle, **known}
    is_submitting = node.state is State.RUNNING and not node.tries.meets_a_job
    return {"token": node.tries.token} | ({"handle": None} if is_submitting else {})


def take_up(workflow: Workflow, planned: list[Node]) -> None:
    """Go on with the jobs that an earlier plan has left."""
    unfinished = workflow.context.whole.get("unfinished", {})
    for node in planned if unfinished and not workflow.launch.is_preview else ():
        job = unfinished.get(node.id, {}).get("job")
        is_untried = not (node.tries.has_had_a_token or node.output.found_complete)
        if not (job and node.options.is_outside_job and is_untried and node.state in FOLLOWS_DEPS):
            continue
        node.tries.give_token(job["token"])
        if "handle" not in job:
            continue
        node.wait = wait = _new_wait(workflow, node)
        wait.handle, wait.was_finishing = job["handle"], job.get("was_finishing", False)
        wait.is_taken_up = True
        if job.get("has_succeeded"):
            wait.answer = Answer.READY
        elif wait.handle:  # Otherwise its next step is an attempt, which waits its turn.
            _begin(workflow, node)
            go_on(workflow, node)


def _new_wait(workflow: Workflow, node: Node) -> Wait:
    timeout = node.options.wait_timeout
    return Wait(workflow.now, timeout and workflow.now + timeout)


def _begin(workflow: Workflow, node: Node) -> Wait:
    node.wait = node.wait or _new_wait(workflow, node)
    if node not in workflow.activities.outside_jobs:
        workflow.activities.begin_outside_job(node)
    return node.wait


def _handle(node: Node) -> str | None:
    return node.wait.handle if node.wait else None


def _known_by(handle: str | None, token: str) -> str:
    return f"handle {cut(handle, 200)}" if handle else f"token {token}"


def _may_be_running(task_id: str, handle: str | None, token: str) -> str:
    return f"The outside job of {task_id} ({_known_by(handle, token)}) may still be running"


def _sleep(workflow: Workflow, node: Node, wait: Wait) -> None:
    due = min(workflow.now + node.options.wait_interval, wait.until or math.inf)
    workflow.graph.sleep(node, due)


def _has_overrun(wait: Wait, workflow: Workflow) -> bool:
    return wait.handle is not None and wait.is_over(workflow.now)


def _is_out_of_reach(workflow: Workflow, node: Node) -> bool:
    unable = workflow.unable.get(workflow.graph.list_of(node))
    has_no_workers = unable and unable.is_certain(workflow.settings.lost_timeout)
    return bool(has_no_workers or workflow.refusals.is_fatal or workflow.release.moving_because)


def _stop(workflow: Workflow, node: Node) -> None:
    end(workflow, node)
    evidence.note(workflow, node, AttemptEnd.FAILED)
    _close(workflow, node)


def _leave_running(workflow: Workflow, node: Node, why: str) -> None:
    """Stop following a job, but keep it for `for_later`. No `why` means that it has ended."""
    if why:
        job = _may_be_running(node.id, _handle(node), node.tries.token)
        workflow.notes.add(f"{job}: {why}")
    workflow.activities.end_outside_job(node)
    evidence.note(workflow, node, AttemptEnd.CUT_SHORT)
    _close(workflow, node)


def _close(workflow: Workflow, node: Node) -> None:
    if node.tries.mark_pending:
        node.tries.mark()
        evidence.note(workflow, node, AttemptEnd.MARKED)
    workflow.graph.move(node, Move.MARKED if node.tries.waived else Move.CANCELLED)
