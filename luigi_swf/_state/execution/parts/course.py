"""Whether a workflow goes on, and how it will end."""

from dataclasses import dataclass

from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.parts.run import Ending


@dataclass
class Course:
    cancel_requested: bool = False  # by an operator; the next run's input carries it
    is_overdue: bool = False  # its deadline has passed, so it stops everything and times out
    winding_down: bool = False  # running tasks may finish, and then it is cancelled
    is_paused_alone: bool = False  # by a signal of its own, as opposed to the domain's pause
    fatal: str | None = None  # an error that fails the whole workflow, such as a cycle
    window_ends: float | None = None  # until then a failing workflow waits for signals
    verdict: Ending | None = None  # how it will close, once its notifications are sent

    @property
    def is_aborted(self) -> bool:
        """Whether even running tasks are to stop."""
        return self.cancel_requested or self.is_overdue

    @property
    def is_decided(self) -> bool:
        """Whether its ending is known, so that no notification need wait for more news."""
        return self.is_overdue or self.verdict is not None

    def time_out(self) -> None:
        self.is_overdue, self.window_ends = True, None

    def cancel(self) -> None:
        self.cancel_requested = True

    def wind_down(self) -> None:
        self.winding_down = True

    def pause(self, is_paused: bool) -> None:
        self.is_paused_alone = is_paused

    def fail(self, reason: str) -> None:
        """Fail the whole workflow. The first reason stays."""
        self.fatal = self.fatal or reason

    def go_on(self) -> None:
        """Take back any verdict, since there is work again."""
        self.verdict = self.window_ends = None

    def conclude(self, has_succeeded: bool, now: float, retry_window: float) -> Ending | None:
        """Give the verdict when no work is left. There is none until the retry window has ended."""
        if self.cancel_requested:
            self.verdict = Ending.CANCELLED
        elif self.fatal:
            self.verdict = Ending.FAILED
        elif has_succeeded:
            self.verdict = Ending.COMPLETED
        elif self.winding_down:
            self.verdict = Ending.CANCELLED
        else:
            self.window_ends = now + retry_window if self.window_ends is None else self.window_ends
            self.verdict = Ending.FAILED if now >= self.window_ends else None
        return self.verdict

    def save(self) -> Json:
        kept = ("is_overdue", "winding_down", "fatal", "window_ends", "verdict")
        return {name: getattr(self, name) for name in kept} | {"is_paused": self.is_paused_alone}

    def restore(self, saved: Json) -> None:
        self.fatal, self.window_ends = saved["fatal"], saved["window_ends"]
        self.verdict = saved["verdict"] and Ending(saved["verdict"])
        self.is_overdue = saved.get("is_overdue", False)
        self.winding_down = saved.get("winding_down", False)
        self.is_paused_alone = saved.get("is_paused", False)
