"""Keep the decider's own view of an execution up to date, across its chain of runs."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from luigi_swf._swf import history
from luigi_swf._swf.events import Event
from luigi_swf.decider.fold import catch_up, fold
from luigi_swf.decider.graph import free_old_graphs
from luigi_swf.decider.state import Activity, Ending, Workflow


class Follower:
    def __init__(
        self,
        swf: Any,
        domain: str,
        workflow_id: str,
        run_id: str,
        journal: list[Activity] | None = None,
        observers: Sequence[Callable[[Workflow, Event], None]] = (),
    ) -> None:
        """A journal, if given, collects the attempts of this run and the later ones.

        Each observer is called after each event has been folded.
        """
        self.run_id = run_id
        self.journal = journal
        self._observers = observers
        self._where = (swf, domain, workflow_id)
        self._current: Workflow | None = None
        self._earlier: Workflow | None = None

    def refresh(self) -> Workflow:
        """Fetch what is new and return the state. Raises botocore's errors.

        While a new run is not yet readable, or is copying its checkpoint, the run before it
        stands in: its `ending` is CONTINUED, which is not an end.
        """
        while True:
            try:
                workflow = self._advance()
            except Exception as error:
                if not (self._earlier and self._current is None and history.may_be_lag(error)):
                    raise
                return self._earlier
            if not workflow.restoring:
                self._earlier = None
            if workflow.ending is not Ending.CONTINUED or workflow.end is None:
                break
            self._earlier, self._current = workflow, None
            free_old_graphs(len(workflow.graph.nodes))
            self.run_id = workflow.end.attributes["newExecutionRunId"]
        if workflow.restoring and self._earlier:
            if workflow.ending:
                self._earlier.ending, self._earlier.end = workflow.ending, workflow.end
            return self._earlier
        return workflow

    def _advance(self) -> Workflow:
        known = self._current.last_event_id if self._current else 0
        if self._current is None:
            # Reading first means that an error on a later page leaves the journal as it was.
            events = list(history.events_after(*self._where, self.run_id, known))
            self._current = Workflow(self.run_id, events[0], self.journal)
            self._fold(self._current, events)
        elif not self._current.ending:
            self._fold(self._current, history.events_after(*self._where, self.run_id, known))
        if not self._current.deciding:
            catch_up(self._current)
        return self._current

    def _fold(self, workflow: Workflow, events: Iterable[Event]) -> None:
        for event in events:
            fold(workflow, (event,))
            for observer in self._observers:
                observer(workflow, event)


def has_ended(workflow: Workflow) -> bool:
    return workflow.ending not in (None, Ending.CONTINUED)
