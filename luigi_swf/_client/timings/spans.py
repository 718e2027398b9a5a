"""Sets of stretches of time."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Generic, TypeVar

Span = tuple[float, float]
Name = TypeVar("Name")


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
        self._sums = [0.0, *accumulate(end - start for start, end in self.all)]

    def seconds(self, start: float, end: float) -> float:
        return self._before(end) - self._before(start)

    def _before(self, time: float) -> float:
        index = bisect_right(self._ends, time)
        begun = max(0, time - self.all[index][0]) if index < len(self.all) else 0
        return self._sums[index] + begun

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


class Layers(Generic[Name]):
    """Named sets that may overlap. A moment belongs to the first that has it, or to `otherwise`."""

    def __init__(self, layers: Iterable[tuple[Name, Spans]]) -> None:
        self._own: list[tuple[Name, Spans]] = []
        self._any = Spans(())
        for name, spans in layers:
            pieces = (piece for span in spans.all for piece in self._any.split(*span))
            own = Spans((start, end) for start, end, is_taken in pieces if not is_taken)
            self._own.append((name, own))
            self._any = Spans([*self._any.all, *own.all])

    def pieces(self, start: float, end: float, otherwise: Name) -> list[tuple[float, float, Name]]:
        found = [(a, b, otherwise) for a, b, is_in in self._any.split(start, end) if not is_in]
        for name, spans in self._own:
            found += ((a, b, name) for a, b, is_in in spans.split(start, end) if is_in)
        return sorted(found, key=lambda piece: piece[0])

    def seconds(self, start: float, end: float, otherwise: Name) -> Iterator[tuple[Name, float]]:
        """Add up `pieces`, in a time that does not grow with their number."""
        yield from ((name, spans.seconds(start, end)) for name, spans in self._own)
        yield otherwise, end - start - self._any.seconds(start, end)


def above(uses: Iterable[tuple[float, float, float]], level: float) -> Spans:
    """Take starts, ends and amounts, and return when the amounts add up to more than a level."""
    changes = sorted(c for start, end, amount in uses for c in ((start, amount), (end, -amount)))
    found, total = [], 0.0
    for (time, change), (following, _) in pairwise(changes):
        total = round(total + change, 9)
        if total > level:
            found.append((time, following))
    return Spans(found)
