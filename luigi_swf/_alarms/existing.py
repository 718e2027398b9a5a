"""Read the alarms that CloudWatch holds."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from luigi_swf._alarms import names
from luigi_swf._alarms.owners import recorded_owners
from luigi_swf._alarms.rules import NAMESPACE, Scope

_SETTINGS = (
    "AlarmActions",
    "OKActions",
    "InsufficientDataActions",
    "Threshold",
    "ComparisonOperator",
    "EvaluationPeriods",
    "DatapointsToAlarm",
    "TreatMissingData",
    "Namespace",
    "MetricName",
    "Dimensions",
    "Period",
    "Statistic",
    "Unit",
    "Metrics",
)
# CloudWatch may add these to an entry of Metrics, and they do not change when it fires.
_COSMETIC = ("Label", "AccountId")


@dataclass(frozen=True)
class Existing:
    described: dict[str, Any]

    @property
    def name(self) -> str:
        return str(self.described["AlarmName"])

    @property
    def muted(self) -> bool:
        return not self.described.get("ActionsEnabled", True)

    @property
    def description(self) -> str:
        return str(self.described.get("AlarmDescription", ""))

    @property
    def owners(self) -> frozenset[str]:
        return recorded_owners(self.description)

    @property
    def settings(self) -> dict[str, Any]:
        return {key: self.described[key] for key in _SETTINGS if self.described.get(key)}

    @property
    def type_name(self) -> str:
        return self._dimension("ActivityTypeName", "WorkflowTypeName")

    def differences(self, request: dict[str, Any]) -> list[str]:
        """Name the settings in which a request differs from this alarm."""
        return [
            key
            for key in _SETTINGS
            if _comparable(request.get(key)) != _comparable(self.described.get(key))
        ]

    def is_from_0_14(self, scope: Scope) -> bool:
        """Those names held no domain, so only the dimensions tell whose they are."""
        return (
            self.described.get("Namespace") == NAMESPACE
            and self._dimension("Domain") == scope.domain
            and self._dimension("ActivityTypeVersion", "WorkflowTypeVersion") == scope.version
            and names.is_old_name(self.name, self.type_name)
        )

    def _dimension(self, *keys: str) -> str:
        queries = self.described.get("Metrics", [])
        metrics = [query["MetricStat"]["Metric"] for query in queries if "MetricStat" in query]
        found = (metrics[0] if metrics else self.described).get("Dimensions", [])
        return next((entry["Value"] for entry in found if entry["Name"] in keys), "")


def ours(described: Iterable[dict[str, Any]], scope: Scope) -> dict[str, Existing]:
    return {
        alarm.name: alarm
        for alarm in map(Existing, described)
        if names.is_in_scope(alarm.name, scope) or alarm.is_from_0_14(scope)
    }


def _comparable(value: Any) -> Any:
    """CloudWatch keeps neither the order of a list nor the difference between empty and absent."""
    if isinstance(value, dict):
        ignored = (*_COSMETIC, "Period") if "Id" in value else ()
        entries = ((key, _comparable(value[key])) for key in value if key not in ignored)
        return frozenset((key, entry) for key, entry in entries if entry is not None)
    if isinstance(value, list):
        return frozenset(map(_comparable, value)) or None
    return value or None
