"""The ways in which AWS is, or may be, more awkward than a simple server."""

import random
from dataclasses import dataclass, field
from math import inf


@dataclass(frozen=True)
class Quirks:
    # Each read and listing shows the state of up to this long ago. New types take this long.
    lag_seconds: float = 0
    # The chance that a poll gets another task than the first, and that a page comes short.
    disorder: float = 0
    # Takes the stricter side of what AWS does not document.
    is_strict: bool = False
    chance: random.Random = field(default_factory=random.Random, compare=False)

    @classmethod
    def like_aws(cls, seed: int | None = None) -> "Quirks":
        return cls(lag_seconds=1, disorder=0.2, is_strict=True, chance=random.Random(seed))

    def visible_until(self, now: float) -> float:
        return now - self.chance.uniform(0, self.lag_seconds) if self.lag_seconds else inf

    def strikes(self) -> bool:
        return bool(self.disorder) and self.chance.random() < self.disorder
