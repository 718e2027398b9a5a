"""The limits that the server enforces. The defaults are AWS's."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Quotas:
    history_events: int = 25_000
    open_activities: int = 1000
    open_timers: int = 1000
    open_children: int = 1000
    # The stricter reading of AWS's "1 MB".
    request_bytes: int = 1_000_000
    domains: int = 100
    types_per_domain: int = 10_000
    open_runs_per_domain: int = 100_000
    pollers_per_task_list: int = 1000
    throttle: bool = False
    # Multiplies the size and the refill of every one of AWS's buckets.
    rate_scale: float = 1.0
    # (size, refill a second) by operation or decision type, in place of AWS's. Not scaled.
    rates: Mapping[str, tuple[float, float]] = field(default_factory=dict, hash=False)

    def __post_init__(self) -> None:
        if self.history_events < 3:
            raise ValueError("history_events must be at least 3")
        if not self.rate_scale > 0:
            raise ValueError("rate_scale must be above 0")
