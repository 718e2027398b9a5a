"""Sets of stretches of time."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

Span = tuple[float, float]


class Spans:
    def __init__(self, spans: Iterable[Sequence[float]], closing: float = 0) -> None:
        """Those that overlap are joined, and so are those no more than `closing` apart."""
        self.all: list[Span] = []
        for start, end in sorted((span[0], span[1]) for span in spans if span[1] > span[0]):
            if self.all and start <= self.all[-1][1] + closing:
                self.all[-1] = self.all[-1][0], max(end, self.all[-1][1])
            else:
                self.all.append((start, end))
        self._ends = [end for _, end in self.all]

    def split(self, start: float, end: float) -> Iterator[tuple[float, float, bool]]:
        """Cut a stretch into pieces, and tell of each whether it lies in the set."""
        for index in range(bisect_right(self._ends, start), len(self.all)):
            first, last = self.all[index]
            if first >= end:
                break
            if first > start:
                yield start, first, False
            yield max(start, first), min(end, last), True
            start = last
        if start < end:
            yield start, end, False


def above(uses: Iterable[tuple[float, float, float]], level: float) -> Spans:
    """Take starts, ends and amounts, and return when the amounts add up to more than a level."""
    changes = sorted(c for start, end, amount in uses for c in ((start, amount), (end, -amount)))
    found, total = [], 0.0
    for (time, change), (following, _) in pairwise(changes):
        total = round(total + change, 9)
        if total > level:
            found.append((time, following))
    return Spans(found)
