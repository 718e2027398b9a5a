"""Read from a workflow's history how tasks were planned, for a host that did not plan them."""

import math
import threading
import time
from typing import Any

from luigi_swf._protocol.job import WorkflowJob
from luigi_swf._protocol.lineage import Lineage, PlannedTask
from luigi_swf._protocol.worker_info import WorkerInfo
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import GOOD, NOT_PLANNED, State
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.follower import Follower
from luigi_swf._swf import aws
from luigi_swf._swf.history import HistoryLags, may_be_lag
from luigi_swf._swf.retry import retry
from luigi_swf.worker.host.channel import LineageWanted

_READ_SECONDS = 600


class Lineages:
    """Answers one host's questions about the plan. It reads again only when the graph has grown."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._follower: Follower | None = None
        self._workflow: Workflow | None = None
        self._told: set[str] = set()  # tasks and large values that the host has
        self._listed: set[str] = set()  # tasks that it knows by name
        self._listed_at = 0  # the graph's revision then
        self.unanswered_at = -math.inf  # when the latest read was left unanswered, if it was

    def answer(
        self, swf: Any, job: WorkflowJob, info: WorkerInfo, wanted: LineageWanted
    ) -> Lineage:
        with self._lock:
            try:
                workflow = retry(lambda: self._read(swf, job, info), self._may_pass, _READ_SECONDS)
            except Exception as error:
                self._follower = self._workflow = None
                return Lineage(problem=f"The worker cannot read the plan: {aws.explain(error)}")
            self.unanswered_at = -math.inf
            lineage = _lineage(workflow, wanted.tasks, set() if wanted.everything else self._told)
            if wanted.everything:
                lineage.context, lineage.code = workflow.context.whole, workflow.release.code
                _list_the_plan(workflow.graph.nodes if wanted.tasks else [], set(), lineage)
            elif self._listed_at != workflow.graph.revision:
                self._listed_at = workflow.graph.revision
                _list_the_plan(workflow.graph.nodes, self._listed, lineage)
            return lineage

    def free_memory(self) -> None:
        with self._lock:
            self._follower = self._workflow = None

    def _may_pass(self, error: Exception) -> bool:
        may_pass = may_be_lag(error) or aws.may_pass(error)
        self.unanswered_at = time.monotonic() if may_pass else -math.inf
        return may_pass

    def _read(self, swf: Any, job: WorkflowJob, info: WorkerInfo) -> Workflow:
        if self._workflow and _covers(self._workflow, job):
            is_context_known = "digest" not in job.context
            if is_context_known or job.context == self._workflow.context.for_jobs:
                return self._workflow
        # The follower moves on by itself when the workflow continues as new.
        self._follower = self._follower or Follower(swf, info.domain, info.workflow_id, info.run_id)
        self._workflow = self._follower.refresh()
        if not _covers(self._workflow, job):
            raise HistoryLags("SWF has yet to return the history up to this job")
        return self._workflow


def _covers(workflow: Workflow, job: WorkflowJob) -> bool:
    graph = workflow.graph
    return (
        not (workflow.chain.restoring or workflow.context.awaited)
        and workflow.release.generation >= job.generation
        and len(workflow.release.code) >= job.release.get("size", 0)
        and graph.revision >= job.revision
        and all(task_id in graph.by_id for task_id in job.tasks)
    )


def _lineage(workflow: Workflow, task_ids: list[str], told: set[str]) -> Lineage:
    graph, lineage = workflow.graph, Lineage()
    stack = [graph.by_id[task_id] for task_id in task_ids]
    told.difference_update(task_ids)
    stack += [graph.root] if task_ids else []
    while stack:
        node = stack.pop()
        if node.id in told:
            continue
        planned = _planned(workflow, node)
        lineage.tasks.append(planned)
        large = set((planned.ref or {}).get("large", {}).values()) - told
        lineage.values |= {name: workflow.context.values[name] for name in large}
        told.update(large, [node.id])
        stack += node.dependants
    return lineage


def _list_the_plan(nodes: list[Node], listed: set[str], lineage: Lineage) -> None:
    for node in nodes:
        if (
            node.state in NOT_PLANNED
            or node.planning.broken
            or node.planning.is_left_behind
            or node.id in listed
        ):
            continue
        listed.add(node.id)
        is_real = not (node.options.wrapper or node.options.is_passed)
        if is_real and (node.output.found_complete or node.state is State.COMPLETE):
            lineage.complete.append(node.id)
        else:
            is_returned = all(not (p.yields or p.options.fixed_requires) for p in node.dependants)
            lineage.expanded[node.id] = None if is_returned else node.ref


def _planned(workflow: Workflow, node: Node) -> PlannedTask:
    # Only a task that has yielded has dependencies beyond those that it requires.
    yielders = {
        each.id: None for each in node.dependants if each.yields and node not in each.required
    }
    return PlannedTask(
        id=node.id,
        ref=node.ref,
        anchor=node.anchor,
        task_list=node.options.task_list,
        is_finished=node.state in GOOD,
        required_by=[each.id for each in node.dependants if each.id not in yielders],
        yielded_by=list(yielders),
        order=node.index,
    )
