"""Say why a task, or a whole workflow, is not moving."""

import math
from typing import NamedTuple

from luigi_swf._client.queues import BUSY, DEAD, SILENCE_SECONDS
from luigi_swf._client.reading.record import Record
from luigi_swf._protocol import names
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.plan import MUTEX
from luigi_swf._protocol.sharing import SHARED
from luigi_swf._state.execution.graph.node import Gate, Node, awaited_thing
from luigi_swf._state.execution.graph.task_states import AWAITING, BAD, SETTLED, State
from luigi_swf._state.execution.parts.activity import Activity


class Wait(NamedTuple):
    kind: str  # as in docs/reference/commands.md
    text: str
    until: float | None = None
    since: float | None = None


class Waits:
    def __init__(self, record: Record, now: float) -> None:
        self._workflow = workflow = record.workflow
        self._has_ended = record.has_ended
        jobs = workflow.activities.outside_jobs
        self._holders = {name: node.id for node in jobs for name, _ in node.options.holds}
        self._untaken: set[Node] = set()
        self._planners: dict[Node, Activity] = {}
        self._behind: dict[Node, Activity] = {}  # in a group that has begun
        queued_since: dict[str, float] = {}
        for activity in workflow.activities.open.values():
            self._holders.update((name, activity.nodes[0].id) for name in activity.holds)
            if activity.started_at is None:
                self._untaken.update(activity.members)
                queued_since.setdefault(activity.task_list, activity.scheduled_at)
            elif activity.kind is JobKind.PLAN or activity.planned:
                self._planners.update(dict.fromkeys(activity.nodes, activity))
            elif activity.group:
                self._behind.update(dict.fromkeys(activity.group.waiting, activity))
        self._lost = {
            node for each in workflow.activities.lost_groups.values() for node in each.members
        }
        quiet_from = now - SILENCE_SECONDS
        # Only the other workflows can tell whether these are busy or dead.
        quiet = [
            name
            for name, since in queued_since.items()
            if not (self._has_ended or name == names.alert_list(workflow.launch.only_list))
            and workflow.activities.queued_by_list[name] == workflow.activities.by_list[name]
            and max(since, _last_sign(record.journal.latest_on_list.get(name))) < quiet_from
        ]
        queues = record.backend.open_workflows.queues(now) if quiet else {}
        self.busy_lists = [name for name in quiet if name in queues and queues[name].state == BUSY]
        self.dead_lists = [name for name in quiet if name in queues and queues[name].state == DEAD]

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
        if self._workflow.is_paused and node.state in (State.READY, State.UNPLANNED):
            return Wait("paused", "waits for the pause to end")
        if node.state is State.READY:
            if (days := self._workflow.launch.backfill) and self._workflow.open_days.holds_back(
                node
            ):
                return Wait(
                    "scheduling", f"waits for its {days.unit}'s turn (--at-once {days.at_once})"
                )
            if text := self._workflow.membership.reruns.waiting.get(node):
                return Wait("execution", text)
            if node.output.running_in:
                return Wait("execution", f"waits for the workflow {node.output.running_in}")
            if (
                node.holds
                and (name := self._workflow.graph.list_of(node))
                in self._workflow.task_lists.stalled
            ):
                return Wait("task-list", f"waits for a worker on the task list {name}")
            return self._for_holds(node) or self._for_turn(node)
        if node in self._untaken:
            return self._for_worker(self._workflow.graph.list_of(node))
        if node in self._lost:
            return Wait("task-list", "waits for a worker to see how far its lost group got")
        if group := self._behind.get(node):
            return Wait("task-list", f"is in a group that {group.worker} is running")
        if planner := self._planners.get(node):
            so_far = f": {planner.planned:,} tasks so far" if planner.planned else ""
            return Wait("planning", f"is being planned by {planner.worker}{so_far}")
        if node.state in (State.UNPLANNED, State.PLANNING):
            return Wait("planning", "waits for planning")
        return None

    def _for_holds(self, node: Node) -> Wait | None:
        for name, amount in node.holds:
            used, capacity = (
                self._workflow.activities.held.get(name, 0),
                self._workflow.capacity(name),
            )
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
        if (
            node.gate in (Gate.CLAIMABLE, Gate.CLOSED)
            and shared
            and workflow.membership.has_company
        ):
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
        return Wait("scheduling", "waits to be scheduled")

    def _for_worker(self, task_list: str) -> Wait:
        if task_list in self.dead_lists:
            return Wait(
                "task-list", f"queued on {task_list}, a task list that nobody seems to poll"
            )
        if task_list in self.busy_lists:
            return Wait(
                "task-list", f"queued on {task_list}, whose workers are busy with other workflows"
            )
        if self._workflow.launch.only_list:
            return Wait("task-list", "waits for a free worker")
        return Wait("task-list", f"waits for a worker on the task list {task_list}")


def _last_sign(activity: Activity | None) -> float:
    return (activity.ended_at or activity.started_at or 0) if activity else 0


def _and_more(node: Node, count: int) -> str:
    return node.id if count == 1 else f"{node.id} and {count - 1:,} more"
