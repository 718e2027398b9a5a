"""Tell from the jobs that workers hand back when none of a task list can run the pipeline."""

from luigi_swf._protocol.names import is_slot_of
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._text import cut
from luigi_swf.decider.state import Activity, Unfit, Workflow, located

# After a longer silence, other workers may have come.
_FORGOTTEN_SECONDS = 120
# A longer gap than a worker's pause is an outage, in which nobody was offered the job.
_LONGEST_GAP = 10
_NAMED = 10


def verdict(workflow: Workflow, activity: Activity, report: Report) -> Failure | None:
    """Take note of an unable worker. Return a failure once it is clear that all of them are."""
    name = activity.task_list
    unfit = count(workflow.unfit, name, report, workflow.now)
    if unfit.seconds < workflow.settings.lost_timeout / 3:
        return None
    machines = sorted(located(worker, host) for worker, host in unfit.machines.items())
    tried = ", ".join(machines[:_NAMED]) + ", ..." * (len(machines) > _NAMED)
    reason = f"No worker of the task list {name} can run it ({tried}): {report.handed_back}"
    return Failure(cut(reason, 2_000), report.unable["traceback"], final=True, host=report.host)


def count(by_list: dict[str, Unfit], name: str, report: Report, now: float) -> Unfit:
    unfit = by_list.get(name)
    if unfit is None or now > unfit.last + _FORGOTTEN_SECONDS:
        unfit = by_list[name] = Unfit(now)
    unfit.seconds += min(now - unfit.last, _LONGEST_GAP)
    unfit.last, unfit.machines[report.unable["worker"]] = now, report.host
    # An idle worker would have taken the job by now, but a busy one cannot.
    if not all(any(is_slot_of(s, w) for w in unfit.machines) for s in report.unable["others"]):
        unfit.seconds = 0
    return unfit
