"""A ceiling on the dashboard's reads, for when tabs show more executions than it can cache."""

import time
from typing import Any

from luigi_swf._swf.rate_limit import TokenBucket

# Burst and calls a second: a sixth of what SWF refills, which deciders need too.
_LIMITS = {
    "GetWorkflowExecutionHistory": (200, 10),
    "ListOpenWorkflowExecutions": (20, 8),
    "ListClosedWorkflowExecutions": (20, 1),
}


def limit_reads(swf: Any) -> None:
    for operation, (burst, rate) in _LIMITS.items():
        bucket = TokenBucket(burst, rate, time.monotonic())
        swf.meta.events.register(
            f"before-call.swf.{operation}",
            lambda bucket=bucket, **_: time.sleep(bucket.reserve(time.monotonic())),
        )
