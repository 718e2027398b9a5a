"""Keep the decider's own view of an execution up to date, across its chain of runs."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

from luigi_swf._state.cursor import Cursor
from luigi_swf._state.execution.fold import catch_up, fold
from luigi_swf._state.execution.graph.graph import free_old_graphs
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._swf import history
from luigi_swf._swf.events import Event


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
        self.journal = journal
        self._observers = observers
        self._where = (swf, domain, workflow_id)
        self._cursor = self._at(run_id)
        self._earlier: Workflow | None = None

    @property
    def run_id(self) -> str:
        return self._cursor.run_id

    def refresh(self) -> Workflow:
        """Fetch what is new and return the state. Raises botocore's errors.

        While a new run is not yet readable, or is copying its checkpoint, the run before it
        stands in: its `ending` is CONTINUED, which is not an end.
        """
        while True:
            try:
                workflow = self._advance()
            except Exception as error:
                if not (self._earlier and history.may_be_lag(error)):
                    raise
                return self._earlier
            if not workflow.chain.restoring:
                self._earlier = None
            if workflow.run.ending is not Ending.CONTINUED or workflow.run.end is None:
                break
            self._earlier = workflow
            self._cursor = self._at(workflow.run.end.attributes["newExecutionRunId"])
            free_old_graphs(len(workflow.graph.nodes))
        if workflow.chain.restoring and self._earlier:
            if workflow.run.end:
                self._earlier.run.close(workflow.run.end)
            return self._earlier
        return workflow

    def _at(self, run_id: str) -> Cursor[Workflow]:
        return Cursor(run_id, partial(Workflow, journal=self.journal), self._fold)

    def _advance(self) -> Workflow:
        workflow = self._cursor.state
        if not (workflow and workflow.run.ending):
            workflow = self._cursor.advance(
                partial(history.events_after, *self._where, self.run_id)
            )
        if not workflow.run.deciding:
            catch_up(workflow)
        return workflow

    def _fold(self, workflow: Workflow, events: Iterable[Event]) -> None:
        for event in events:
            fold(workflow, (event,))
            for observer in self._observers:
                observer(workflow, event)


def has_ended(workflow: Workflow) -> bool:
    return workflow.run.ending not in (None, Ending.CONTINUED)
