"""What all open runs are waiting for: pollers, and moments in time."""

from typing import TYPE_CHECKING, Generic, TypeVar

from luigi_swf.local.heap import Heap

if TYPE_CHECKING:
    from luigi_swf.local.run import Activity, DecisionTask, Run, Timer

Task = TypeVar("Task")
# A domain and the name of a task list in it.
ListKey = tuple[str, str]


class TaskLists(Generic[Task]):
    """Queued tasks: highest priority first, then oldest first."""

    def __init__(self) -> None:
        self._queues: dict[ListKey, Heap[Task, tuple[int, float]]] = {}

    def put(self, key: ListKey, task: Task, priority: str, scheduled_at: float) -> None:
        if key not in self._queues:
            self._queues[key] = Heap()
        self._queues[key].put(task, (-int(priority), scheduled_at))

    def discard(self, key: ListKey, task: Task) -> None:
        if queue := self._queues.get(key):
            queue.discard(task)
            if not queue:
                del self._queues[key]

    def first(self, key: ListKey) -> Task | None:
        queue = self._queues.get(key)
        head = queue.first() if queue else None
        return head[1] if head else None

    def count(self, key: ListKey) -> int:
        return len(self._queues.get(key, ()))


class Board:
    def __init__(self) -> None:
        self.activities: TaskLists[Activity] = TaskLists()
        self.decisions: TaskLists[DecisionTask] = TaskLists()
        # By time, then by the event that opened the item: an order that a restart keeps.
        self.deadlines: Heap[Activity | DecisionTask | Run | Timer, tuple[float, int]] = Heap()
        # Timers are in `deadlines` too.
        self.timers: Heap[Timer, float] = Heap()
