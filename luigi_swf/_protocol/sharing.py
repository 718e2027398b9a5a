"""What executions and their domain's broker say to each other.

An execution *uses* topics: the whole domain, task families, single tasks and resources. A topic's
only user *owns* it, and needs no further message about it or anything within it. When a second
user comes, the broker *recalls* the topic, and from then on it is *shared*:

- If the domain is shared, each execution uses its families and resources.
- If a family is shared, each uses its tasks of that family.
- If a task or one of its resources is shared, each attempt needs a *claim* to be granted.

A message holds operations, which are lists that start with a name. From an execution:

    use KEYS                        limits {RESOURCE: its configured limit}
    claim TASK NEEDS PRIORITY N MAY_OVERTAKE
    hold TASK NEEDS, for an attempt that has already begun
    keep TASK NEEDS                 release TASK
    result TASK OUTCOME TIME        returned KEYS, the answer to a recall
    quiet BOOL, while its history has no room for news

From the broker:

    own KEYS    shared KEYS    recall KEYS    grant TASK N    overrides {RESOURCE: LIMIT}
    paused BOOL [AUTHOR]    news TASK HOLDER OUTCOME TIME WORKFLOW_ID CLOSED_AT
    give-way TASK, to a more urgent claim, unless its attempt has begun

A rerun tells the broker its *stale* tasks, and the broker tells every execution. The rerun is
*accepted* once all of them have heeded that, and starts nothing before. From an execution:

    rerun WHAT WRAPPER_FAMILIES     stale FAMILY TASKS    accept N    fresh FAMILY TASKS
    heeded N                        half-cleared FAMILY TASKS     dropped FAMILY TASKS
    marked FAMILY TASKS and redone FAMILY TASKS, of what closed reruns have left

From the broker:

    rerun ID WORKFLOW_ID WHAT FATE    stale ID FAMILY TASKS    fresh ID FAMILY TASKS
    ended ID    heed N    accepted N
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from functools import lru_cache
from typing import Any

from luigi_swf._protocol.names import digest
from luigi_swf._protocol.payload import Json, compact
from luigi_swf._protocol.rerun import by_family

Operation = list[Any]

DOMAIN_KEY = "*"
OWN = "own"
SHARED = "shared"

_FAMILY = "f:"
_TASK = "t:"
_KEYS_PER_OPERATION = 500
_MESSAGE_CHARS = 20_000
_FIRST_RESEND_SECONDS = 10
_LONGEST_RESEND_SECONDS = 120


class AttemptEnd(str, Enum):
    """How a task's latest attempt ended."""

    SUCCEEDED = "succeeded"
    FAILED = "failed"  # or timed out
    CUT_SHORT = "cut-short"  # it was cancelled or killed, or vanished after an earlier failure
    VANISHED = "vanished"  # its worker was lost, so it may have finished
    SUSPENDED = "suspended"  # it waits for what it has yielded
    MARKED = "marked"


class Fate(str, Enum):
    """What other executions do about a rerun's tasks."""

    OPEN = "open"  # they wait for it
    ABANDONED = "abandoned"  # it has closed without success, so they fail
    DROPPED = "dropped"  # its corrected data did not ask for these, so whoever does redoes them
    HALF_CLEARED = "half-cleared"  # even after a mark, whoever runs one of these clears it first


@lru_cache(maxsize=1024)
def family_key(family: str) -> str:
    return _FAMILY + digest([family], 12)


def task_key(task_id: str) -> str:
    return _TASK + digest([task_id], 14)


def is_family_key(key: str) -> bool:
    return key.startswith(_FAMILY)


def is_task_key(key: str) -> bool:
    return key.startswith(_TASK)


