"""Since when work has waited on each task list, and which delays people have been told of."""

from dataclasses import dataclass, field

from luigi_swf._protocol.payload import Json


@dataclass
class QueueTimes:
    # By task list: work has been queued, and none has started, since then.
    waiting_since: dict[str, float] = field(default_factory=dict)
    stalled: list[str] = field(default_factory=list)  # the lists that people have been told of
    is_late: bool = False  # they have been told that too

    def note_scheduled(self, task_list: str, now: float) -> None:
        self.waiting_since.setdefault(task_list, now)

    def note_started(self, task_list: str, still_queued: int, now: float) -> None:
        self.waiting_since.pop(task_list, None)
        if task_list in self.stalled:
            self.stalled.remove(task_list)
        if still_queued:
            self.waiting_since[task_list] = now

    def save(self) -> Json:
        return {"delays": vars(self)}

    def restore(self, saved: Json) -> None:
        vars(self).update(saved.get("delays", {}))
