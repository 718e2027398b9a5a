"""Retry, mark done and start again. A signal is checked here before it is sent."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from luigi_swf._client import earlier
from luigi_swf._client.backend import Backend
from luigi_swf._client.execution import Execution
from luigi_swf._client.record import Record
from luigi_swf._client.starting import start
from luigi_swf._client.task_names import find_tasks
from luigi_swf._protocol import names, pins
from luigi_swf._protocol.formats import NEWEST_FORMAT
from luigi_swf._protocol.launch import Launch, RunContext
from luigi_swf._protocol.limits import PAYLOAD_CHARS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import lock_key
from luigi_swf.decider.node import Node
from luigi_swf.decider.state import Ending, Workflow
from luigi_swf.decider.task_signals import objection
from luigi_swf.decider.task_states import BAD, GOOD, State
from luigi_swf.errors import LuigiSwfError, ServiceError


@dataclass(frozen=True)
class Restart:
    """How to run a closed workflow again."""

    launch: Launch
    version: str
    decision_list: str

    def start(self, backend: Backend) -> Execution:
        return start(backend.swf, backend.domain, self.version, self.launch, self.decision_list)


def retry(record: Record, tasks: Sequence[str]) -> list[Node] | Restart:
    """Return the tasks that were signalled or, for a closed workflow, how to start it again."""
    graph = record.workflow.graph
    nodes = _checked(record, names.RETRY_SIGNAL, tasks) or graph.in_state(State.FAILED)
    if record.has_ended:
        return _restart(record)
    _refuse_if_closing(record)
    if not nodes:
        hint = ": name a task to end its backoff" if graph.counts[State.BACKOFF] else ""
        raise LuigiSwfError(f"{record.workflow_id} is running and has no failed task{hint}")
    try:
        _send(record, names.RETRY_SIGNAL, nodes)
    except ServiceError:
        record.refresh()
        if not record.has_ended:
            raise
        return _restart(record)
    return nodes


def mark_done(record: Record, tasks: Sequence[str]) -> list[Node]:
    if record.has_ended:
        raise LuigiSwfError(
            f"{record.workflow_id} has already closed ({_ending(record)}), and only an open "
            "workflow's tasks can be marked done: `retry` starts it again, and "
            "swf_wf_retry_window on the root keeps a failed workflow open"
        )
    nodes = _checked(record, names.MARK_DONE_SIGNAL, tasks)
    _refuse_if_closing(record)
    _send(record, names.MARK_DONE_SIGNAL, nodes)
    return nodes


def can_restart(record: Record) -> bool:
    workflow = record.workflow
    is_complete = workflow.ending is Ending.COMPLETED
    return record.has_ended and (
        not is_complete or _left_work_in_reach(workflow) or bool(still_stale(workflow))
    )


def _checked(record: Record, signal: str, tasks: Sequence[str]) -> list[Node]:
    nodes = find_tasks(record.workflow.graph, tasks)
    for node in nodes:
        if reason := objection(signal, node):
            raise LuigiSwfError(reason)
    return nodes


def _refuse_if_closing(record: Record) -> None:
    if record.workflow.stopping:
        raise LuigiSwfError(f"{record.workflow_id} is closing: try again once it has closed")


def _send(record: Record, signal: str, nodes: list[Node]) -> None:
    execution = record.execution
    for text in _inputs(nodes):
        execution.signal(signal, text)


def _inputs(nodes: list[Node]) -> Iterator[str]:
    lines: list[str] = []
    size = 0
    for node in nodes:
        # An activity id names its task too, and it is short and has no line break.
        line = names.activity_id(node.id, 1)
        units = len(line.encode("utf-16-le")) // 2 + 1
        if size + units > PAYLOAD_CHARS:
            yield "\n".join(lines)
            lines, size = [], 0
        lines.append(line)
        size += units
    yield "\n".join(lines)


def _restart(record: Record) -> Restart:
    workflow = record.workflow
    if not can_restart(record):
        if (rerun := earlier.last_rerun(record)) and (left := still_stale(rerun).get("again")):
            raise LuigiSwfError(
                f"{record.workflow_id} completed, but a rerun before it left tasks stale: "
                f"`luigi-swf rerun` with {left[0]} and --downstream goes on with them"
            )
        has_skipped = any(workflow.graph.counts[state] for state in BAD)
        why = "the tasks that needed its failed ones did without them" if has_skipped else ""
        raise LuigiSwfError(f"{record.workflow_id} completed: {why or 'there is nothing to retry'}")
    return launch_again(record, still_stale(workflow))


def launch_again(record: Record, stale: Json) -> Restart:
    workflow, launch = record.workflow, record.workflow.launch
    if private := [*(launch.root.ref or {}).get("private", ()), *launch.withheld]:
        raise LuigiSwfError(
            f"the private value of {private[0]} was given at launch and is not stored: "
            "run the original command again"
        )
    if workflow.context.awaited:
        raise LuigiSwfError("part of its input never arrived: run the original command again")
    context = RunContext(**workflow.context.whole)
    context.defaults = pins.released(context.defaults, workflow.format)
    settings = launch.settings
    if workflow.format == 1:
        resources = {lock_key(name): amount for name, amount in settings.resources.items()}
        settings = dataclasses.replace(settings, resources=resources)
    large = (launch.root.ref or {}).get("large", {}).values()
    context.stale = stale
    context.unfinished = _unfinished(workflow, context.unfinished)
    launch = dataclasses.replace(
        launch,
        context=context,
        settings=settings,
        values={name: workflow.context.values[name] for name in large},
        wf_run_id=workflow.wf_run_id,
        continued=None,
        parcel="",
        flags_digest="",
        format=NEWEST_FORMAT,
    )
    version, task_list = workflow.start["workflowType"]["version"], workflow.start["taskList"]
    return Restart(launch, version, task_list["name"])


def still_stale(workflow: Workflow) -> Json:
    """Return what a rerun has left to do, as a RunContext has it."""
    stale, nodes = workflow.context.whole.get("stale", {}), workflow.graph.by_id
    undone = [n for n in stale.get("again", ()) if n not in nodes or nodes[n].state not in GOOD]
    # A task that tolerates failures may have run again on what was still stale.
    above = paths_to(undone, stale.get("paths", {}))
    again = [task_id for task_id in stale.get("again", ()) if task_id in above]
    return {**stale, "again": again, "paths": paths_to(again, stale["paths"])} if again else {}


def paths_to(task_ids: list[str], known: Json) -> Json:
    """Pick these tasks and all above them. Each of `known` names its "parents"."""
    found: Json = {}
    stack = list(task_ids)
    while stack:
        if (task_id := stack.pop()) not in found:
            found[task_id] = known[task_id]
            stack += found[task_id]["parents"]
    return found


def _unfinished(workflow: Workflow, earlier: Json) -> Json:
    found, perhaps_begun = dict(earlier), workflow.perhaps_begun()
    for node in workflow.graph.nodes:
        if node.state in GOOD:
            found.pop(node.id, None)
        elif (node.attempts or node in perhaps_begun) and not node.options.does_nothing:
            found[node.id] = {"ref": node.ref, "parents": [each.id for each in node.dependants]}
    return found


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
    return record.workflow.ending.value if record.workflow.ending else ""
