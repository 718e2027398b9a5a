"""Which code a workflow runs. `releases.py` decides when it must move to other code."""

import math
from dataclasses import asdict, dataclass, field

from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.release import digest_of
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.parts.hand_backs import HandBacks
from luigi_swf._text import cut

_LABEL_CHARS = 8
_STORY_LENGTH = 200


@dataclass
class Release:
    code: dict[str, str] = field(default_factory=dict)  # see `_protocol/release.py`
    digest: str = ""
    label: str = ""  # its name, or else a short digest
    folder: str = ""
    generation: int = 0  # counts retries and moves, after which workers load the code afresh
    retried_until: float = 0  # until then a worker with other code moves the workflow at once
    moving_because: str = ""  # it waits for its running attempts to end
    lacking: dict[str, HandBacks] = field(default_factory=dict)  # by task list
    is_told: bool = False  # people know that it waits for its code
    done_at_move: int | None = None  # how many tasks were done at the latest move
    futile_moves: int = 0  # in a row, with no task done in between
    story: list[tuple[float, str]] = field(default_factory=list)

    def for_job(self, now: float) -> Json:
        if not self.code:
            return {}
        told = {"digest": self.digest, "size": len(self.code), "folder": self.folder}
        return told | ({"may_move": True} if now < self.retried_until else {})

    def add(self, planned: Json) -> bool:
        """Take the modules that a plan reports. Return True if they are the first."""
        is_first = not self.code
        self.code = self.code | planned["code"]
        self.digest = digest_of(self.code)
        if is_first:
            self.label = planned["name"] or self.digest[:_LABEL_CHARS]
            self.folder = planned["folder"]
        return is_first

    def note_served(self, activity: Activity) -> None:
        if activity.kind is not JobKind.NOTIFY:
            self.lacking.pop(activity.task_list, None)
        if activity.kind is JobKind.RUN and not self.lacking:
            self.is_told = False

    def note_retry(self, loads_afresh: bool) -> None:
        """Let the next jobs show whether other code has been deployed."""
        self.generation += loads_afresh
        if loads_afresh or self.lacking:
            self.retried_until = math.inf

    def note_scheduled(self, answer_by: float) -> None:
        self.retried_until = min(self.retried_until, answer_by)

    def must_move(self, why: str) -> None:
        self.moving_because = self.moving_because or why

    def leave(self, done: int) -> None:
        """Forget the code. `done` is how many tasks are done by now."""
        self.futile_moves = self.futile_moves + 1 if done == self.done_at_move else 0
        self.code, self.label, self.lacking, self.retried_until = {}, "", {}, 0
        self.done_at_move = done
        self.generation += 1

    def tell(self, text: str, now: float) -> None:
        if len(self.story) < _STORY_LENGTH:
            self.story.append((now, cut(text, 500)))

    def save(self) -> Json:
        return {"generation": self.generation, "releases": asdict(self)}

    def restore(self, saved: Json) -> None:
        vars(self).update(saved.get("releases", {}), generation=saved["generation"])
        lacking: Json = self.lacking
        self.lacking = {name: HandBacks(**each) for name, each in lacking.items()}
