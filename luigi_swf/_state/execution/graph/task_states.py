"""The states of a task, and every move between them.

A task is first *planned*: a worker finds that it is complete, or finds its dependencies. From then
on it *follows its dependencies*. It is waiting while one is unsettled, blocked if too many have
failed, and otherwise ready. These three states are worked out afresh whenever a dependency changes.

The decider takes a ready task into an *attempt*: queued, then running. An attempt that ends without
a result, as after a `yield` or a lost worker, sends the task back to follow its dependencies. So
does the end of a backoff, and a `retry` signal for a task that has failed.

A task may also *await* late data before its attempt, or an outside job between two parts of it.

`Move` names each thing that can happen to a task, with the states before and after it. The code
that sees it happen calls `Graph.move` with that name, and a move from any other state is an error.
"""

from collections.abc import Set
from enum import Enum


class State(str, Enum):
    UNPLANNED = "unplanned"  # known by name, but not yet asked whether it is complete
    PLANNING = "planning"  # a plan activity is asking
    WAITING = "waiting"  # for its dependencies
    READY = "ready"  # free to run, once its mutex and resources are
    QUEUED = "queued"  # scheduled, but no worker has taken it
    RUNNING = "running"  # a worker has taken it
    AWAITING_DATA = "awaiting-data"  # it is external, and its output is not there yet
    AWAITING_JOB = "awaiting-job"  # its outside job is running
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
AWAITING = frozenset({State.AWAITING_DATA, State.AWAITING_JOB})


FOLLOWS_DEPS = frozenset({State.WAITING, State.BLOCKED, State.READY})

_IN_ATTEMPT = frozenset({State.QUEUED, State.RUNNING})
_UNDER_WAY = NOT_PLANNED | FOLLOWS_DEPS | _IN_ATTEMPT | AWAITING
_HAS_FAILED = frozenset({State.BACKOFF, State.FAILED})
# From `PLANNING` only if that has crashed: the task's own attempt then plans it.
_REVIEWED = FOLLOWS_DEPS | _IN_ATTEMPT | _HAS_FAILED | AWAITING | {State.PLANNING}


class Move(Enum):
    # Planning: `activity_events.py` and `plans.py`
    PLAN_SCHEDULED = {State.UNPLANNED}, State.PLANNING
    PLAN_GIVEN_BACK = {State.PLANNING}, State.UNPLANNED
    PLANNED = NOT_PLANNED | {State.RUNNING}, State.WAITING  # a running one has planned itself anew
    # One that was found complete is ready until we know that no other execution is writing it.
    FOUND_COMPLETE = FOLLOWS_DEPS, State.READY
    NOTHING_TO_DO = FOLLOWS_DEPS, State.COMPLETE
    MADE_ELSEWHERE = {State.READY}, State.DONE  # external data, or on an earlier release

    # Its dependencies have changed, or it is free to run again: `Graph.review`
    DEPS_OPEN = _REVIEWED, State.WAITING
    DEPS_FAILED = _REVIEWED, State.BLOCKED
    DEPS_SETTLED = _REVIEWED, State.READY

    # An attempt: `activity_events.py` and `attempts.py`
    # From `WAITING` only in a group, which may take a chain at once.
    SCHEDULED = {State.READY, State.WAITING, State.AWAITING_JOB}, State.QUEUED
    STARTED = {State.QUEUED}, State.RUNNING
    SUCCEEDED = {State.RUNNING}, State.DONE
    WILL_RETRY = {State.RUNNING}, State.BACKOFF
    # One that is too large to send, or needs more of a resource than there is, never starts.
    FAILED = {State.RUNNING, State.UNPLANNED, State.READY}, State.FAILED

    # Waiting: `late_data.py` and `outside_jobs.py`.
    # A task may also take up a job that was submitted before it was planned.
    DATA_IS_MISSING = {State.READY}, State.AWAITING_DATA
    JOB_GOES_ON = _IN_ATTEMPT | FOLLOWS_DEPS, State.AWAITING_JOB

    # People: `task_signals.py`
    MARKED = _UNDER_WAY | _HAS_FAILED, State.MARKED
    CANCELLED = _UNDER_WAY, State.CANCELLED

    # Its output has gone (`rebuilding.py`), or the plan of a new release has it (`Graph.merge`)
    REOPENED = {State.DONE, State.COMPLETE, State.CANCELLED}, State.UNPLANNED
    DEP_REOPENED = {State.DONE, State.COMPLETE}, State.WAITING  # of a wrapper

    def __init__(self, before: Set[State], after: State) -> None:
        self.before, self.after = before, after
