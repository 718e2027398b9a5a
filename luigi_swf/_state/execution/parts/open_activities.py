"""The activities that are open, and what they hold."""

from collections import Counter
from collections.abc import Callable

from luigi_swf._protocol.job import JobKind
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.parts.activity import Activity


class OpenActivities:
    """An activity's key is the id of the event that scheduled it. See `carrying.py` for saving."""

    def __init__(self, now: float) -> None:
        self.open: dict[int, Activity] = {}
        self.keys: dict[str, int] = {}  # by `swf_id`
        self.to_withdraw: dict[int, None] = {}  # queued ones to cancel, as an ordered set
        self.to_carry: dict[int, None] = {}  # from an earlier run, under keys below 0 until then
        self.timed_out: dict[int, float] = {}  # when their process must be gone
        self.lost_groups: dict[str, Activity] = {}  # by `swf_id`, until a survey has looked
        self.outside_jobs: dict[Node, None] = {}  # these keep their holds without an activity
        self.held: dict[str, float] = {}  # the amount in use of each mutex and resource
        self.progress_at = now  # when one was last scheduled or started
        self.queue_withdrawn = False  # queued ones were withdrawn, so that this run can end
        # Counts, so that no decision has to look at them all
        self.by_list: Counter[str] = Counter()  # queued and running ones
        self.queued_by_list: Counter[str] = Counter()
        self.queued_by_family: Counter[str] = Counter()
        self.by_channel: Counter[str] = Counter()  # those that notify
        self.jobs = 0  # all the others
        self.attempts = 0  # those that run tasks

    @property
    def are_at_work(self) -> bool:
        """Whether anything is under way but notifications."""
        return bool(self.jobs or self.lost_groups or self.outside_jobs)

    def named(self, swf_id: str) -> Activity | None:
        return self.open.get(self.keys.get(swf_id, 0))

    def running_on(self, task_list: str) -> int:
        return self.by_list[task_list] - self.queued_by_list[task_list]

    def is_under_way(self, activity: Activity) -> bool:
        return activity in (self.named(activity.swf_id), self.lost_groups.get(activity.swf_id))

    def add(self, key: int, activity: Activity) -> None:
        self.open[key], self.keys[activity.swf_id] = activity, key
        self._count(activity, 1)
        for name, amount in activity.holds.items():
            self._hold(name, amount)

    def schedule(self, key: int, activity: Activity) -> None:
        self.add(key, activity)
        self.progress_at, self.queue_withdrawn = activity.scheduled_at, False

    def start(self, activity: Activity, worker: str, time: float) -> None:
        self._count_queued(activity, -1)
        activity.worker = worker
        activity.started_at = self.progress_at = time
        if activity.group:
            activity.group.began = time

    def remove(self, key: int) -> Activity:
        activity = self.open.pop(key)
        del self.keys[activity.swf_id]
        for waiting in (self.to_withdraw, self.to_carry, self.timed_out):
            waiting.pop(key, None)
        self._count(activity, -1)
        self.give_back(activity, {})
        return activity

    def give_back(self, activity: Activity, keep: dict[str, float]) -> None:
        """Give back all that an activity holds, except for the amounts to keep."""
        for name, amount in activity.holds.items():
            activity.holds[name] = kept = max(0, min(amount, keep.get(name, 0)))
            self._hold(name, kept - amount)

    def begin_outside_job(self, node: Node) -> None:
        self.outside_jobs[node] = None
        for name, amount in node.options.holds:
            self._hold(name, amount)

    def end_outside_job(self, node: Node) -> None:
        del self.outside_jobs[node]
        for name, amount in node.options.holds:
            self._hold(name, -amount)

    def serves_an_outside_job(self, activity: Activity) -> bool:
        """Tell whether it goes on with a task that has begun, and so is not new work."""
        return any(
            node in self.outside_jobs for node in (*activity.nodes[:1], *activity.awaited[:1])
        )

    def withdraw(self, activity: Activity) -> None:
        """Have the next decision ask SWF to cancel it."""
        self.to_withdraw[self.keys[activity.swf_id]] = None

    def withdraw_queued(self, is_meant: Callable[[Activity], bool]) -> None:
        for activity in self.open.values():
            if activity.started_at is None and is_meant(activity):
                self.withdraw(activity)

    def note_cancel_request(self, swf_id: str, is_halted: bool) -> None:
        """Unless we asked for it or nothing may start, it was withdrawn to let the run end."""
        if (key := self.keys.get(swf_id)) is not None:
            self.open[key].cancel_requested = True
            self.queue_withdrawn |= key not in self.to_withdraw and not is_halted
            self.to_withdraw.pop(key, None)

    def carry_on(self, swf_id: str, key: int) -> None:
        """Give an activity from the earlier run the key that it has in this one."""
        old_key, self.keys[swf_id] = self.keys[swf_id], key
        del self.to_carry[old_key]
        self.open[key] = self.open.pop(old_key)

    def _hold(self, name: str, change: float) -> None:
        self.held[name] = round(self.held.get(name, 0) + change, 9)
        if not self.held[name]:
            del self.held[name]

    def _count(self, activity: Activity, change: int) -> None:
        self.by_list[activity.task_list] += change
        if activity.started_at is None:
            self._count_queued(activity, change)
        if activity.kind is JobKind.NOTIFY:
            self.by_channel[activity.channel] += change
        else:
            self.jobs += change
            self.attempts += change * (activity.kind is JobKind.RUN)

    def _count_queued(self, activity: Activity, change: int) -> None:
        self.queued_by_list[activity.task_list] += change
        if activity.kind is JobKind.RUN:
            self.queued_by_family[activity.nodes[0].options.family] += change
