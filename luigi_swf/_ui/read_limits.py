"""A ceiling on the dashboard's reads, for when tabs show more executions than it can cache."""

import time
from typing import Any

from luigi_swf._swf.rate_limit import TokenBucket

# Burst and calls a second. Three dashboards must leave most of SWF's refill to the daemons.
_LIMITS = {
    "GetWorkflowExecutionHistory": (400, 4),
    "ListOpenWorkflowExecutions": (40, 3),
    "ListClosedWorkflowExecutions": (20, 1),
}


def limit_reads(swf: Any) -> None:
    for operation, (burst, rate) in _LIMITS.items():
        bucket = TokenBucket(burst, rate, time.monotonic())
        swf.meta.events.register(
            f"before-call.swf.{operation}",
            lambda bucket=bucket, **_: time.sleep(bucket.reserve(time.monotonic())),
        )
