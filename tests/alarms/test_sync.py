import pytest
from botocore.exceptions import ClientError

from luigi_swf import cw
from luigi_swf._alarms.changes import Prune
from luigi_swf._alarms.existing import Existing
from luigi_swf._alarms.rules import Scope
from luigi_swf._alarms.sync import Sync
from luigi_swf.errors import ServiceError

OPS = ["arn:aws:sns:us-east-1:123456789012:ops"]
FAILED, FAILED_OFTEN = cw.TaskFailedAlarm(OPS), cw.TaskFailedAlarm(OPS, min_failures=5)
NAME = "(luigi-swf) failed: Load (etl) [prod/unspecified]"
OLD_NAME = "(luigi-swf) failed: Load (etl)"
PUT, DELETE = "PutMetricAlarm", "DeleteAlarms"


def sync_one(root):
    """Do what the command does, and return the actions."""
    sync = Sync([root], Scope("prod", "unspecified"), Prune.THESE_WORKFLOWS)
    sync.apply()
    return [change.action for change in sync.plan.changes]


def put_old(cloudwatch, name=OLD_NAME, family="Load", domain="prod", enabled=True):
    values = {"Domain": domain, "ActivityTypeName": family, "ActivityTypeVersion": "unspecified"}
    cloudwatch.put(
        AlarmName=name,
        Namespace="AWS/SWF",
        MetricName="ActivityTasksFailed",
        Dimensions=[{"Name": key, "Value": value} for key, value in values.items()],
        Statistic="Sum",
        Period=60,
        EvaluationPeriods=1,
        Threshold=1,
        ComparisonOperator="GreaterThanOrEqualToThreshold",
        ActionsEnabled=enabled,
    )


def enabled_by_threshold(cloudwatch):
    return sorted((a["Threshold"], a["ActionsEnabled"]) for a in cloudwatch.alarms().values())


def test_only_what_differs_is_written(cloudwatch, task):
    others = [cw.TaskTimedOutAlarm(OPS), cw.WFHasNotCompletedAlarm(OPS, 9000)]
    cw.cw_update_workflows([task("Load", [FAILED, *others])])
    assert cw.cw_update_workflows([task("Load", [FAILED, *others])]) == []
    assert cloudwatch.writes == [PUT] * 3
    (change,) = cw.cw_update_workflows([task("Load", [FAILED_OFTEN, *others])])
    assert (change.action, change.name) == ("change", NAME)
    assert cloudwatch.writes == [PUT] * 4


def test_order_and_additions_in_cloudwatchs_reply_are_no_difference(task):
    rule = cw.TaskTimedOutAlarm([*OPS, OPS[0] + "2"]).rule(task("Load"))
    request = rule.request("Load", Scope("prod", "1"))
    described = request | {
        "AlarmActions": request["AlarmActions"][::-1],
        "Dimensions": [],
        "OKActions": [],
        "Metrics": [query | {"Label": "x"} for query in reversed(request["Metrics"])],
    }
    assert Existing(described).differences(request) == []
    assert Existing(described).differences(rule.request("Load", Scope("prod", "2"))) == ["Metrics"]


def test_two_alarms_of_one_kind_both_exist_and_identical_ones_merge(cloudwatch, task):
    load = task("Load", [FAILED, FAILED_OFTEN, cw.TaskFailedAlarm(OPS * 2, period=60.0)])
    cw.cw_update_workflows([load])
    assert cloudwatch.alarms().keys() == {FAILED.alarm_name(load), FAILED_OFTEN.alarm_name(load)}
    assert enabled_by_threshold(cloudwatch) == [(1, True), (5, True)]


def test_other_domains_versions_and_peoples_alarms_are_left_alone(cloudwatch, task):
    load = task("Load", [FAILED])
    for scope in ({"domain": "test"}, {"domain": "x [prod"}, {"version": "2"}):
        cw.cw_update_workflows([load], **scope)
    put_old(cloudwatch, domain="test")
    for name in ("mine", "(luigi-swf) mine", f"{OLD_NAME} copy", f"{NAME} copy"):
        put_old(cloudwatch, name)
    before = cloudwatch.alarms()
    assert len(before) == 8
    cw.cw_update_workflows([load])
    cw.cw_update_workflows([])
    assert cloudwatch.alarms() == before


def test_old_alarms_are_replaced_last_and_pass_on_their_mute(cloudwatch, task):
    put_old(cloudwatch, enabled=False)
    put_old(cloudwatch, "(luigi-swf) timed out: Gone (etl)", "Gone")
    cw.cw_update_workflows([task("Load", [FAILED])])
    assert cloudwatch.writes == [PUT, DELETE]
    assert {name: a["ActionsEnabled"] for name, a in cloudwatch.alarms().items()} == {NAME: False}


def test_nothing_is_deleted_unless_asked(cloudwatch, task):
    cw.cw_update_workflows([task("Gone", [FAILED])])
    put_old(cloudwatch)
    cw.cw_update_workflows([task("Load", [FAILED])], delete_obsolete=False)
    assert len(cloudwatch.alarms()) == 3


