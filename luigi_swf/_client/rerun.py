"""Work out which tasks a rerun is for."""

from collections.abc import Sequence
from dataclasses import dataclass

from luigi_swf._client import earlier, steering
from luigi_swf._client.record import Record
from luigi_swf._client.task_names import find_tasks
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import Entry
from luigi_swf.decider.graph import Graph
from luigi_swf.decider.lookup import Lookup
from luigi_swf.decider.node import Node
from luigi_swf.decider.task_states import NOT_PLANNED, State
from luigi_swf.errors import LuigiSwfError


@dataclass
class Rerun:
    restart: steering.Restart
    tasks: list[Node]  # those that will run, the lowest first
    unseen: list[str]  # tasks that were complete whenever they were planned, so may hide dependants
    has_left_some_out: bool  # of the workflow's executions, which may hold dependants too


def prepare(record: Record, names: Sequence[str], is_downstream: bool, is_forced: bool) -> Rerun:
    if not record.has_ended:
        raise LuigiSwfError(f"{record.workflow_id} is running: wait for it, or cancel it")
    executions = earlier.Executions(record)
    nodes, deps, unseen = _whole_graph(record, executions)
    is_cut = is_downstream and executions.has_left_some_out
    known: Json = {task_id: {"ref": node.ref, "parents": []} for task_id, node in nodes.items()}
    for parent, task_ids in deps.items():
        for task_id in task_ids:
            known[task_id]["parents"].append(parent)
    named = [_find(record.workflow.graph, nodes, unseen, name) for name in names]
    # What an earlier rerun has left undone is still stale.
    left = steering.still_stale(last).get("again", ()) if (last := executions.last_rerun()) else ()
    chosen = [*named, *(task_id for task_id in left if task_id in nodes)]
    chosen = list(steering.paths_to(chosen, known)) if is_downstream else chosen
    again = [each for each in dict.fromkeys(chosen) if not _is_idle(nodes[each])]
    if not again:
        hint = "" if is_downstream else ": add --downstream for the tasks that need it"
        raise LuigiSwfError(
            f"{named[0]} is a wrapper or external, so there is nothing to run{hint}"
        )
    stale: Json = {"again": again, "paths": steering.paths_to(again, known), "force": is_forced}
    hiding = [each for each in unseen if each not in stale["paths"] and each not in named]
    restart = steering.launch_again(record, stale)
    return Rerun(restart, [nodes[each] for each in again], hiding if is_downstream else [], is_cut)


def _is_idle(node: Node) -> bool:
    return node.options.does_nothing or node.options.wrapper


def _find(latest: Graph, nodes: dict[str, Node], unseen: list[str], name: str) -> str:
    if Lookup(latest).find(name):
        return find_tasks(latest, [name])[0].id
    whole = Graph(only_list=None)
    for node in nodes.values():
        whole.add(Entry(node.id, node.options, params=node.params_text), node.state)
    if not Lookup(whole).find(name) and unseen:
        raise LuigiSwfError(
            f"no execution of this workflow has planned {name!r}. If it is below a task that was "
            f"always complete, such as {unseen[0]}, name that task or the workflow that made it"
        )
    return find_tasks(whole, [name])[0].id


def _whole_graph(
    record: Record, executions: earlier.Executions
) -> tuple[dict[str, Node], dict[str, dict[str, None]], list[str]]:
    """Return tasks, their dependencies, and the tasks whose dependencies nobody has seen.

    Planning stops at a complete task, and a Range task requires other tasks every night. So the
    other executions fill in what is below those.
    """
    latest = record.workflow
    nodes = {latest.graph.root.id: latest.graph.root}
    deps: dict[str, dict[str, None]] = {}
    unseen = set(nodes)
    ranges: set[str] = set()
    for workflow in executions:
        # A retry or a rerun has only a part of what a Range task or a yield first gave.
        is_same_work = workflow.wf_run_id == latest.wf_run_id
        wanted = nodes if is_same_work else unseen | ranges
        stack = [n for n in workflow.graph.nodes if n.id in wanted]
        visited = set(stack)
        while stack:
            node = stack.pop()
            if "partial" in nodes[node.id].ref or nodes[node.id].options.is_passed:
                nodes[node.id] = node
            if node.options.fixed_requires:
                ranges.add(node.id)
            if _shows_its_deps(node):
                unseen.discard(node.id)
            deps.setdefault(node.id, {}).update(dict.fromkeys(dep.id for dep in node.deps))
            for dep in node.deps:
                if dep.id not in nodes:
                    nodes[dep.id] = dep
                    unseen.add(dep.id)
                if dep not in visited and (is_same_work or dep.id in unseen):
                    visited.add(dep)
                    stack.append(dep)
        has_seen_the_start = not is_same_work or workflow.first_run_id == latest.wf_run_id
        if has_seen_the_start and not (unseen or ranges):
            break
    return nodes, deps, sorted(unseen)


def _shows_its_deps(node: Node) -> bool:
    if node.state in NOT_PLANNED or node.broken or node.options.is_passed:
        return False
    if node.options.wrapper:
        return bool(node.deps) or not node.options.fixed_requires
    return node.options.does_nothing or not (node.state is State.COMPLETE or node.found_complete)
