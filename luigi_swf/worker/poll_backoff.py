"""How long a slot pauses after a job that its worker cannot run."""

import random

_FIRST_PAUSE = 0.25
_LONGEST_ROUTINE_PAUSE = 2  # It can still serve its own pipelines and release.
_LONGEST_EARLY_PAUSE = 8
_LONGEST_PAUSE = 60
# If no worker at all could run the pipeline, its workflow would have failed after so many.
_EARLY_PAUSES = 24


class PollBackoff:
    def __init__(self) -> None:
        self._streak = 0

    def reset(self) -> None:
        """Go back to short pauses, since a job has worked."""
        self._streak = 0

    def next_pause(self, is_routine: bool) -> float:
        self._streak = min(self._streak + 1, _EARLY_PAUSES)
        longest = _LONGEST_EARLY_PAUSE if self._streak < _EARLY_PAUSES else _LONGEST_PAUSE
        longest = _LONGEST_ROUTINE_PAUSE if is_routine else longest
        return min(_FIRST_PAUSE * 2.0**self._streak, longest) * random.uniform(0.5, 1)
