"""Tell from the jobs that workers hand back for how long none of a task list could do them.

An idle worker would have taken the job, but a busy one cannot, and it may be the healthy one. So
the time counts only between two looks that have found no such worker. The decider makes them
(`decider/lookout.py`), and records each as a marker. A look that fails leaves none.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field

from luigi_swf._protocol.names import ALERT_LIST, is_slot_of
from luigi_swf._protocol.results import Report
from luigi_swf._state.execution.parts.activity import located

# After a longer silence, other workers may have come.
_FORGOTTEN_SECONDS = 120
# A longer gap than a worker's pause is an outage, in which nobody was offered the job.
_LONGEST_GAP = 10
_NAMED = 10
# A list that cannot run a pipeline at all gets a third of `worker-lost-timeout`.
UNABLE_SHARE = 3
# The shares of the patience after which the first two looks are due.
FIRST_LOOK, _SECOND_LOOK = 0.25, 0.75


@dataclass
class HandBacks:
    """Those of one task list, since a job last worked there."""

    last: float  # when the latest came
    seconds: float = 0  # for which the job has been on offer, with nobody else in sight
    machines: dict[str, str] = field(default_factory=dict)  # by worker
    looks: int = 0  # in a row that have found nobody else
    looked_after: float = 0  # `seconds` at the latest of them

    def have_lasted(self, patience: float) -> bool:
        """Tell whether any worker that could do the job would have come by now."""
        is_confirmed = self.looks >= 2 and self.looked_after >= _SECOND_LOOK * patience
        return not patience or (self.seconds >= patience and is_confirmed)

    def is_certain(self, lost_timeout: float) -> bool:
        """Tell whether no worker of the list can run the pipeline at all."""
        return self.have_lasted(lost_timeout / UNABLE_SHARE)

    def need_a_look(self, patience: float) -> bool:
        share = _SECOND_LOOK if self.looks else FIRST_LOOK
        return self.seconds > 0 and self.seconds >= max(share * patience, 2 * self.looked_after)

    def include(self, slots: Iterable[str]) -> bool:
        """Tell whether the workers of all these slots have handed a job back."""
        return all(any(is_slot_of(slot, worker) for worker in self.machines) for slot in slots)

    def note_look(self, has_found_others: bool) -> None:
        if has_found_others:
            self.seconds = self.looks = 0
        else:
            self.looks += 1
        self.looked_after = self.seconds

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
    # Before format 3 the worker had looked. The alert list needs no look, as it has its own slots.
    if "others" in report.unable or task_list == ALERT_LIST:
        ours.note_look(not ours.include(report.unable.get("others", ())))
        ours.looks = 2
    return ours
