import datetime

import boto3
import pytest

from luigi_swf import cw
from luigi_swf._alarms.rules import dimension_value
from luigi_swf._protocol.names import swf_name
from luigi_swf.errors import ConfigError, PipelineError

OPS = ["arn:aws:sns:us-east-1:123456789012:ops"]
HOUR = 3600


@pytest.fixture
def written(cloudwatch, task):
    def written(alarm, family="Load", **options):
        cw.cw_update_workflows([task(family, [alarm])], **options)
        (found,) = cloudwatch.alarms().values()
        return found

    return written


def stats(alarm):
    return [query["MetricStat"] for query in alarm["Metrics"] if "MetricStat" in query]


@pytest.mark.parametrize(
    ("kind", "label", "metric"),
    [
        (cw.TaskFailedAlarm, "failed", "ActivityTasksFailed"),
        (cw.WFFailedAlarm, "wf failed", "WorkflowsFailed"),
        (cw.WFTimedOutAlarm, "wf timed out", "WorkflowsTimedOut"),
    ],
)
def test_a_count_alarm_fires_at_its_count_and_returns_to_ok(written, kind, label, metric):
    alarm = written(kind(OPS, 2, 300.0, 3))
    assert alarm["AlarmName"] == f"(luigi-swf) {label}: Load (etl) [prod/unspecified]"
    assert [entry["Value"] for entry in alarm["Dimensions"]] == ["prod", "Load", "unspecified"]
    expected = {
        "MetricName": metric,
        "AlarmActions": OPS,
        "ComparisonOperator": "GreaterThanOrEqualToThreshold",
        "Threshold": 2,
        "Period": 300,
        "EvaluationPeriods": 3,
        "TreatMissingData": "notBreaching",
    }
    assert {key: alarm[key] for key in expected} == expected


def test_the_task_timeout_alarm_sums_the_four_metrics_that_exist(written):
    alarm = written(cw.TaskTimedOutAlarm(OPS))
    assert alarm["AlarmName"].startswith("(luigi-swf) timed out: Load (etl)")
    assert len({s["Metric"]["MetricName"] for s in stats(alarm) if "TimedOutOn" in str(s)}) == 4
    assert alarm["Metrics"][-1]["Expression"] == "m1 + m2 + m3 + m4"
    assert alarm["TreatMissingData"] == "notBreaching"


@pytest.mark.parametrize(
    ("kind", "metric", "period", "count"),
    [
        (cw.TaskHasNotCompletedAlarm, "ActivityTasksCompleted", 2.5 * HOUR, 1),
        (cw.TaskHasNotCompletedAlarm, "ActivityTasksCompleted", 1.1 * HOUR, 1),
        (cw.TaskHasNotCompletedAlarm, "ActivityTasksCompleted", 60, 1447),
        (cw.WFHasNotCompletedAlarm, "WorkflowsCompleted", 26 * HOUR, 1),
        (cw.WFHasNotCompletedAlarm, "WorkflowsCompleted", 26.5 * HOUR, 1),
        (cw.WFHasNotCompletedAlarm, "WorkflowsCompleted", 24 * HOUR, 7),
    ],
)
def test_a_silence_alarm_covers_exactly_its_window(written, kind, metric, period, count):
    alarm = written(kind(OPS, period, count))
    (stat,) = stats(alarm)
    assert stat["Metric"]["MetricName"] == metric
    assert stat["Period"] * alarm["EvaluationPeriods"] == round(period * count)
    assert alarm["DatapointsToAlarm"] == alarm["EvaluationPeriods"]
    assert alarm["Metrics"][-1]["Expression"] == "FILL(m1, 0)"
    assert (alarm["ComparisonOperator"], alarm["Threshold"]) == ("LessThanThreshold", 1)
    assert alarm["TreatMissingData"] == "breaching"


@pytest.mark.parametrize("period", [90, 0, -60, 60.5, "60", None, float("inf")])
def test_a_period_must_be_whole_minutes(period):
    with pytest.raises(ValueError, match="multiple of 60"):
        cw.TaskHasNotCompletedAlarm(OPS, period)


@pytest.mark.parametrize(
    ("alarm", "cause"),
    [
        (cw.TaskHasNotCompletedAlarm(OPS, 169 * HOUR), "limit is 604800 s"),
        (cw.TaskFailedAlarm(OPS, period=1800, evaluation_periods=49), "limit is 86400 s"),
        (cw.TaskFailedAlarm(OPS, min_failures=0), "above 0"),
        (cw.TaskFailedAlarm(OPS, evaluation_periods=1.5), "whole number"),
        (cw.TaskFailedAlarm([f"{OPS[0]}{n}" for n in range(6)]), "limit is 5"),
        (cw.TaskFailedAlarm(["ops"]), "not an ARN"),
        (cw.TaskFailedAlarm(None), "list of ARNs"),
        (cw.LuigiSWFAlarm(OPS, 60), "six alarm classes"),
        (cw.TaskFailedAlarm, "list of alarms"),
    ],
)
def test_a_bad_alarm_is_refused_before_any_write(cloudwatch, task, alarm, cause):
    root = task("Daily", [cw.WFFailedAlarm(OPS)], [task("Load", [alarm])])
    with pytest.raises(PipelineError, match=f"^Load_.*{cause}"):
        cw.cw_update_workflows([root])
    assert cloudwatch.writes == []


def test_region_and_version_are_not_fixed(cloudwatch, task, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    near = task("Load", [cw.TaskFailedAlarm(OPS[0].replace("us-east-1", "eu-west-1"))])
    with pytest.raises(ValueError, match="is not in eu-west-1"):
        cw.cw_update_workflows([near, task("Other", [cw.TaskFailedAlarm(OPS[0])])], version="2")
    assert not boto3.client("cloudwatch", "eu-west-1").describe_alarms()["MetricAlarms"]
    cw.cw_update_workflows([near], version="2")
    (alarm,) = boto3.client("cloudwatch", "eu-west-1").describe_alarms()["MetricAlarms"]
    assert {"Name": "ActivityTypeVersion", "Value": "2"} in alarm["Dimensions"]
    assert cloudwatch.alarms() == {}


@pytest.mark.parametrize("version", ["", "a/b", 2, "v" * 65])
def test_a_version_that_swf_forbids_is_refused(version):
    with pytest.raises(ConfigError, match="cannot be an SWF version"):
        cw.cw_update_workflows([], version=version)


def test_dimensions_are_spelled_as_swf_publishes_them(written):
    assert dimension_value("test àpple") == "test ?pple_82cc5b8e3a771d12"
    alarm = written(cw.TaskFailedAlarm(OPS), "team/Café\n")
    assert alarm["Dimensions"][1]["Value"] == dimension_value(swf_name("team/Café\n"))


def test_long_names_are_cut_yet_distinct_and_still_ours(cloudwatch, task):
    roots = [task("L" * 250 + end, [cw.TaskFailedAlarm(OPS)]) for end in "ab"]
    for end in "ab":
        cw.cw_update_workflows(roots, domain="d" * 250 + end)
    assert len(cloudwatch.alarms()) == 4
    cw.cw_update_workflows([], domain="d" * 250 + "a")
    assert len(cloudwatch.alarms()) == 2


def test_a_period_may_be_a_timedelta():
    assert cw.WFHasNotCompletedAlarm([], datetime.timedelta(hours=2.5)).period == 9000
