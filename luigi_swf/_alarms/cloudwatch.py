"""CloudWatch's alarm calls, paged, batched and paced to its rates."""

import time
from collections.abc import Iterable, Sequence
from typing import Any

from luigi_swf import config
from luigi_swf._alarms.rules import AlarmError
from luigi_swf._swf import aws
from luigi_swf._swf.rate_limit import TokenBucket

# CloudWatch allows 9 reads and 3 of each write a second.
_READ_PAUSE = 0.12
_WRITE_PAUSE = 0.35
_MAX_NAMES = 100

# Shared by all instances, since a script may call update() for one alarm after another.
_buckets: dict[tuple[str, float], TokenBucket] = {}


class CloudWatch:
    def __init__(self) -> None:
        self._least_pause = config.number("cw_api_sleep", 0)
        self._client = aws.client("cloudwatch")

    def alarms(self, prefix: str) -> list[dict[str, Any]]:
        found: list[dict[str, Any]] = []
        paginator = self._client.get_paginator("describe_alarms")
        self._wait("describe_alarms", _READ_PAUSE)
        with aws.explained():
            for page in paginator.paginate(AlarmNamePrefix=prefix, MaxRecords=_MAX_NAMES):
                found += page.get("MetricAlarms", [])
                if page.get("NextToken"):
                    self._wait("describe_alarms", _READ_PAUSE)
        return found

    def check(self, requests: Iterable[dict[str, Any]]) -> None:
        """CloudWatch refuses a topic of another region, and would do so halfway through a sync."""
        here = (self._client.meta.partition, self._client.meta.region_name)
        for request in requests:
            for topic in request["AlarmActions"]:
                parts = topic.split(":")
                if parts[2:3] == ["sns"] and tuple(parts[1:4:2]) != here:
                    raise AlarmError(
                        f"{request['AlarmName']}: the topic {topic} is not in {here[1]}, where the "
                        "alarm would be: use a topic there, or set AWS_REGION"
                    )

    def put(self, request: dict[str, Any]) -> None:
        self._write("put_metric_alarm", **request)

    def delete(self, names: Sequence[str]) -> None:
        for start in range(0, len(names), _MAX_NAMES):
            batch = names[start : start + _MAX_NAMES]
            # An alarm that someone else has just deleted is no reason to stop.
            self._write("delete_alarms", "ResourceNotFound", AlarmNames=batch)

    def set_muted(self, name: str, muted: bool) -> None:
        operation = "disable_alarm_actions" if muted else "enable_alarm_actions"
        self._write(operation, AlarmNames=[name])

    def _write(self, operation: str, *ignoring: str, **request: Any) -> None:
        self._wait(operation, _WRITE_PAUSE)
        with aws.explained(), aws.ignoring(*ignoring):
            getattr(self._client, operation)(**request)

    def _wait(self, operation: str, pause: float) -> None:
        pause, now = max(pause, self._least_pause), time.monotonic()
        bucket = _buckets.setdefault((operation, pause), TokenBucket(1, 1 / pause, now))
        time.sleep(bucket.reserve(now))