@dataclass
class StaleTasks:
    """What one rerun has yet to redo. Its id is that of its first run."""

    workflow_id: str
    what: str
    fate: str = Fate.OPEN
    families: dict[str, dict[str, None]] = field(default_factory=dict)  # task keys, by family key

    def has(self, family: str, task: str) -> bool:
        return task in self.families.get(family, ())

    def add(self, family: str, tasks: Iterable[str]) -> None:
        self.families.setdefault(family, {}).update(dict.fromkeys(tasks))

    def remove(self, family: str, tasks: Iterable[str]) -> list[str]:
        """Return those that it had."""
        ours = self.families.get(family, {})
        removed = [task for task in dict.fromkeys(tasks) if task in ours]
        for task in removed:
            del ours[task]
        if not ours:
            self.families.pop(family, None)
        return removed


def keyed(families: dict[str, str]) -> dict[str, list[str]]:
    """Take the family of each task id, and return task keys by family key."""
    return {family_key(name): [*map(task_key, ids)] for name, ids in by_family(families).items()}


@dataclass
class Line:
    """One end of a conversation. Operations arrive once and in order, though signals may not.

    Each is numbered, and is sent again until a message from the other end acknowledges it.
    """

    outgoing: list[Operation] = field(default_factory=list)  # those not yet acknowledged
    acknowledged: int = 0
    sent: int = 0
    received: int = 0
    must_speak: bool = False  # a message is due even if there is no operation to send
    wants_answer: bool = False
    resend_at: float | None = None
    resend_seconds: float = _FIRST_RESEND_SECONDS

    @property
    def wake_at(self) -> float:
        return math.inf if self.resend_at is None else self.resend_at

    def put(self, *operation: Any) -> None:
        self.outgoing.append(list(operation))

    def put_keys(self, name: str, keys: Iterable[str], *before: str) -> None:
        listed = list(keys)
        for start in range(0, len(listed), _KEYS_PER_OPERATION):
            self.put(name, *before, listed[start : start + _KEYS_PER_OPERATION])

    def take(self, message: Json) -> list[Operation]:
        """Return the operations of a message that are next in order."""
        acknowledged, first = int(message["ack"]), int(message["first"])
        if self.acknowledged < acknowledged <= self.acknowledged + len(self.outgoing):
            del self.outgoing[: acknowledged - self.acknowledged]
            self.acknowledged, self.sent = acknowledged, max(self.sent, acknowledged)
            self.resend_at, self.resend_seconds = None, _FIRST_RESEND_SECONDS
        self.must_speak |= bool(message.get("answer"))
        fresh = (
            list(message["operations"][self.received - first :]) if first <= self.received else []
        )
        self.received += len(fresh)
        return fresh

    def tick(self, now: float) -> None:
        """Time the resending of what is unacknowledged. Call before each decision."""
        if self.resend_at is not None and now >= self.resend_at:
            self.sent, self.wants_answer, self.resend_at = self.acknowledged, True, None
            self.resend_seconds = min(2 * self.resend_seconds, _LONGEST_RESEND_SECONDS)
        if self.outgoing and self.resend_at is None:
            self.resend_at = now + self.resend_seconds

    def messages(self, hold_back: bool = False) -> list[Json]:
        """Return what is due. With `hold_back`, that is at most an acknowledgement."""
        batches: list[list[Operation]] = [[]]
        size = 0
        for operation in () if hold_back else self.outgoing[self.sent - self.acknowledged :]:
            if size > _MESSAGE_CHARS:
                batches.append([])
                size = 0
            batches[-1].append(operation)
            size += len(compact(operation))
        first, messages = self.sent, []
        for batch in batches if size or self.must_speak else ():
            messages.append({"first": first, "operations": batch, "ack": self.received})
            first += len(batch)
        if messages and self.wants_answer:
            messages[0]["answer"] = messages[-1]["answer"] = True
        return messages

    def mark_sent(self, held_back: bool = False) -> None:
        """Note that the messages have gone out.

        Call after each decision. What failed to go out then counts as lost.
        """
        self.must_speak = self.wants_answer = False
        if not held_back:
            self.sent = self.acknowledged + len(self.outgoing)
