"""A user's type checker knows our attributes, events and states."""

import ast
import re
from pathlib import Path
from typing import get_args

import luigi_swf
from luigi_swf import SwfAttributes, tasks
from luigi_swf._client.outcome import TaskState, WorkflowStatus
from luigi_swf._pipeline.settings.attributes import KNOWN
from luigi_swf._state.execution.graph.task_states import State
from luigi_swf._state.execution.parts.run import Ending

PACKAGE = Path(luigi_swf.__file__).parent
USER = """\
import datetime, math
import luigi
from luigi_swf import SwfAttributes, SwfHeartbeatCancel, cw, notify, testing

class Good(luigi.Task, SwfAttributes, SwfHeartbeatCancel):
    swf_retries = math.inf
    swf_retry_delay = datetime.timedelta(minutes=1)
    swf_no_retry_on = (KeyError, ValueError)
    swf_wf_start_to_close_timeout = "3600"
    swf_cw_alarms = [cw.TaskFailedAlarm(["topic"]), cw.TaskTimedOutAlarm(["topic"])]
    swf_notifications = [notify.Email("a@b.c", on=["retry"]), notify.Webhook(None, on="success")]

    @property
    def swf_task_list(self) -> str:
        return self.swf_wf_run_id.upper() + ", ".join(self.swf_failed_deps)

    def swf_clear(self) -> None:
        self.swf_retries = 2

class Bad(luigi.Task, SwfAttributes):
    swf_retries = "three"  # refused
    swf_group = 1  # refused
    swf_cw_alarms = ["topic"]  # refused
    swf_notifications = [notify.Email("a@b.c", on="failed")]  # refused

    @property
    def swf_task_list(self) -> int:  # refused
        return len(self.swf_wf_runid)  # refused

def check(workflow: testing.TestWorkflow) -> None:
    workflow.wait_for("Good", "backoff")
    workflow.wait_for("Good", "sleeping")  # refused
    assert workflow.wait().status == "completed"
    assert workflow.wait().status == "succeeded"  # refused
"""


def test_mypy_refuses_the_mistakes_in_a_pipeline_and_nothing_else(project):
    project.write("user.py", USER)
    # Of the libraries only Luigi matters here, and the others would take mypy a long time.
    skipped = "boto3 botocore mypy_boto3_swf mypy_boto3_s3 rich tornado jinja2 numpy sqlalchemy"
    sections = ",".join(f"{name}.*" for name in skipped.split())
    skip = "follow_imports = skip\nfollow_imports_for_stubs = True"
    project.write("mypy.ini", f"[mypy]\nfollow_imports = silent\n[mypy-{sections}]\n{skip}")
    said = project.call("mypy", "--strict", "user.py", MYPYPATH=str(PACKAGE.parent)).stdout
    refused = {int(line) for line in re.findall(r"^user.py:(\d+): error", said, re.MULTILINE)}
    assert refused == {n for n, line in enumerate(USER.splitlines(), 1) if "# refused" in line}, (
        said
    )


def test_the_mixin_declares_every_attribute_that_the_source_reads():
    def named_in(path):
        for node in ast.walk(ast.parse(path.read_text())):
            yield node.attr if isinstance(node, ast.Attribute) else getattr(node, "value", None)

    found = {name for path in PACKAGE.rglob("*.py") for name in named_in(path) if type(name) is str}
    # These are an activity's id, a function and two metrics.
    others = {"swf_id", "swf_name", "swf_errors", "swf_throttles"}
    read = {name for name in found if re.fullmatch(r"swf_\w+", name)} - others
    declared = re.findall(r"^ +(?:def )?(swf_\w+)", Path(tasks.__file__).read_text(), re.MULTILINE)
    assert set(declared) == read == KNOWN


def test_the_mixin_is_empty_at_run_time():
    assert vars(SwfAttributes).keys() & KNOWN == set()


def test_the_public_names_of_states_are_those_of_the_fold():
    assert set(get_args(TaskState)) == {each.value for each in State}
    assert set(get_args(WorkflowStatus)) == {each.value for each in Ending} - {"continued"}
