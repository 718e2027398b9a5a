"""What an alarm watches, checked against CloudWatch's limits and written as its request."""

import hashlib
import math
import re
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from luigi_swf import config
from luigi_swf._protocol.names import is_swf_name, swf_name
from luigi_swf._text import duration
from luigi_swf.errors import ConfigError, PipelineError

NAMESPACE = "AWS/SWF"
_HOUR = 3600
_DAY = 24 * _HOUR
_WEEK = 7 * _DAY
_MAX_ACTIONS = 5
_MAX_DIMENSION = 1024


class AlarmError(PipelineError, ValueError):
    """An alarm is declared in a way that CloudWatch cannot express."""


@dataclass(frozen=True)
class AlarmKind:
    label: str
    metrics: tuple[str, ...]
    on_workflow: bool = False
    on_silence: bool = False


TASK_FAILED = AlarmKind("failed", ("ActivityTasksFailed",))
TASK_TIMED_OUT = AlarmKind(
    "timed out",
    (
        "ScheduledActivityTasksTimedOutOnStart",
        "ScheduledActivityTasksTimedOutOnClose",
        "StartedActivityTasksTimedOutOnClose",
        "StartedActivityTasksTimedOutOnHeartbeat",
    ),
)
TASK_SILENT = AlarmKind("has not completed", ("ActivityTasksCompleted",), on_silence=True)
WF_FAILED = AlarmKind("wf failed", ("WorkflowsFailed",), on_workflow=True)
WF_TIMED_OUT = AlarmKind("wf timed out", ("WorkflowsTimedOut",), on_workflow=True)
WF_SILENT = AlarmKind(
    "wf has not completed", ("WorkflowsCompleted",), on_workflow=True, on_silence=True
)
KINDS = (TASK_FAILED, TASK_TIMED_OUT, TASK_SILENT, WF_FAILED, WF_TIMED_OUT, WF_SILENT)


@dataclass(frozen=True)
class Scope:
    """The executions whose alarms one sync looks after."""

    domain: str
    version: str

    @classmethod
    def checked(cls, domain: str | None, version: str) -> "Scope":
        scope = cls(config.domain(domain), version)
        for label, value, limit in (("domain", scope.domain, 256), ("version", version, 64)):
            if not isinstance(value, str) or not is_swf_name(value, limit):
                raise ConfigError(f"{value!r} cannot be an SWF {label}")
        return scope


