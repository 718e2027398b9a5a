"""Everything that is known about a workflow. Only the fold changes it."""

import copy
import dataclasses
import math

from luigi_swf._protocol.launch import Launch
from luigi_swf._protocol.limits import DEADLINE_GRACE_SECONDS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.pieces import Parcels
from luigi_swf._protocol.plan import MUTEX, RESOURCE
from luigi_swf._state.execution.graph.graph import Graph
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.node_parts import TROUBLED
from luigi_swf._state.execution.graph.task_states import GOOD, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.parts.context import JobContext
from luigi_swf._state.execution.parts.course import Course
from luigi_swf._state.execution.parts.family_times import FamilyTimes
from luigi_swf._state.execution.parts.hand_backs import HandBacks
from luigi_swf._state.execution.parts.history_room import EVENTS_PER_ACTIVITY, HistoryRoom
from luigi_swf._state.execution.parts.membership import Membership
from luigi_swf._state.execution.parts.notes import Notes
from luigi_swf._state.execution.parts.open_activities import OpenActivities
from luigi_swf._state.execution.parts.open_days import OpenDays
from luigi_swf._state.execution.parts.outbox import Outbox
from luigi_swf._state.execution.parts.queue_times import QueueTimes
from luigi_swf._state.execution.parts.refusal_counts import Refusals
from luigi_swf._state.execution.parts.release import Release
from luigi_swf._state.execution.parts.run import Chain, Run
from luigi_swf._state.execution.parts.task_lists import TaskLists
from luigi_swf._swf.events import Event

_LAUNCH_SECONDS = 300


class Workflow:
    """One run's state, as its events have made it."""

    def __init__(self, run_id: str, started: Event, journal: list[Activity] | None = None) -> None:
        """Begin with a run's first event. A journal, if given, collects every started attempt."""
        self.run = Run(run_id, started)
        self.now = started.time  # the latest event's time, which is the decider's only clock
        self.journal = journal
        self.launch = launch = Launch.decode(self.run.start.get("input"))
        self.chain = chain = Chain(self.run, launch, self.now)
        self.settings = copy.deepcopy(launch.settings)  # as planning has amended them
        self.context = JobContext(launch)
        self.parcels = Parcels()  # pieces of large payloads that are still arriving
        self.graph = Graph(launch.only_list)
        self.graph.add(launch.root)
        self.activities = OpenActivities(self.now)
        self.course = Course(bool(chain.continued and chain.continued.cancel_requested))
        self.open_days = OpenDays(launch.backfill.at_once if launch.backfill else None)
        self.membership = Membership()
        self.release = Release()
        self.outbox = Outbox()
        self.notes = Notes()
        self.task_lists = TaskLists()
        self.queue_times = QueueTimes()
        self.family_times = FamilyTimes()
        self.unable: dict[str, HandBacks] = {}  # the lists whose workers cannot run the pipeline
        self.refusals = Refusals()

    @property
    def wf_run_id(self) -> str:
        return self.launch.wf_run_id or self.chain.first_run_id

    @property
    def launch_deadline(self) -> float:
        """The time by which the rest of a large launch must have come."""
        return self.chain.started_at + _LAUNCH_SECONDS

    @property
    def deadline(self) -> float:
        """When `swf_wf_start_to_close_timeout` ends it. Before format 3, only SWF saw to that."""
        has_one = self.launch.timeout and self.launch.format >= 3 and not self.launch.is_preview
        return self.chain.deadline - DEADLINE_GRACE_SECONDS if has_one else math.inf

    @property
    def tasks_under_way(self) -> int:
        """What `swf_wf_max_running` limits."""
        return self.activities.attempts + self.graph.counts[State.AWAITING_JOB]

    @property
    def home_list(self) -> str:
        """The list on which planning began, and so the one most likely to have a worker."""
        lists = [self.launch.root.options.task_list, *self.launch.other_lists]
        return self.launch.only_list or lists[self.task_lists.root_misses % len(lists)]

    @property
    def stopping(self) -> bool:
        """Whether no further task should start."""
        # Once the root has succeeded, tasks that are left below a marked one need not start.
        excused = self.graph.root.state in GOOD and self.graph.counts[State.MARKED] > 0
        course = self.course
        return course.is_aborted or course.winding_down or course.fatal is not None or excused

    @property
    def is_paused(self) -> bool:
        return self.course.is_paused_alone or self.membership.is_domain_paused

    @property
    def starts_nothing(self) -> bool:
        return self.stopping or self.is_paused or bool(self.release.moving_because)

    def capacity(self, name: str) -> float:
        if name.startswith(MUTEX):
            return 1
        if name in self.membership.overrides:
            return self.membership.overrides[name]
        return self.settings.resources.get(name.removeprefix(RESOURCE), 1)

    def counts(self) -> dict[str, int]:
        return {state.value: n for state in State if (n := self.graph.counts[state])}

    @property
    def history_room(self) -> HistoryRoom:
        events = self.launch.limits.history_events
        return HistoryRoom.of(events, may_continue=not self.refusals.rollover_forbidden)

    def has_room_beside(self, open_activities: int) -> bool:
        """Tell whether the history can take one more activity and still see all of them close."""
        needed = (open_activities + 1) * EVENTS_PER_ACTIVITY
        is_quiet = self.membership.is_quiet and not self.refusals.rollover_forbidden
        return self.run.last_event_id + needed <= self.history_room.usable and not is_quiet

    def perhaps_begun(self) -> set[Node]:
        """Return the tasks that a worker may have begun although no attempt of theirs is known."""
        started = (each for each in self.activities.open.values() if each.started_at is not None)
        groups = (each for each in (*started, *self.activities.lost_groups.values()) if each.group)
        doubted = (node for node in self.graph.nodes if node.output.evidence in TROUBLED)
        return {*doubted, *(node for each in groups for node in each.members)}

    def failed_ids(self) -> list[str]:
        return [node.id for node in self.graph.in_state(State.FAILED)]

    def amend_settings(self, found: Json) -> None:
        resources = {**self.settings.resources, **found.get("resources", {})}
        self.settings = dataclasses.replace(self.settings, **{**found, "resources": resources})
