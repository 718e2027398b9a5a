"""The tasks that could run now, kept so that a decision need not look at the rest."""

import heapq
from collections.abc import Iterator
from typing import NamedTuple

from luigi_swf.decider.node import Node

_Place = tuple[float, int, int, Node]


class Lane(NamedTuple):
    """Tasks in one lane wait for the same things, so one check holds them all back."""

    task_list: str
    holds: tuple[tuple[str, float], ...]
    batch: str | None


class ReadyQueue:
    def __init__(self) -> None:
        self.lanes: dict[Lane, list[_Place]] = {}

    def add(self, node: Node, lane: Lane) -> None:
        place = (-node.priority, node.index, node.ticket, node)
        heapq.heappush(self.lanes.setdefault(lane, []), place)

    def remove(self, node: Node, lane: Lane) -> None:
        node.ticket += 1
        heap = self.lanes[lane]
        while heap and heap[0][2] != heap[0][3].ticket:
            heapq.heappop(heap)
        if not heap:
            del self.lanes[lane]

    def in_order(self, lane: Lane) -> Iterator[Node]:
        """Yield a lane's tasks by priority, lazily and without changing the queue."""
        heap = self.lanes[lane]
        frontier = [(heap[0], 0)]
        while frontier:
            (_, _, ticket, node), position = heapq.heappop(frontier)
            if ticket == node.ticket:
                yield node
            for child in range(2 * position + 1, min(2 * position + 3, len(heap))):
                heapq.heappush(frontier, (heap[child], child))
