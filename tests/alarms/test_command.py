import os
import subprocess
import sys
from pathlib import Path

import boto3
import pytest
from moto.server import ThreadedMotoServer

PIPELINE = """
import luigi
from luigi_swf import cw

OPS = ["arn:aws:sns:us-east-1:123456789012:ops"]

class Load(luigi.Task):
    swf_cw_alarms = [cw.TaskFailedAlarm(OPS)]

class Daily(luigi.WrapperTask):
    skip = luigi.BoolParameter()
    swf_cw_alarms = [cw.WFHasNotCompletedAlarm(OPS, 26 * 3600)]

    def requires(self):
        return [] if self.skip else [Load()]

class Weekly(luigi.WrapperTask):
    swf_cw_alarms = [cw.WFFailedAlarm(OPS)]

class Monthly(luigi.WrapperTask):
    swf_cw_alarms = [cw.WFHasNotCompletedAlarm(OPS, 32 * 86400)]

if __name__ == "__main__":
    cw.cw_update_workflows([Weekly()], domain="cli", version="2")
"""
COMMAND = (Path(sys.executable).with_name("luigi-swf"), "alarms", "--module", "etl")
SCOPE = ("--domain", "cli", "--version", "2")


@pytest.fixture(scope="module")
def endpoint():
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    server.stop()


@pytest.fixture
def run(endpoint, tmp_path):
    (tmp_path / "etl.py").write_text(PIPELINE)
    env = os.environ | {"AWS_ENDPOINT_URL": endpoint}
    return lambda *args: subprocess.run(args, cwd=tmp_path, env=env, capture_output=True, text=True)


def test_it_previews_applies_and_spares_other_workflows(run, endpoint):
    client = boto3.client("cloudwatch", endpoint_url=endpoint)

    def names():
        return {alarm["AlarmName"] for alarm in client.describe_alarms()["MetricAlarms"]}

    load = "(luigi-swf) failed: Load (etl) [cli/2]"
    daily = "(luigi-swf) wf has not completed: Daily (etl) [cli/2]"
    weekly = "(luigi-swf) wf failed: Weekly (etl) [cli/2]"
    assert run(sys.executable, "etl.py").returncode == 0

    preview = run(*COMMAND, "Daily", *SCOPE).stdout
    assert f"create  {daily}\n        no completion in 26 h\n" in preview
    assert "2 to create" in preview
    assert names() == {weekly}

    assert "2 created" in run(*COMMAND, "Daily", *SCOPE, "--apply").stdout
    kept = run(*COMMAND, "Daily", "--skip", *SCOPE, "--apply", "--keep-obsolete")
    assert kept.stdout == "Nothing to change: 1 up to date.\n"
    assert names() == {load, daily, weekly}

    assert f"delete  {load}" in run(*COMMAND, "Daily", "--skip", *SCOPE, "--apply").stdout
    assert names() == {daily, weekly}
    client.delete_alarms(AlarmNames=[daily, weekly])


@pytest.mark.parametrize(
    ("args", "cause"), [(("Monthly", *SCOPE), "limit is 604800 s"), (("Daily",), "no SWF domain")]
)
def test_an_error_is_one_line(run, args, cause):
    result = run(*COMMAND, *args)
    (line,) = result.stderr.splitlines()
    assert cause in line
    assert result.returncode == 2
