"""An execution's state together with all its attempts, from the start of its chain."""

import time

from luigi_swf._client.backend import Backend
from luigi_swf._client.execution import Execution
from luigi_swf._client.reading.chronicle import Chronicle
from luigi_swf._client.reading.happenings import Happenings
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.follower import Follower, has_ended
from luigi_swf._swf import aws, history
from luigi_swf._swf.events import Event
from luigi_swf.errors import FormatError


class Journal(list[Activity]):
    """Indexes attempts as the fold reports them."""

    def __init__(self) -> None:
        super().__init__()
        self.by_task: dict[str, list[Activity]] = {}
        self.leaders: list[str] = []  # the first task of each activity
        self.latest_on_list: dict[str, Activity] = {}
        self._with_nodes: list[Activity] = []

    def append(self, activity: Activity) -> None:
        if self and self[-1].run_id != activity.run_id:
            # Their nodes would keep the whole graph of every earlier run in memory.
            for earlier in self._with_nodes:
                earlier.nodes = [] if earlier.result else earlier.nodes
            self._with_nodes = [each for each in self._with_nodes if each.nodes]
        self._with_nodes.append(activity)
        super().append(activity)
        self.leaders.append(activity.nodes[0].id)
        self.latest_on_list[activity.task_list] = activity
        for node in activity.nodes:
            self.by_task.setdefault(node.id, []).append(activity)


class Record:
    def __init__(self, backend: Backend, workflow_id: str, earliest_run_id: str) -> None:
        self.backend = backend
        self.workflow_id = workflow_id
        self.earliest_run_id = earliest_run_id
        self.journal = Journal()
        self.chronicle = Chronicle()
        self.happenings = Happenings()
        where = (backend.swf, backend.domain, workflow_id, earliest_run_id)
        observers = (self.chronicle.see, self.happenings.see)
        self._follower = Follower(*where, self.journal, observers)
        self.workflow = self._follower.refresh()
        self.read_at = time.time()

    @classmethod
    def read(cls, backend: Backend, workflow_id: str, run_id: str) -> "Record":
        """Read a whole chain, given any of its runs."""
        first = earliest_run(backend, workflow_id, run_id)
        return history.patiently(lambda: cls(backend, workflow_id, first), backend.lag_seconds)

    def refresh(self) -> None:
        self.workflow = history.patiently(self._follower.refresh, self.backend.lag_seconds)
        self.read_at = time.time()

    def refresh_to_its_end(self) -> None:
        """Read until the history shows the end.

        Call once SWF has said that it has closed, which a read may not show at once.
        """

        def read() -> None:
            self.refresh()
            if not self.has_ended:
                raise history.HistoryLags(f"{self.workflow_id} has closed meanwhile")

        history.patiently(read, self.backend.lag_seconds)

    @property
    def run_id(self) -> str:
        return self._follower.run_id

    @property
    def has_ended(self) -> bool:
        return has_ended(self.workflow)

    @property
    def revision(self) -> tuple[str, int, bool]:
        """Changes whenever the state may have."""
        return self.run_id, self.workflow.run.last_event_id, self.has_ended

    @property
    def execution(self) -> Execution:
        return Execution(self.backend.swf, self.backend.domain, self.workflow_id, self.run_id)

    def attempts_of(self, task_id: str) -> list[Activity]:
        return self.journal.by_task.get(task_id, [])

    def is_running(self, attempt: Activity) -> bool:
        return not (attempt.result or self.has_ended) and self.workflow.activities.is_under_way(
            attempt
        )

    def latest_time(self, now: float) -> float:
        """Return when the execution ended, or else the present."""
        return self.workflow.now if self.has_ended else max(now, self.workflow.now)

    def end_of(self, attempt: Activity, now: float) -> float:
        """Return when an attempt ended, or the present if it goes on.

        An attempt that SWF never heard the end of lasted as long as its run.
        """
        if attempt.ended_at:
            return attempt.ended_at
        if self.workflow.activities.is_under_way(attempt):
            return self.latest_time(now)
        return self.chronicle.rollovers.get(attempt.run_id, self.workflow.now)


def earliest_run(backend: Backend, workflow_id: str, run_id: str) -> str:
    """Return the first run of a chain, or else the oldest that SWF still keeps."""
    run = history.patiently(lambda: beginning(backend, workflow_id, run_id), backend.lag_seconds)
    if run.chain.first_run_id != run_id:
        with aws.ignoring("UnknownResourceFault"):
            return beginning(backend, workflow_id, run.chain.first_run_id).run.id
    with aws.ignoring("UnknownResourceFault"):
        while run.chain.previous_run_id:
            run = beginning(backend, workflow_id, run.chain.previous_run_id)
    return run.run.id


def beginning(backend: Backend, workflow_id: str, run_id: str) -> Workflow:
    first = next(history.read(backend.swf, backend.domain, workflow_id, run_id, maximumPageSize=1))
    try:
        return Workflow(run_id, Event.from_swf(first))
    except FormatError as error:
        raise FormatError(
            f"{workflow_id} was not started by this luigi-swf, so its tasks cannot be read "
            f"(its input is {error})"
        ) from error
