"""Priority queues whose items can be moved or removed, and the task lists made of them."""

import heapq
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Rank = TypeVar("Rank")


class Heap(Generic[Item, Rank]):
    """Lowest rank first, and equal ranks in the order that they were put."""

    __slots__ = ("_entries", "_heap", "_puts")

    def __init__(self) -> None:
        # An entry is [rank, arrival, item]. Removal blanks the item and leaves the entry behind.
        self._heap: list[list[Any]] = []
        self._entries: dict[Item, list[Any]] = {}
        self._puts = 0

    def __len__(self) -> int:
        return len(self._entries)

    def put(self, item: Item, rank: Rank) -> None:
        self.discard(item)
        self._puts += 1
        self._entries[item] = entry = [rank, self._puts, item]
        heapq.heappush(self._heap, entry)

    def discard(self, item: Item) -> None:
        entry = self._entries.pop(item, None)
        if entry is None:
            return
        entry[2] = None
        if len(self._heap) > 2 * len(self._entries) + 64:
            self._heap = list(self._entries.values())
            heapq.heapify(self._heap)

    def first(self) -> tuple[Rank, Item] | None:
        heap = self._heap
        while heap and heap[0][2] is None:
            heapq.heappop(heap)
        return (heap[0][0], heap[0][2]) if heap else None

    def runner_up(self) -> Item | None:
        """Return one of the items that are next after the first."""
        return next((entry[2] for entry in self._heap[1:3] if entry[2] is not None), None)


# A domain and the name of a task list in it.
ListKey = tuple[str, str]


class TaskLists(Generic[Item]):
    """Queued tasks: highest priority first, then oldest first."""

    def __init__(self) -> None:
        self._queues: dict[ListKey, Heap[Item, tuple[int, float]]] = {}

    def put(self, key: ListKey, task: Item, priority: str, scheduled_at: float) -> None:
        if key not in self._queues:
            self._queues[key] = Heap()
        self._queues[key].put(task, (-int(priority), scheduled_at))

    def discard(self, key: ListKey, task: Item) -> None:
        if queue := self._queues.get(key):
            queue.discard(task)
            if not queue:
                del self._queues[key]

    def first(self, key: ListKey, out_of_turn: bool = False) -> Item | None:
        queue = self._queues.get(key)
        if queue is None or (head := queue.first()) is None:
            return None
        return (out_of_turn and queue.runner_up()) or head[1]

    def count(self, key: ListKey) -> int:
        return len(self._queues.get(key, ()))
