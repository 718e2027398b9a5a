"""The tasks that could run now, kept so that a decision need not look at the rest."""

import bisect
import heapq
from collections.abc import Iterator
from typing import NamedTuple

from luigi_swf._state.execution.graph.node import Node

_Slot = tuple[float, int, int, Node]


class Lane(NamedTuple):
    """Tasks in one lane wait for the same things, so one check holds them all back."""

    task_list: str
    holds: tuple[tuple[str, float], ...]
    batch: str | None
    family: str | None  # if its tasks may be grouped
    is_granted: bool = False  # by the broker, so others may be waiting for them


class ReadyQueue:
    def __init__(self) -> None:
        self.lanes: dict[Lane, list[_Slot]] = {}
        # For each task list, its lanes in the order of their first tasks.
        self.heads: dict[str, list[tuple[float, int, Lane]]] = {}

    def add(self, node: Node, lane: Lane) -> None:
        heap = self.lanes.setdefault(lane, [])
        head = heap[0] if heap else None
        heapq.heappush(heap, (-node.priority, node.index, node.queue_version, node))
        self._rank(lane, head)

    def remove(self, node: Node, lane: Lane) -> None:
        node.queue_version += 1
        heap = self.lanes[lane]
        head = heap[0]
        while heap and heap[0][2] != heap[0][3].queue_version:
            heapq.heappop(heap)
        self._rank(lane, head)

    def _rank(self, lane: Lane, old_head: _Slot | None) -> None:
        heap = self.lanes[lane]
        if heap and heap[0] is old_head:
            return
        heads = self.heads.setdefault(lane.task_list, [])
        if old_head:
            del heads[bisect.bisect_left(heads, old_head[:2])]
        if heap:
            bisect.insort(heads, (heap[0][0], heap[0][1], lane))
        else:
            del self.lanes[lane]
        if not heads:
            del self.heads[lane.task_list]

    def in_order(self, lane: Lane) -> Iterator[Node]:
        """Yield a lane's tasks by priority, lazily and without changing the queue."""
        heap = self.lanes[lane]
        frontier = [(heap[0], 0)]
        while frontier:
            (_, _, queue_version, node), position = heapq.heappop(frontier)
            if queue_version == node.queue_version:
                yield node
            for child in range(2 * position + 1, min(2 * position + 3, len(heap))):
                heapq.heappush(frontier, (heap[child], child))
