"""Keep the state of one run up to date, reading only the events that are new."""

from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

from luigi_swf._swf import aws
from luigi_swf._swf.events import Event
from luigi_swf._swf.history import HistoryLags

State = TypeVar("State")


class Cursor(Generic[State]):
    def __init__(
        self,
        run_id: str,
        begin: Callable[[str, Event], State],
        fold: Callable[[State, Iterable[Event]], None],
    ) -> None:
        self.run_id, self._begin, self._fold = run_id, begin, fold
        self.state: State | None = None
        self.last_event_id = 0

    def advance(self, events_after: Callable[[int], Iterable[Event]]) -> State:
        """Fold what is new, and return the state.

        A read that fails leaves a whole state, which is kept. An error in the fold may leave half
        a state, so the next call then starts from the beginning.
        """
        try:
            for event in events_after(self.last_event_id):
                if self.state is None:
                    self.state = self._begin(self.run_id, event)
                self._fold(self.state, (event,))
                self.last_event_id = event.id
        except (HistoryLags, *aws.AWS_ERRORS):
            raise
        except BaseException:
            self.state, self.last_event_id = None, 0
            raise
        if self.state is None:
            raise HistoryLags("SWF has yet to return the start of the history")
        return self.state
