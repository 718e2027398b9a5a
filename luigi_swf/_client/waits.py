"""Say why a task, or a whole workflow, is not moving."""

import math
from typing import NamedTuple

from luigi_swf._client.queues import SILENCE_SECONDS
from luigi_swf._client.reading.record import Record
from luigi_swf._client.shown_states import ShownStates
from luigi_swf._protocol import names
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.plan import MUTEX
from luigi_swf._protocol.sharing import SHARED
from luigi_swf._state.execution.graph.node import Gate, Node, awaited_thing
from luigi_swf._state.execution.graph.task_states import AWAITING, BAD, SETTLED, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.follower import has_ended


class Wait(NamedTuple):
    kind: str  # as in docs/reference/commands.md
    text: str
    until: float | None = None
    since: float | None = None


class Waits:
    def __init__(
        self, workflow: Workflow, states: ShownStates, lacks_decider: bool = False
    ) -> None:
        self._workflow, self._in_doubt = workflow, states.in_doubt
        self._has_ended, self._lacks_decider = has_ended(workflow), lacks_decider
        jobs = workflow.activities.outside_jobs
        self._holders = {name: node.id for node in jobs for name, _ in node.options.holds}
        self._untaken: dict[Node, Activity] = {}
        self._planners: dict[Node, Activity] = {}
        self._behind: dict[Node, Activity] = {}  # in a group that has begun
        for activity in workflow.activities.open.values():
            self._holders.update((name, activity.nodes[0].id) for name in activity.holds)
            if activity.started_at is None:
                self._untaken.update(dict.fromkeys(activity.members, activity))
            elif activity.kind is JobKind.PLAN or activity.planned:
                self._planners.update(dict.fromkeys(activity.nodes, activity))
            elif activity.group:
                self._behind.update(dict.fromkeys(activity.group.waiting, activity))

    def of(self, node: Node) -> Wait | None:
        if node.state is State.BLOCKED:
            culprit = next(dep for dep in node.deps if dep.state in BAD)
            return Wait("dependency", f"blocked by {_and_more(culprit, node.bad_deps)}")
        if self._has_ended:
            return None
        if node.state is State.WAITING and node.open_deps:
            first = next(dep for dep in node.deps if dep.state not in SETTLED)
            noun = "dependency" if node.open_deps == 1 else "dependencies"
            return Wait("dependency", f"waits for its {noun} {_and_more(first, node.open_deps)}")
        if node.state in AWAITING and node.wait:
            kind = "data" if node.state is State.AWAITING_DATA else "job"
            return Wait(kind, awaited_thing(node), node.wait.until, node.wait.since)
        if node.state is State.BACKOFF:
            return Wait(
                "backoff", f"in backoff after attempt {node.tries.attempts}", node.tries.due
            )
        if self._workflow.stopping and node.state in (State.READY, State.UNPLANNED):
            return Wait("scheduling", "will not start, as the workflow is stopping")
        is_held = node.state in (State.READY, State.UNPLANNED) or node in self._in_doubt
        if self._workflow.is_paused and is_held:
            return Wait("paused", "waits for the pause to end")
        if node.state is State.READY:
            return self._before_holds(node) or self._for_holds(node) or self._for_turn(node)
        if untaken := self._untaken.get(node):
            return self._for_worker(untaken.task_list, to_plan=untaken.kind is JobKind.PLAN)
        if lost := self._in_doubt.get(node):
            text = self._for_worker(lost.task_list).text
            return Wait("task-list", f"{text}, to see how far its lost group got")
        if group := self._behind.get(node):
            text = f"is in a group that {group.worker} is running, and may have run already"
            return Wait("task-list", text)
        if planner := self._planners.get(node):
            so_far = f": {planner.planned:,} tasks so far" if planner.planned else ""
            return Wait("planning", f"is being planned by {planner.worker}{so_far}")
        if node.state in (State.UNPLANNED, State.PLANNING):
            return self._behind_others(node) or Wait("planning", "waits for planning")
        return None

    def _before_holds(self, node: Node) -> Wait | None:
        """Return what keeps a ready task from even asking for its mutex and resources."""
        workflow = self._workflow
        if (days := workflow.launch.backfill) and workflow.open_days.holds_back(node):
            return Wait("scheduling", f"waits for its {days.unit}'s turn, {days.at_once} at once")
        if text := workflow.membership.reruns.waiting.get(node):
            return Wait("execution", text)
        if node.output.running_in:
            return Wait("execution", f"waits for the workflow {node.output.running_in}")
        if node.holds and (name := workflow.graph.list_of(node)) in workflow.task_lists.stalled:
            return Wait("task-list", f"waits for a worker on the task list {name}")
        return None

    def _for_holds(self, node: Node) -> Wait | None:
        for name, amount in node.holds:
            used = self._workflow.activities.held.get(name, 0)
            capacity = self._workflow.capacity(name)
            is_set = name in self._workflow.membership.overrides
            if not (used or is_set) or used + amount <= capacity:
                continue
            shown = node.options.name_of_hold(name)
            if name.startswith(MUTEX):
                return Wait("mutex", f"waits for the mutex {shown}, held by {self._holders[name]}")
            share = f"{used:g} of {capacity:g} in use"
            return Wait("resource", f"waits for the resource {shown}, {share}")
        return None

    def _for_turn(self, node: Node) -> Wait:
        workflow = self._workflow
        shared = [name for name, _ in node.holds if workflow.membership.modes.get(name) == SHARED]
        needs_a_claim = node.gate in (Gate.CLAIMABLE, Gate.CLOSED)
        if needs_a_claim and shared and workflow.membership.has_company:
            name = node.options.name_of_hold(shared[0])
            return Wait("resource", f"waits for the resource {name}, which other workflows use too")
        if workflow.tasks_under_way >= (workflow.launch.max_running or math.inf):
            return Wait(
                "scheduling", f"waits, as only {workflow.launch.max_running} may run at a time"
            )
        if node.gate is Gate.CLOSED and node in workflow.membership.unanswered:
            return Wait(
                "execution", "waits for the other open workflows' deciders to say if they have it"
            )
        return self._behind_others(node) or Wait("scheduling", "waits to be scheduled")

    def _behind_others(self, node: Node) -> Wait | None:
        """The decider queues little more than is taken, so the rest wait for the same workers."""
        task_list = self._workflow.graph.list_of(node)
        if self._workflow.activities.queued_by_list[task_list]:
            return self._for_worker(task_list, to_plan=node.state is State.UNPLANNED)
        return Wait("scheduling", "waits for a decider") if self._lacks_decider else None

    def _for_worker(self, task_list: str, to_plan: bool = False) -> Wait:
        is_local = self._workflow.launch.only_list
        worker = "a free worker" if is_local else f"a worker on the task list {task_list}"
        return Wait("task-list", f"waits for {worker}" + ", to plan it" * to_plan)


def quiet_lists(record: Record, now: float) -> list[str]:
    """Return the task lists that have long taken none of this workflow's queued work.

    To tell whether they are busy or dead would take a read of every open workflow.
    """
    workflow, activities = record.workflow, record.workflow.activities
    queued_since: dict[str, float] = {}
    for activity in activities.open.values():
        if activity.started_at is None:
            queued_since.setdefault(activity.task_list, activity.scheduled_at)
    return [
        name
        for name, since in queued_since.items()
        if name != names.alert_list(workflow.launch.only_list)
        and activities.queued_by_list[name] == activities.by_list[name]
        and max(since, _last_sign(record.journal.latest_on_list.get(name))) < now - SILENCE_SECONDS
    ]


def _last_sign(activity: Activity | None) -> float:
    return (activity.ended_at or activity.started_at or 0) if activity else 0


def _and_more(node: Node, count: int) -> str:
    return node.id if count == 1 else f"{node.id} and {count - 1:,} more"