def test_nothing_is_deleted_after_a_refused_write(cloudwatch, task, monkeypatch):
    put_old(cloudwatch)
    handle = cloudwatch.handle

    def refuse_puts(client, operation, request):
        if operation == PUT:
            raise ClientError({"Error": {"Code": "AccessDenied"}}, operation)
        return handle(client, operation, request)

    monkeypatch.setattr(cloudwatch, "handle", refuse_puts)
    with pytest.raises(ServiceError, match="PutMetricAlarm was refused"):
        cw.cw_update_workflows([task("Load", [FAILED])])
    assert list(cloudwatch.alarms()) == [OLD_NAME]


def test_a_mute_outlives_edits_and_renames(cloudwatch, task):
    load = task("Load", [FAILED])
    cw.cw_update_workflows([load])
    FAILED.deactivate(load)
    for thresholds, expected in [
        ([5], [(5, False)]),
        ([5, 1], [(1, True), (5, False)]),
        ([7, 1], [(1, True), (7, False)]),
        ([1], [(1, True)]),
    ]:
        cw.cw_update_workflows([task("Load", [cw.TaskFailedAlarm(OPS, n) for n in thresholds])])
        assert enabled_by_threshold(cloudwatch) == expected


def test_one_alarm_can_be_updated_muted_and_unmuted(cloudwatch, task):
    load = task("Load")
    with pytest.raises(ServiceError, match="there is no alarm"):
        FAILED.deactivate(load)
    assert [FAILED.update(load), FAILED.update(load)] == [True, False]
    FAILED.deactivate(load)
    assert FAILED_OFTEN.update(load)
    assert enabled_by_threshold(cloudwatch) == [(5, False)]
    FAILED_OFTEN.activate(load)
    assert enabled_by_threshold(cloudwatch) == [(5, True)]


def test_many_alarms_are_paged_batched_and_paced(cloudwatch, task):
    root = task("Daily", needs=[task(f"Load{n}", [FAILED]) for n in range(105)])
    assert len(cw.cw_update_workflows([root])) == 105
    assert cw.cw_update_workflows([root]) == []
    cw.cw_update_workflows([])
    assert cloudwatch.writes == [PUT] * 105 + [DELETE] * 2
    assert cloudwatch.alarms() == {}


@pytest.mark.parametrize(("setting", "pause"), [("0.2", 0.35), ("2", 2)])
def test_cw_api_sleep_can_only_slow_a_sync(cloudwatch, task, settings, setting, pause):
    settings["cw_api_sleep"] = setting
    cw.cw_update_workflows([task("Load", [FAILED, FAILED_OFTEN])])
    assert cloudwatch.now == pause


def test_a_shared_alarm_goes_with_the_last_workflow_that_declares_it(cloudwatch, task):
    load = task("Load", [cw.TaskTimedOutAlarm(OPS)])
    cw.cw_update_workflows([task("Daily", needs=[load]), task("Weekly", needs=[load])])
    assert sync_one(task("Daily", needs=[load])) == []
    assert sync_one(task("Daily")) == ["change"]
    assert sync_one(task("Weekly", needs=[load])) == []
    assert sync_one(task("Weekly")) == ["delete"]


def test_one_workflow_replaces_only_its_own_old_alarms(cloudwatch, task):
    put_old(cloudwatch)
    put_old(cloudwatch, "(luigi-swf) failed: Other (etl)", "Other")
    sync_one(task("Load", [FAILED]))
    assert cloudwatch.alarms().keys() == {NAME, "(luigi-swf) failed: Other (etl)"}


def test_an_edit_to_a_shared_class_applies_through_either_workflow(cloudwatch, task):
    for root in ("Daily", "Weekly"):
        sync_one(task(root, needs=[task("Load", [FAILED])]))
    assert sync_one(task("Daily", needs=[task("Load", [FAILED_OFTEN])])) == ["change"]
    assert sync_one(task("Weekly", needs=[task("Load", [FAILED_OFTEN])])) == []


@pytest.mark.parametrize("together_first", [False, True])
def test_workflows_that_alarm_differently_on_one_family_keep_both(cloudwatch, task, together_first):
    roots = [
        task("Daily", needs=[task("Load", property(lambda self: [FAILED]))]),
        task("Weekly", needs=[task("Load", property(lambda self: [FAILED_OFTEN]))]),
    ]
    if together_first:
        cw.cw_update_workflows(roots)
    assert [sync_one(root) for root in roots] == [[] if together_first else ["create"]] * 2
    assert [sync_one(root) for root in roots] == [[], []]
    FAILED_OFTEN.deactivate(roots[1].requires()[0])
    assert enabled_by_threshold(cloudwatch) == [(1, True), (5, False)]


def test_an_alarm_of_more_workflows_than_fit_is_never_deleted_by_one(cloudwatch, task):
    load = task("Load", [FAILED])
    roots = [task(f"Workflow{n}", needs=[load]) for n in range(100)]
    cw.cw_update_workflows(roots)
    assert sync_one(roots[0]) == sync_one(task("Workflow0")) == []
    assert list(cloudwatch.alarms()) == [NAME]
