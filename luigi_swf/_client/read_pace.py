"""Choose the pauses between reads of a history that someone is waiting on.

SWF allows few reads, so pauses grow with the wait. They shrink around the time when the workflow
should end, going by how fast its tasks have lately been settled.
"""

import math

_SHORTEST_PART = 12  # of the usual pause


class ReadPace:
    def __init__(self, now: float, longest: float) -> None:
        self._began, self._longest = now, longest
        self._left, self._changed_at, self._end = 0, now, math.inf

    def pause(self, now: float, left: int, is_at_root: bool) -> float:
        """Call after each read. `left` counts the unsettled tasks."""
        if left != self._left:
            each = (now - self._changed_at) / (self._left - left)
            self._end = now + left * each if left < self._left else math.inf
            self._left, self._changed_at = left, now
        if is_at_root:
            self._end = min(self._end, now)
        usual = min(1, self._longest / 20) + (now - self._began) / 10
        return min(self._longest, usual, max(usual / _SHORTEST_PART, abs(self._end - now) / 2))
