import subprocess
import sys
from types import SimpleNamespace

import pytest

from luigi_swf._pipeline.settings.declared_notifications import declared
from luigi_swf.errors import PipelineError
from luigi_swf.notify import Callback, Email

TASK, WORKFLOW = "swf_notifications", "swf_wf_notifications"


def task_with(attribute, value):
    return SimpleNamespace(task_id="Load_1", **{attribute: value})


def test_a_string_stands_for_a_list_of_one():
    assert Email("a@example.com", on="retry") == Email(["a@example.com"], on=["retry"])
    assert Email("a@example.com").on == Callback(print).on == ("failure",)


def test_declared_returns_the_list_or_nothing():
    both = [Email("a@example.com", on=("task-retry", "cancel")), Callback(print, on="success")]
    assert declared(task_with(WORKFLOW, both), WORKFLOW) == both
    assert declared(task_with(WORKFLOW, both[0]), WORKFLOW) == both[:1]
    assert declared(task_with(WORKFLOW, both), TASK) == []
    assert declared(task_with(TASK, None), TASK) == []


@pytest.mark.parametrize(
    ("attribute", "value", "cause"),
    [
        (TASK, "a@example.com", "found str"),
        (TASK, [Email("a@example.com", on="cancel")], "'cancel' is not an event here"),
        (WORKFLOW, [Callback(print, on="retry")], "choose from success, failure, cancel"),
        (TASK, [Email("a@example.com", on=())], "`on` is empty"),
        (TASK, [Email([])], "no recipient"),
        (TASK, [Email(None)], "not NoneType"),
        (TASK, [Email("a@example.com\nBcc: b@example.com")], "is not an address"),
        (TASK, [Email("a@example.com", sender="a@example.com\r\nX: y")], "is not an address"),
        (TASK, [Email("a@example.com", subject_template="{{ family }}")], "not its text"),
        (TASK, [Email("a@example.com", html_template=3)], "not int"),
        (TASK, [Callback("page")], "needs a function"),
    ],
)
def test_a_bad_declaration_names_the_task_the_attribute_and_the_cause(attribute, value, cause):
    with pytest.raises(PipelineError, match=f"^Load_1: {attribute}: .*{cause}"):
        declared(task_with(attribute, value), attribute)


def test_a_typo_in_a_property_is_not_taken_for_no_notifications():
    class Load:
        task_id = "Load_1"

        @property
        def swf_notifications(self):
            return self.onwer

    with pytest.raises(PipelineError, match=r"Load_1: swf_notifications raised .*onwer"):
        declared(Load(), TASK)


def test_context_reads_both_ways(event):
    assert event()["task_id"] == event().task_id == "Load_eu_0123456789"
    with pytest.raises(KeyError):
        event()["task"]


def test_what_pipelines_and_planning_import_loads_neither_boto3_nor_jinja():
    script = (
        "import sys, luigi_swf.cw, luigi_swf.notify, luigi_swf._mail.luigi_errors;"
        "print([name for name in ('boto3', 'botocore', 'jinja2') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "[]\n"
