from contextlib import suppress

import pytest
from local.swf_driver import EngineDriver, refused, schedule, timer

from luigi_swf.local.faults import Fault


@pytest.mark.parametrize(
    ("member", "value", "message"),
    [
        ("workflow_id", "", "workflowId must not be empty"),
        ("workflow_id", "x" * 257, "the limit is 256"),
        ("workflow_id", "arn", "must not be 'arn'"),
        *(("workflow_id", f"a{bad}b", "must not contain") for bad in ":/|\n\x85\ud800"),
        ("workflow_id", None, "workflowId is required"),
        ("input", "😀" * 16_385, "the limit is 32768"),
        ("input", 5, "input must be a string"),
        ("tagList", list("abcdef"), "the limit is 5"),
        ("tagList", ['{"a":1}'], "must not contain '{'"),
        ("tagList", "a", "must be a list"),
        ("taskList", "a", "must be an object"),
        ("taskList", {"name": " a"}, "taskList.name must not start or end with whitespace"),
        ("taskPriority", str(2**31), "32-bit"),
        ("taskStartToCloseTimeout", "1.5", "whole number"),
        ("executionStartToCloseTimeout", "NONE", "at most a year"),
        ("executionStartToCloseTimeout", "31536001", "at most a year"),
        ("childPolicy", "KEEP", "must be one of"),
        ("colour", "red", "colour is not a member"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_bad_field_is_refused_by_name(swf, member, value, message):
    with refused("ValidationException", message):
        swf.start(**{"workflow_id": "other", member: value})


def test_values_at_the_limits_pass(swf):
    swf.start("yarn é" + "x" * 250, input="é" * 32_768, taskPriority=str(-(2**31)), tagList=[":/"])
    assert swf.all_of("WorkflowExecutionStarted")[0]["input"] == "é" * 32_768


def test_page_size_and_retention_have_ceilings(swf):
    with refused("ValidationException", "maximumPageSize"):
        swf.history(maximumPageSize=1001)
    with refused("ValidationException", "at most 90"):
        EngineDriver().register(retention="91")


def test_what_is_not_implemented_is_refused_by_name(swf):
    with refused("UnsupportedOperationException", "ListTagsForResource"):
        swf.call("ListTagsForResource", resourceArn="x")
    with refused("UnsupportedOperationException", "lambdaRole"):
        swf.start("other", lambdaRole="role")
    with refused("UnknownOperationException", "Dance"):
        swf.call("Dance")


def test_domains_types_and_open_runs_are_capped():
    swf = EngineDriver(domains=1, types_per_domain=1, open_runs_per_domain=1).register()
    swf.start()
    with refused("LimitExceededFault"):
        swf.call("RegisterDomain", name="e", workflowExecutionRetentionPeriodInDays="1")
    with refused("LimitExceededFault"):
        swf.in_domain("RegisterActivityType", name="more", version="1")
    with refused("LimitExceededFault"):
        swf.start("other")


def passing_calls(call, attempts):
    passed = 0
    for _ in range(attempts):
        with suppress(Fault):
            call()
            passed += 1
    return passed


def test_calls_are_throttled_only_on_request(swf):
    assert passing_calls(swf.describe, 2100) == 2100
    throttled = EngineDriver(throttle=True).register()
    throttled.start()
    assert passing_calls(throttled.describe, 2100) == 2000
    with refused("ThrottlingException"):
        throttled.describe()
    throttled.skip(1)
    assert passing_calls(throttled.describe, 10) == 6


def test_each_run_has_its_own_bucket_for_history_reads():
    swf = EngineDriver(throttle=True).register()
    for name in "ab":
        swf.start(name)
        assert passing_calls(swf.history, 500) == 400


def test_decisions_are_throttled_at_scaled_or_given_rates():
    swf = EngineDriver(throttle=True, rate_scale=0.01, rates={"StartTimer": (1, 1)}).register()
    swf.start()
    swf.decide(*(schedule(str(index)) for index in range(11)), timer("a"), timer("b"))
    rejections = swf.all_of("ScheduleActivityTaskFailed") + swf.all_of("StartTimerFailed")
    assert [rejection["cause"] for rejection in rejections] == [
        "ACTIVITY_CREATION_RATE_EXCEEDED",
        "TIMER_CREATION_RATE_EXCEEDED",
    ]


def test_a_misspelt_rate_is_an_error():
    with pytest.raises(ValueError, match="StartTimers"):
        EngineDriver(rates={"StartTimers": (1, 1)})
