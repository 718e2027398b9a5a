import re

import boto3
import luigi
import pytest
from botocore.client import BaseClient
from harness import every
from luigi.configuration import LuigiConfigParser
from luigi.task_register import Register
from moto import mock_aws

from luigi_swf._alarms import cloudwatch as pacing

_COUNTS = {
    ("Domain", "ActivityTypeName", "ActivityTypeVersion"): {
        "ActivityTasksCompleted",
        "ActivityTasksFailed",
        "ScheduledActivityTasksTimedOutOnStart",
        "ScheduledActivityTasksTimedOutOnClose",
        "StartedActivityTasksTimedOutOnClose",
        "StartedActivityTasksTimedOutOnHeartbeat",
    },
    ("Domain", "WorkflowTypeName", "WorkflowTypeVersion"): {
        "WorkflowsCompleted",
        "WorkflowsFailed",
        "WorkflowsTimedOut",
    },
}


def check_alarm(request):
    """CloudWatch's documented rules and SWF's metrics, none of which moto checks."""
    assert re.fullmatch("[^\x00-\x1f\x7f]{1,255}", request["AlarmName"])
    assert len(request["AlarmDescription"]) <= 1024
    assert len(request["AlarmActions"]) <= 5
    assert request["TreatMissingData"] in ("breaching", "notBreaching")
    series = [(request, request.get("Period"), request.get("Statistic"))]
    if queries := request.get("Metrics"):
        assert not request.keys() & {"Namespace", "MetricName", "Dimensions", "Period", "Statistic"}
        assert sum(query["ReturnData"] for query in queries) == 1
        stats = [query["MetricStat"] for query in queries if "MetricStat" in query]
        series = [(stat["Metric"], stat["Period"], stat["Stat"]) for stat in stats]
    for metric, period, statistic in series:
        assert (metric["Namespace"], statistic, period % 60) == ("AWS/SWF", "Sum", 0)
        assert period * request["EvaluationPeriods"] <= (86_400 if period < 3600 else 604_800)
        assert metric["MetricName"] in _COUNTS[tuple(d["Name"] for d in metric["Dimensions"])]
        assert every(re.fullmatch("[ -~]{1,1024}", d["Value"]) for d in metric["Dimensions"])


class StrictCloudWatch:
    """moto, plus paging, limits, and rates on a clock of its own."""

    def __init__(self, send):
        self._send = send
        self._client = boto3.client("cloudwatch")
        self._times = {}
        self.now = 0
        self.writes = []

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds

    def alarms(self):
        found = self._send(self._client, "DescribeAlarms", {})["MetricAlarms"]
        return {alarm["AlarmName"]: alarm for alarm in found}

    def put(self, **request):
        """Write as someone else would."""
        self._send(self._client, "PutMetricAlarm", request)

    def handle(self, client, operation, request):
        times = self._times.setdefault(operation, [])
        times.append(self.now)
        assert sum(t > self.now - 1 for t in times) <= (9 if operation == "DescribeAlarms" else 3)
        assert len(request.get("AlarmNames", [])) <= 100
        if operation == "DescribeAlarms":
            start = int(request.pop("NextToken", 0))
            found = self._send(client, operation, request)["MetricAlarms"]
            more = {"NextToken": str(start + 100)} if found[start + 100 :] else {}
            return {"MetricAlarms": found[start : start + 100], **more}
        if operation == "PutMetricAlarm":
            check_alarm(request)
        self.writes.append(operation)
        return self._send(client, operation, request)


@pytest.fixture
def cloudwatch(monkeypatch):
    with mock_aws():
        strict = StrictCloudWatch(BaseClient._make_api_call)
        monkeypatch.setattr(BaseClient, "_make_api_call", lambda *call: strict.handle(*call))
        monkeypatch.setattr(pacing, "time", strict)
        monkeypatch.setattr(pacing, "_buckets", {})
        yield strict


@pytest.fixture(autouse=True)
def settings(monkeypatch):
    """The [swfscheduler] section of a config that lasts one test."""
    parser = LuigiConfigParser()
    parser.read_dict({"swfscheduler": {"domain": "prod"}})
    monkeypatch.setattr(LuigiConfigParser, "_instance", parser)
    return parser["swfscheduler"]


@pytest.fixture(autouse=True)
def task(monkeypatch):
    """Make a task of a new class in the module `etl`. Luigi forgets it after the test."""
    monkeypatch.setattr(Register, "_reg", list(Register._reg))

    def task(family, alarms=(), needs=(), **attributes):
        body = {"__module__": "etl", "swf_cw_alarms": alarms, "requires": lambda self: needs}
        return type(luigi.Task)(family, (luigi.Task,), body | attributes)()

    yield task
    Register.clear_instance_cache()
