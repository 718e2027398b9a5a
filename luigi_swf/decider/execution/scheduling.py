"""Choose what to schedule next."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import islice

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.ready import Lane
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts.outbox import Channel
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf.decider.execution import fairness, grouping, jobs
from luigi_swf.decider.execution.reply import Reply

_TASKS_PER_ACTIVITY = 1_000
_NOTICES_PER_DIGEST = 20_000
_UNRUNNABLE_PER_REPLY = 100
_TOO_LARGE = "The task's parameters and context do not fit SWF's input limit, even compressed"


def schedule_carried(workflow: Workflow, reply: Reply) -> None:
    """They count as open already, and must go on even if the workflow is paused or stopping."""
    for key in workflow.activities.to_carry:
        if not reply.has_bytes():
            break
        reply.add("ScheduleActivityTask", **jobs.carry(workflow, workflow.activities.open[key]))


def schedule_notifications(workflow: Workflow, reply: Reply) -> None:
    for name, channel in workflow.outbox.channels.items():
        if workflow.activities.by_channel[name] or not channel.notices:
            continue
        is_idle = workflow.course.is_decided or workflow.course.window_ends
        if not is_idle and not channel.misses and channel.quiet_until > workflow.now:
            reply.wake_at(channel.quiet_until)
        elif reply.can_schedule():
            if decision := _notification(workflow, name, channel, len(reply.decisions)):
                reply.schedule(decision)
            else:
                reply.add("RecordMarker", markerName=names.UNSENT_MARKER, details=name)
                reply.wake_at(workflow.now)


def _notification(workflow: Workflow, name: str, channel: Channel, serial: int) -> Json | None:
    """One activity makes one digest, so it takes all that waits, however long the errors are."""
    build = partial(jobs.notify, workflow, name, serial=serial)
    fitting = jobs.largest_that_fits(channel.notices[:_TASKS_PER_ACTIVITY], build)
    if fitting and fitting[0] == len(channel.notices):
        return fitting[1]
    decision = build(channel.notices[:_NOTICES_PER_DIGEST], carries=False)
    return decision if payload.fits(decision["input"]) else None


def schedule_tasks(workflow: Workflow, reply: Reply) -> None:
    unrunnable: list[tuple[int, str]] = []
    # The broker must know of us first, or it could forget what is finished while we plan.
    if workflow.membership.is_answered:
        _schedule_plans(workflow, reply, unrunnable)
    _find_workers(workflow, reply)
    _schedule_surveys(workflow, reply)
    if not workflow.launch.is_preview:
        fairness.watch_for_stalls(workflow, reply, _schedule_attempts(workflow, reply, unrunnable))
    if unrunnable:
        details = payload.encode({"tasks": unrunnable[:_UNRUNNABLE_PER_REPLY]})
        reply.add("RecordMarker", markerName=names.UNRUNNABLE_MARKER, details=details)
        reply.wake_at(workflow.now)


def _schedule_plans(workflow: Workflow, reply: Reply, unrunnable: list[tuple[int, str]]) -> None:
    for task_list, unplanned in workflow.graph.unplanned.items():
        rest = iter(unplanned.values())
        nodes: list[Node] = []
        while reply.list_has_room(task_list):
            nodes += islice(rest, _TASKS_PER_ACTIVITY - len(nodes))
            if not nodes or not reply.can_schedule():
                break
            on_list = workflow.home_list if nodes[0] is workflow.graph.root else task_list
            build = partial(jobs.plan, workflow, task_list=on_list, serial=len(reply.decisions))
            if fitting := jobs.largest_that_fits(nodes, build):
                reply.schedule(fitting[1])
                del nodes[: fitting[0]]
            else:
                unrunnable.append((nodes.pop(0).index, _TOO_LARGE))


def _find_workers(workflow: Workflow, reply: Reply) -> None:
    """Queue an empty plan job on each stalled list, to learn when a worker comes."""
    for name in workflow.task_lists.stalled:
        if not workflow.activities.queued_by_list[name] and reply.can_schedule():
            reply.schedule(jobs.plan(workflow, [], name, len(reply.decisions)))


def _schedule_surveys(workflow: Workflow, reply: Reply) -> None:
    if workflow.now < workflow.membership.frozen_until:
        return  # A lost worker may still be at work.
    for lost in workflow.activities.lost_groups.values():
        if lost.group and not lost.group.is_surveyed and reply.can_schedule():
            reply.schedule(jobs.survey(workflow, lost))


def _schedule_attempts(
    workflow: Workflow, reply: Reply, unrunnable: list[tuple[int, str]]
) -> list[Lane]:
    """Schedule ready tasks, the highest priority first, and return the lane of each attempt.

    Ready tasks are kept in lanes (see `ready.py`), and this merges the lanes with a heap. A lane
    whose mutex or resource is taken is dropped whole, so its tasks cost nothing.
    """
    graph, slots = workflow.graph, workflow.launch.slots
    scheduled: list[Lane] = []
    taken: Counter[str] = Counter()
    grouped: Counter[Lane] = Counter()
    streams: dict[Lane, Iterator[Node]] = {}
    unopened = {name: iter(lanes) for name, lanes in graph.ready.heads.items()}
    # There may be thousands of lanes, so the heap starts with only the best one of each task list.
    # Its tasks are read, and the list's next lane is added, when it first comes off the heap.
    heads: list[tuple[float, int, Lane, list[Node]]] = [
        (*next(lanes), []) for lanes in unopened.values()
    ]
    heapq.heapify(heads)
    while heads and len(unrunnable) < _UNRUNNABLE_PER_REPLY:
        _, _, lane, nodes = heapq.heappop(heads)
        name = lane.task_list
        is_held_back = not lane.is_granted and fairness.has_queued_enough(workflow, reply, name)
        # A lane of granted tasks may still follow one that is held back.
        if not reply.list_has_room(name) or (is_held_back and not workflow.membership.claims):
            continue
        if not nodes and (following := next(unopened[lane.task_list], None)):
            heapq.heappush(heads, (*following, []))
        if is_held_back or not _is_free(workflow, lane, taken):
            continue
        is_trial = grouping.is_promising(workflow, lane)
        size = workflow.family_times.group_size(lane.family or "") if is_trial else 1
        if is_trial and grouping.has_queued_enough(workflow, reply, lane, size):
            continue
        if not nodes:
            streams[lane] = graph.ready.in_order(lane)
            nodes.append(next(streams[lane]))
        # A local run queues only what its slots can take, so that priorities hold exactly.
        in_flight = workflow.activities.jobs + reply.scheduled.total()
        if (slots and graph.priorities_differ and in_flight >= slots) or not reply.can_schedule():
            break
        if workflow.tasks_under_way + len(scheduled) >= (workflow.launch.max_running or math.inf):
            break
        count = grouping.share(workflow, lane, size, grouped[lane]) if is_trial else 1
        if lane.batch:
            count = min(nodes[0].options.batch_size or _TASKS_PER_ACTIVITY, _TASKS_PER_ACTIVITY)
        nodes += islice(streams[lane], max(0, count - len(nodes)))
        chosen = nodes[:count]
        if is_trial:
            chosen = grouping.members(workflow, chosen, size)
            is_trial, chosen = bool(chosen), chosen or nodes[:1]
        excess = _beyond_capacity(workflow, nodes[0])
        priority = fairness.task_priority(workflow, nodes[0], reply.scheduled[name])
        build = partial(_attempt, workflow, priority, is_trial, len(reply.decisions))
        if not excess and (fitting := jobs.largest_that_fits(chosen, build)):
            reply.schedule(fitting[1])
            reply.families[lane.family or ""] += 1
            scheduled.append(lane)
            taken.update(dict(lane.holds))
            grouped[lane] += (used := sum(n.state is State.READY for n in chosen[: fitting[0]]))
            del nodes[:used]
        else:
            unrunnable.append((nodes.pop(0).index, excess or _TOO_LARGE))
        if nodes := nodes or list(islice(streams[lane], 1)):
            heapq.heappush(heads, (-nodes[0].priority, nodes[0].index, lane, nodes))
    return scheduled


def _attempt(
    workflow: Workflow, priority: int, is_trial: bool, serial: int, nodes: list[Node]
) -> Json:
    if is_trial and len(nodes) > 1:
        return jobs.group(workflow, nodes, priority, serial)
    return jobs.run(workflow, nodes, priority, is_trial)


def _is_free(workflow: Workflow, lane: Lane, taken: Counter[str]) -> bool:
    is_stalled = lane.task_list in workflow.task_lists.stalled
    if is_stalled and (lane.holds or workflow.launch.max_running):
        return False
    for name, amount in lane.holds:
        used = workflow.activities.held.get(name, 0) + taken[name]
        # Only a limit that someone has set by hand makes too large a task wait and not fail.
        waits_if_short = used or name in workflow.membership.overrides
        if waits_if_short and used + amount > workflow.capacity(name) + 1e-9:
            return False
    return True


def _beyond_capacity(workflow: Workflow, node: Node) -> str | None:
    for name, amount in node.holds:
        if amount > (capacity := workflow.capacity(name)):
            resource = node.options.name_of_hold(name)[:100]
            return f"It needs {amount:g} of {resource!r}, but [resources] allows {capacity:g}"
    return None
