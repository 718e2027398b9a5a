"""One activity of ours: a piece of work that SWF hands to one worker."""

import math
from collections import deque
from dataclasses import dataclass, field

from luigi_swf._protocol.formats import NEWEST_FORMAT
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.results import Failure
from luigi_swf._state.execution.graph.node import Node


def located(worker: str, host: str) -> str:
    """Name a worker, and its machine if that is known."""
    return worker if host in worker else f"{worker} on {host}"


@dataclass(slots=True)
class Group:
    """The rest of an activity that runs several tasks, one after another. See `groups.py`."""

    waiting: deque[Node]  # those that are not known to have begun
    position: int = 0  # of the current one
    began: float = 0
    is_in_doubt: bool = False  # its last heartbeat went to an earlier run, and cannot be read
    beats_each: bool = False  # heartbeats tell how far it has got, so it needs no survey
    surveys: int = 0  # how many have come to nothing since its worker was lost
    is_surveyed: bool = False  # one is open


@dataclass(slots=True, eq=False)
class Activity:
    """An activity of ours, from its scheduling until its result has been applied.

    In a group it stands for the current task, and a copy takes its place for the next.
    """

    id: str  # names it for people, and its log
    swf_id: str  # the same, unless it is in a group
    run_id: str  # in which it was first scheduled
    kind: JobKind
    task_list: str
    nodes: list[Node]  # its tasks; the first leads a batch
    scheduled_at: float
    holds: dict[str, float] = field(default_factory=dict)  # mutexes and resources
    channel: str = ""  # of the outbox, if it notifies
    notice_count: int = 0  # how many of that channel's notices it carries
    only_asks: bool = False  # it does not call run()
    attempt: int = 0
    worker: str = ""  # the identity that polled
    started_at: float | None = None
    ended_at: float | None = None
    # For readers. Where a worker could not tell them, those two times are only bounds.
    is_start_known: bool = True
    is_end_known: bool = True
    cancel_requested: bool = False
    # succeeded, skipped, suspended, failed, timed-out, lost, handed-back or cancelled
    result: str = ""
    was_cut_short: bool = False  # it had begun when it was handed back
    failure: Failure | None = None
    host: str = ""  # the machine's name
    release: str = ""  # its label
    log: str | None = None  # where the worker wrote its log
    passed_yields: str = ""  # from its report, as JSON, for readers of the journal
    heartbeat: float = math.inf  # how long SWF, and so its worker, will put up with silence
    format: int = NEWEST_FORMAT  # in which it was scheduled; format 1 had no late reports
    killed_for: str | None = None  # what its worker says, once it has killed it: see `results.py`

    group: Group | None = None
    is_trial: bool = False  # it may prove that its family can be grouped
    surveys: str = ""  # the `swf_id` of the lost group that it looks into
    awaited: list[Node] = field(default_factory=list)  # those that it looks at
    cancels: bool = False  # their outside job
    planned: int = 0  # how many tasks it has planned so far, as its worker last said
    taken_at: float = 0  # when a worker last got it from a poll
    is_carried: bool = False  # it began in an earlier run, and its worker has yet to come to this
    carried_until: float = 0  # for so long its worker may keep it alive without SWF

    @property
    def members(self) -> list[Node]:
        """All the tasks that it may still run."""
        return [*self.nodes, *self.group.waiting] if self.group else self.nodes

    @property
    def has_yet_to_start_a_task(self) -> bool:
        return self.started_at is None or bool(self.group and self.group.waiting)

    @property
    def overruns_at(self) -> float:
        """When a started attempt passes its task's `swf_start_to_close_timeout`."""
        return (self.started_at or 0) + (self.nodes[0].options.start_to_close or math.inf)

    @property
    def where(self) -> str:
        return located(self.worker, self.host)