@dataclass(frozen=True)
class Rule:
    """Two declarations with equal rules are one alarm."""

    kind: AlarmKind
    topics: tuple[str, ...]
    threshold: float
    period: int
    evaluation_periods: int

    @classmethod
    def checked(
        cls, kind: AlarmKind, topics: Any, threshold: Any, period: Any, evaluation_periods: Any
    ) -> "Rule":
        if not _is_number(threshold) or threshold <= 0:
            raise AlarmError(f"the count to alarm at must be above 0, not {threshold!r}")
        if not _is_number(evaluation_periods) or evaluation_periods < 1 or evaluation_periods % 1:
            raise AlarmError(
                f"evaluation_periods must be a whole number from 1 up, not {evaluation_periods!r}"
            )
        seconds, count = whole_period(period), int(evaluation_periods)
        window = seconds * count
        if window > _WEEK:
            raise AlarmError(
                f"period times evaluation_periods is {window} s, "
                f"and CloudWatch's limit is {_WEEK} s (7 days)"
            )
        if kind.on_silence:
            seconds = _finest_period(window)
            count = window // seconds
        elif seconds < _HOUR and window > _DAY:
            raise AlarmError(
                f"period times evaluation_periods is {window} s, and CloudWatch's limit is "
                f"{_DAY} s (1 day) for a period under {_HOUR} s"
            )
        return cls(kind, _topics(topics), float(threshold), seconds, count)

    def summary(self) -> str:
        if self.kind.on_silence:
            return f"no completion in {duration(self.period * self.evaluation_periods)}"
        repeats = f", {self.evaluation_periods} times running" * (self.evaluation_periods > 1)
        return f"{self.threshold:g} or more in {duration(self.period)}{repeats}"

    def request(self, family: str, scope: Scope) -> dict[str, Any]:
        """Return the arguments of PutMetricAlarm that say when it fires and whom it tells."""
        silence = self.kind.on_silence
        return {
            "AlarmActions": list(self.topics),
            "Threshold": self.threshold,
            "ComparisonOperator": (
                "LessThanThreshold" if silence else "GreaterThanOrEqualToThreshold"
            ),
            "EvaluationPeriods": self.evaluation_periods,
            "DatapointsToAlarm": self.evaluation_periods,
            "TreatMissingData": "breaching" if silence else "notBreaching",
            **self._series(dimensions(self.kind, family, scope)),
        }

    def _series(self, values: dict[str, str]) -> dict[str, Any]:
        listed = [{"Name": name, "Value": value} for name, value in values.items()]
        metrics = {
            f"m{number}": {"Namespace": NAMESPACE, "MetricName": name, "Dimensions": listed}
            for number, name in enumerate(self.kind.metrics, 1)
        }
        if len(metrics) == 1 and not self.kind.on_silence:
            return {**metrics["m1"], "Period": self.period, "Statistic": "Sum"}
        # Without FILL, CloudWatch looks past a gap to older completions and fires late.
        expression = "FILL(m1, 0)" if self.kind.on_silence else " + ".join(metrics)
        inputs = [
            {
                "Id": name,
                "MetricStat": {"Metric": metric, "Period": self.period, "Stat": "Sum"},
                "ReturnData": False,
            }
            for name, metric in metrics.items()
        ]
        return {"Metrics": [*inputs, {"Id": "total", "Expression": expression, "ReturnData": True}]}


def whole_period(period: Any) -> int:
    if isinstance(period, timedelta):
        period = period.total_seconds()
    # 1.1 * 3600 is not quite 3960.
    if not _is_number(period) or period < 59 or round(period, 6) % 60:
        raise AlarmError(f"period must be a positive multiple of 60 seconds, not {period!r}")
    return round(float(period))


def dimensions(kind: AlarmKind, family: str, scope: Scope) -> dict[str, str]:
    type_ = "WorkflowType" if kind.on_workflow else "ActivityType"
    return {
        "Domain": dimension_value(scope.domain),
        f"{type_}Name": type_dimension(family),
        f"{type_}Version": dimension_value(scope.version),
    }


def type_dimension(family: str) -> str:
    return dimension_value(swf_name(family))


def dimension_value(name: str) -> str:
    """Spell a name as SWF does in its metrics, which take only printable ASCII."""
    plain = re.sub("[^ -~]", "?", name)
    if plain == name:
        return name
    suffix = "_" + hashlib.sha256(name.encode()).hexdigest()[:16]
    return plain[: _MAX_DIMENSION - len(suffix)] + suffix


def _finest_period(window: int) -> int:
    """Short periods make the alarm punctual. Beyond a day they must last an hour or more."""
    shortest = 60 if window <= _DAY else _HOUR
    return next(period for period in range(shortest, window + 1, 60) if window % period == 0)


def _topics(given: Any) -> tuple[str, ...]:
    topics = [given] if isinstance(given, str) else given
    if not isinstance(topics, list | tuple | set | frozenset):
        raise AlarmError(f"sns_topic_arns must be a list of ARNs, not {type(given).__name__}")
    for topic in topics:
        if not isinstance(topic, str) or not re.fullmatch("arn:[!-~]{1,1020}", topic):
            raise AlarmError(f"{topic!r} in sns_topic_arns is not an ARN")
    if len(set(topics)) > _MAX_ACTIONS:
        raise AlarmError(f"too many sns_topic_arns: CloudWatch's limit is {_MAX_ACTIONS}")
    return tuple(sorted(set(topics)))


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)
