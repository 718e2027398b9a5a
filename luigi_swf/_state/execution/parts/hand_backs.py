"""Tell from the jobs that workers hand back for how long none of a task list could do them."""

from dataclasses import dataclass, field

from luigi_swf._protocol.names import is_slot_of
from luigi_swf._protocol.results import Report
from luigi_swf._state.execution.parts.activity import located

# After a longer silence, other workers may have come.
_FORGOTTEN_SECONDS = 120
# A longer gap than a worker's pause is an outage, in which nobody was offered the job.
_LONGEST_GAP = 10
_NAMED = 10


@dataclass
class HandBacks:
    """Those of one task list, since a job last worked there."""

    last: float  # when the latest came
    seconds: float = 0  # for which the job has been on offer, with nobody else in sight
    machines: dict[str, str] = field(default_factory=dict)  # by worker

    def is_certain(self, lost_timeout: float) -> bool:
        """Tell whether any worker that could do the job would have come by now."""
        return self.seconds >= lost_timeout / 3

    @property
    def workers(self) -> str:
        names = sorted(located(worker, host) for worker, host in self.machines.items())
        return ", ".join(names[:_NAMED]) + ", ..." * (len(names) > _NAMED)


def count(by_list: dict[str, HandBacks], task_list: str, report: Report, now: float) -> HandBacks:
    """Add one, and return those of its list."""
    ours = by_list.get(task_list)
    if ours is None or now > ours.last + _FORGOTTEN_SECONDS:
        ours = by_list[task_list] = HandBacks(now)
    ours.seconds += min(now - ours.last, _LONGEST_GAP)
    ours.last, ours.machines[report.unable["worker"]] = now, report.host
    # An idle worker would have taken the job by now, but a busy one cannot.
    if not all(any(is_slot_of(s, w) for w in ours.machines) for s in report.unable["others"]):
        ours.seconds = 0
    return ours
