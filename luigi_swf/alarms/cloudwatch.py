"""CloudWatch's alarm calls, paged, batched and paced to its rates."""

import time
from collections.abc import Sequence
from typing import Any

from luigi_swf import aws, config

# CloudWatch allows 9 reads and 3 of each write a second.
_READ_PAUSE = 0.12
_WRITE_PAUSE = 0.35
_MAX_NAMES = 100

# Shared by all instances, since a script may call update() for one alarm after another.
_last_call: dict[str, float] = {}


class CloudWatch:
    def __init__(self) -> None:
        self._least_pause = config.number("cw_api_sleep", 0)
        self._client = aws.client("cloudwatch")

    def alarms(self, prefix: str) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        request = {"AlarmNamePrefix": prefix, "MaxRecords": _MAX_NAMES}
        while True:
            page = self._call("describe_alarms", _READ_PAUSE, **request)
            found += page.get("MetricAlarms", [])
            if not page.get("NextToken"):
                return found
            request["NextToken"] = page["NextToken"]

    def put(self, request: dict[str, Any]) -> None:
        self._call("put_metric_alarm", _WRITE_PAUSE, **request)

    def delete(self, names: Sequence[str]) -> None:
        for start in range(0, len(names), _MAX_NAMES):
            batch = names[start : start + _MAX_NAMES]
            # An alarm that someone else has just deleted is no reason to stop.
            self._call("delete_alarms", _WRITE_PAUSE, "ResourceNotFound", AlarmNames=batch)

    def set_muted(self, name: str, muted: bool) -> None:
        operation = "disable_alarm_actions" if muted else "enable_alarm_actions"
        self._call(operation, _WRITE_PAUSE, AlarmNames=[name])

    def _call(self, operation: str, pause: float, *ignoring: str, **request: Any) -> Any:
        if operation in _last_call:
            due = _last_call[operation] + max(pause, self._least_pause)
            time.sleep(max(due - time.monotonic(), 0))
        try:
            with aws.explained(), aws.ignoring(*ignoring):
                return getattr(self._client, operation)(**request)
        finally:
            _last_call[operation] = time.monotonic()
