"""Retry, mark done and start again. A signal is checked here before it is sent."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from luigi_swf._client.backend import Backend
from luigi_swf._client.control import stale_tasks
from luigi_swf._client.control.starting import start
from luigi_swf._client.execution import Execution
from luigi_swf._client.reading import successors
from luigi_swf._client.reading.record import Record
from luigi_swf._client.reading.task_names import find_tasks
from luigi_swf._protocol import authors, names, payload, pins
from luigi_swf._protocol.authors import Author
from luigi_swf._protocol.launch import Launch, RunContext
from luigi_swf._protocol.limits import PAYLOAD_CHARS
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import AWAITING, BAD, State
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._state.execution.sharing.staleness import left_undone
from luigi_swf._state.execution.tasks.task_signals import line_for, objection
from luigi_swf._state.execution.tasks.unfinished import unfinished, without_jobs
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf import aws
from luigi_swf.errors import LuigiSwfError, ServiceError

RETRIABLE = (State.FAILED, State.BACKOFF, *AWAITING)


@dataclass(frozen=True)
class Restart:
    """How to run a closed workflow again."""

    launch: Launch
    version: str
    decision_list: str

    def signed(self, by: Author) -> "Restart":
        return dataclasses.replace(self, launch=dataclasses.replace(self.launch, by=by))

    def start(self, backend: Backend) -> Execution:
        return start(backend.swf, backend.domain, self.version, self.launch, self.decision_list)


def retry(
    record: Record, tasks: Sequence[str], by: Author, attempt: int | None = None
) -> list[Node] | Restart:
    """Return the tasks that were signalled or, for a closed workflow, how to start it again.

    There are none if it only lets a workflow move that waits for its release.
    With `attempt`, that must be each named task's latest.
    """
    graph = record.workflow.graph
    nodes = checked(record, names.RETRY_SIGNAL, tasks) or graph.in_state(State.FAILED)
    if record.has_ended:
        return restart(record, retried=nodes)
    if not nodes and record.workflow.release.lacking:
        send(record, names.RETRY_SIGNAL, [graph.root], by)
        return []
    if not nodes:
        refuse_unless_open(record)
        hint = ": name a task to end its backoff" if graph.counts[State.BACKOFF] else ""
        raise LuigiSwfError(f"{record.workflow_id} is running and has no failed task{hint}")
    for node in nodes:
        if attempt not in (None, node.tries.attempts):
            raise LuigiSwfError(
                f"the latest attempt of {node.id} is {node.tries.attempts}, not {attempt}"
            )
        if node.state not in RETRIABLE and (attempt or node.tries.extra_attempts):
            raise LuigiSwfError(f"{node.id} is being retried already: it is {node.state.value}")
    try:
        send(record, names.RETRY_SIGNAL, nodes, by)
    except LuigiSwfError:
        if record.workflow.run.ending is not Ending.FAILED:
            raise
        return restart(record, retried=nodes)  # It has closed over these very failures.
    return nodes


def catch_up_if_closed(record: Record) -> None:
    """Send an empty signal, and read the record to its end if SWF refuses that.

    A read may not yet show that a workflow has closed, but a signal's refusal does.
    """
    nothing = payload.encode({"activity": ""})
    _is_taken(record, names.WITHDRAW_SIGNAL, [nothing])


def mark_done(record: Record, tasks: Sequence[str], by: Author) -> list[Node]:
    if record.has_ended:
        raise LuigiSwfError(
            f"{record.workflow_id} has already closed ({_ending(record)}): add --start-again to "
            "start it again with these tasks marked done"
        )
    nodes = checked(record, names.MARK_DONE_SIGNAL, tasks)
    send(record, names.MARK_DONE_SIGNAL, nodes, by)
    return nodes


def restart_marked(record: Record, tasks: Sequence[str], by: Author) -> Restart:
    """Return how to start a closed workflow again, with these tasks marked beside its own marks."""
    nodes = checked(record, names.MARK_DONE_SIGNAL, tasks)
    again = restart(record, [*marks(record.workflow), *(node.id for node in nodes)])
    stale_tasks.mark(record, [node.id for node in nodes], by)
    return again


def for_rerun(record: Record) -> Restart:
    if not record.has_ended:
        raise LuigiSwfError(f"{record.workflow_id} is running: wait for it, or cancel it")
    again = launch_again(record)
    context = again.launch.context
    if successors.latest(record):
        context.unfinished = {}  # A later execution knows better.
    context.unfinished = without_jobs(context.unfinished)  # They were made from the old data.
    return again


def marks(workflow: Workflow) -> list[str]:
    """Return the ids of the marked tasks, with those that planning has not got to."""
    nodes = workflow.graph.by_id
    unmet = [each for each in workflow.context.whole.get("marked", ()) if each not in nodes]
    return [*(node.id for node in workflow.graph.in_state(State.MARKED)), *unmet]


def can_restart(record: Record) -> bool:
    workflow = record.workflow
    is_complete = workflow.run.ending is Ending.COMPLETED
    return record.has_ended and (
        not is_complete or _left_work_in_reach(workflow) or bool(left_undone(workflow))
    )


def checked(record: Record, signal: str, tasks: Sequence[str]) -> list[Node]:
    nodes = find_tasks(record.workflow.graph, tasks)
    for node in nodes:
        # Whatever was running in a closed workflow has stopped.
        if reason := objection(names.RETRY_SIGNAL if record.has_ended else signal, node):
            raise LuigiSwfError(reason)
    return nodes


def send(record: Record, signal: str, nodes: list[Node], by: Author) -> None:
    """Send a signal about these tasks, or raise if the workflow has closed.

    A retry names the failures that the record shows, so sending it twice does no more.
    """
    refuse_unless_open(record)
    before = _standing(record, nodes)
    texts = _inputs(authors.line(by), [line_for(signal, node) for node in nodes])
    # If they have changed, the signal has arrived, and SWF refused its repeat after a lost reply.
    if not _is_taken(record, signal, texts) and _standing(record, nodes) == before:
        refuse_unless_open(record)


def _is_taken(record: Record, signal: str, texts: Iterable[str]) -> bool:
    """Send the signals. If the workflow has closed, bring the record up to its end."""
    execution = record.execution
    try:
        for text in texts:
            execution.signal(signal, text)
    except ServiceError as error:
        if not (error.__cause__ and aws.is_unknown(error.__cause__)):
            raise
        record.refresh_to_its_end()
        return False
    return True


def _standing(record: Record, nodes: list[Node]) -> list[tuple[int, bool]]:
    latest = (record.workflow.graph.by_id.get(node.id, node) for node in nodes)
    return [(node.tries.extra_attempts, node.state is State.MARKED) for node in latest]


def refuse_unless_open(record: Record) -> None:
    if record.has_ended:
        raise LuigiSwfError(
            f"{record.workflow_id} has closed meanwhile ({_ending(record)}), so nothing was done"
        )
    if record.workflow.course.cancel_requested:
        raise LuigiSwfError(f"{record.workflow_id} is being cancelled, so nothing was done")
    if record.workflow.stopping:
        raise LuigiSwfError(f"{record.workflow_id} is closing: try again once it has closed")


def _inputs(author: str, all_lines: list[str]) -> Iterator[str]:
    lines, size = [author], len(author)
    for line in all_lines:
        units = len(line.encode("utf-16-le")) // 2 + 1
        if size + units > PAYLOAD_CHARS:
            yield "\n".join(lines)
            lines, size = [author], len(author)
        lines.append(line)
        size += units
    yield "\n".join(lines)


def restart(record: Record, marked: Sequence[str] = (), retried: Sequence[Node] = ()) -> Restart:
    workflow = record.workflow
    if not can_restart(record):
        has_skipped = any(workflow.graph.counts[state] for state in BAD)
        why = "the tasks that needed its failed ones did without them" if has_skipped else ""
        raise LuigiSwfError(f"{record.workflow_id} completed: {why or 'there is nothing to retry'}")
    if (later := successors.restart_of(record)) and not stale_tasks.holds_tasks(record):
        raise LuigiSwfError(
            f"this execution has been started again already, as the run {later.run_id} "
            f"({later.status}): without --run-id, commands mean the latest"
        )
    again = launch_again(record, marked)
    stale_tasks.go_on(record, again.launch.context)
    left = again.launch.context.unfinished
    for node in retried:
        if node.tries.failure and node.tries.failure.asks_a_person and node.id in left:
            left[node.id]["must_run"] = True
    return again


def launch_again(record: Record, marked: Sequence[str] = ()) -> Restart:
    workflow, launch = record.workflow, record.workflow.launch
    if private := [*(launch.root.ref or {}).get("private", ()), *launch.withheld]:
        raise LuigiSwfError(
            f"the private value of {private[0]} was given at launch and is not stored: "
            "run the original command again"
        )
    if workflow.context.awaited:
        raise LuigiSwfError("part of its input never arrived: run the original command again")
    context = RunContext(**workflow.context.whole)
    context.defaults = pins.released(context.defaults)
    large = (launch.root.ref or {}).get("large", {}).values()
    context.rerun, context.marked = {}, list(marked)
    context.unfinished = unfinished(workflow)
    launch = dataclasses.replace(
        launch,
        context=context,
        values={name: workflow.context.values[name] for name in large},
        wf_run_id=workflow.wf_run_id,
        by={},
        origin={"after": record.run_id},
        continued=None,
        parcel="",
        flags_digest="",
        code={},
        is_solitary=False,
    )
    return Restart(launch, workflow.run.version, workflow.run.start["taskList"]["name"])


def _left_work_in_reach(workflow: Workflow) -> bool:
    """Tell whether planning would find a failed task, which needs only wrappers above it."""
    stack, seen = [workflow.graph.root], set()
    while stack:
        node = stack.pop()
        if node.state in BAD:
            return True
        if node.options.wrapper and node not in seen:
            seen.add(node)
            stack += node.deps
    return False


def _ending(record: Record) -> str:
    return record.workflow.run.ending.value if record.workflow.run.ending else ""
