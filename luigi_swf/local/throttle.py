"""AWS's rate limits, as token buckets."""

from luigi_swf._swf.rate_limit import TokenBucket
from luigi_swf.local.faults import Fault
from luigi_swf.local.quotas import Quotas

_NAMES_BY_RATE = {
    (2000, 200): """PollForActivityTask PollForDecisionTask RespondActivityTaskCanceled
        RespondActivityTaskCompleted RespondActivityTaskFailed RespondDecisionTaskCompleted
        StartWorkflowExecution StartTimer""",
    (2000, 160): "RecordActivityTaskHeartbeat",
    (2000, 60): "GetWorkflowExecutionHistory TerminateWorkflowExecution",
    (2000, 30): "SignalWorkflowExecution RequestCancelWorkflowExecution",
    (2000, 6): """DescribeWorkflowExecution DescribeActivityType DescribeWorkflowType
        CountOpenWorkflowExecutions CountClosedWorkflowExecutions""",
    (1200, 120): "SignalExternalWorkflowExecution RequestCancelExternalWorkflowExecution",
    (500, 12): "StartChildWorkflowExecution",
    (1000, 200): "ScheduleActivityTask",
    (200, 60): "RegisterActivityType RegisterWorkflowType",
    (200, 48): "ListOpenWorkflowExecutions",
    (200, 6): """ListClosedWorkflowExecutions ListActivityTypes ListWorkflowTypes
        CountPendingActivityTasks CountPendingDecisionTasks DescribeDomain
        DeprecateActivityType UndeprecateActivityType DeleteActivityType
        DeprecateWorkflowType UndeprecateWorkflowType DeleteWorkflowType""",
    (100, 6): "RegisterDomain ListDomains DeprecateDomain UndeprecateDomain",
}
_ACCOUNT_RATES = {name: rate for rate, names in _NAMES_BY_RATE.items() for name in names.split()}
_RUN_RATES = {
    "GetWorkflowExecutionHistory": (400, 200),
    "SignalWorkflowExecution": (1000, 1000),
    "RecordActivityTaskHeartbeat": (1000, 1000),
    "RequestCancelWorkflowExecution": (200, 200),
}
_MOST_RUN_BUCKETS = 10_000


class Throttle:
    def __init__(self, quotas: Quotas) -> None:
        # AWS has a rate for continuing as new but does not publish it, so it has no default.
        known = _ACCOUNT_RATES.keys() | {"ContinueAsNewWorkflowExecution"}
        for name in quotas.rates:
            if name not in known:
                raise ValueError(f"{name!r} is not an operation or decision that has a rate")
        self._quotas = quotas
        self._account_buckets: dict[str, TokenBucket] = {}
        self._run_buckets: dict[tuple[str, str], TokenBucket] = {}

    def allows(self, name: str, now: float) -> bool:
        """Take a token for an operation or decision from the account's bucket."""
        if not self._quotas.throttle:
            return True
        if name not in self._account_buckets:
            if name in self._quotas.rates:
                size, refill = self._quotas.rates[name]
                self._account_buckets[name] = TokenBucket(size, refill, now)
            elif name in _ACCOUNT_RATES:
                self._account_buckets[name] = self._scaled_bucket(_ACCOUNT_RATES[name], now)
            else:
                return True
        return self._account_buckets[name].take(now)

    def charge(self, operation: str, now: float) -> None:
        if not self.allows(operation, now):
            raise Fault("ThrottlingException", "Rate exceeded")

    def charge_run(self, operation: str, run_id: str, now: float) -> None:
        if not self._quotas.throttle:
            return
        key = (operation, run_id)
        bucket = self._run_buckets.pop(key, None) or self._scaled_bucket(_RUN_RATES[operation], now)
        self._run_buckets[key] = bucket
        if len(self._run_buckets) > _MOST_RUN_BUCKETS:
            # These refill in two seconds, so the least recently used one is as good as new.
            del self._run_buckets[next(iter(self._run_buckets))]
        if not bucket.take(now):
            raise Fault("ThrottlingException", "Rate exceeded for this workflow execution")

    def _scaled_bucket(self, rate: tuple[int, int], now: float) -> TokenBucket:
        size = max(1.0, rate[0] * self._quotas.rate_scale)
        return TokenBucket(size, rate[1] * self._quotas.rate_scale, now)
