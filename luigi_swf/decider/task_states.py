"""The states of a task, and every move between them.

A task is first *planned*: a worker finds that it is complete, or finds its dependencies. From then
on it *follows its dependencies*. It is waiting while one is unsettled, blocked if too many have
failed, and otherwise ready. These three states are worked out afresh whenever a dependency changes.

The decider takes a ready task into an *attempt*: queued, then running. An attempt that ends without
a result, as after a `yield` or a lost worker, sends the task back to follow its dependencies. So
does the end of a backoff, and a `retry` signal for a task that has failed.

`Graph` makes every move and checks it against `TRANSITIONS`.
"""

from enum import Enum


class State(str, Enum):
    UNPLANNED = "unplanned"  # known by name, but not yet asked whether it is complete
    PLANNING = "planning"  # a plan activity is asking
    WAITING = "waiting"  # for its dependencies
    READY = "ready"  # free to run, once its mutex and resources are
    QUEUED = "queued"  # scheduled, but no worker has taken it
    RUNNING = "running"  # a worker has taken it
    BACKOFF = "backoff"  # it failed, and waits for the time of its retry
    DONE = "done"  # it ran and succeeded
    COMPLETE = "complete"  # it was complete already
    MARKED = "marked"  # someone marked it done
    FAILED = "failed"  # it has no attempts left
    BLOCKED = "blocked"  # more of its dependencies have failed than it tolerates
    CANCELLED = "cancelled"  # a cancel request stopped it


NOT_PLANNED = frozenset({State.UNPLANNED, State.PLANNING})
GOOD = frozenset({State.DONE, State.COMPLETE, State.MARKED})
BAD = frozenset({State.FAILED, State.BLOCKED})
SETTLED = GOOD | BAD


FOLLOWS_DEPS = frozenset({State.WAITING, State.BLOCKED, State.READY})

# A `mark-done` signal or a cancel request can end a task that has not finished.
_STOPPED = frozenset({State.MARKED, State.CANCELLED})

TRANSITIONS: dict[State, frozenset[State]] = {
    # It fails here if it is too large to send to a planner.
    State.UNPLANNED: _STOPPED | {State.PLANNING, State.WAITING, State.FAILED},
    # If planning crashes it becomes ready, and its own attempt plans it.
    State.PLANNING: _STOPPED | {State.UNPLANNED, State.WAITING, State.READY},
    # A group may take it together with the task that it waits for.
    State.WAITING: _STOPPED | FOLLOWS_DEPS | {State.COMPLETE, State.QUEUED},
    State.BLOCKED: _STOPPED | FOLLOWS_DEPS | {State.COMPLETE},
    # It fails here if it can never be scheduled, as for want of a resource. One that was found
    # complete waits here until it is known that no other execution is still writing it.
    State.READY: _STOPPED | FOLLOWS_DEPS | {State.QUEUED, State.FAILED, *GOOD},
    State.QUEUED: _STOPPED | FOLLOWS_DEPS | {State.RUNNING},
    State.RUNNING: _STOPPED | FOLLOWS_DEPS | {State.DONE, State.BACKOFF, State.FAILED},
    State.BACKOFF: FOLLOWS_DEPS | {State.MARKED},
    State.FAILED: FOLLOWS_DEPS | {State.MARKED},
    # A complete task whose output has gone is planned again, and the wrappers above it wait.
    # So is one from an earlier release's plan, if the new plan has it.
    State.DONE: frozenset({State.UNPLANNED, State.WAITING}),
    State.COMPLETE: frozenset({State.UNPLANNED, State.WAITING}),
    State.MARKED: frozenset(),
    State.CANCELLED: frozenset({State.UNPLANNED}),
}


def check_transition(task_id: str, old: State, new: State) -> None:
    if new not in TRANSITIONS[old]:
        raise AssertionError(f"{task_id} may not go from {old.value} to {new.value}")
