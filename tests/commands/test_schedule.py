import datetime
import json
from zoneinfo import ZoneInfo

import pytest
from harness import DOMAIN, eventually

PIPELINE = """
    assert not os.path.exists("broken"), "bad deploy"
    class Report(Step):
        date = luigi.DateParameter()
        token = luigi.Parameter("", visibility=luigi.parameter.ParameterVisibility.PRIVATE)
        def work(self): wait_for("go")
"""


def schedule(project, *args):
    return project.cli("schedule", args[0], "--domain", DOMAIN, *args[1:])


def shown(project):
    return json.loads(schedule(project, "show", "nightly", "--json").stdout)


def test_a_schedule_from_add_to_its_alert(project, webhook):
    project.pipeline(PIPELINE)
    project.write(
        "alerts.py", f"from luigi_swf.notify import Webhook\nALL = Webhook({webhook.url!r})"
    )
    project.write(
        "luigi.cfg", "[swfscheduler]\nnotifications = alerts:ALL\nworker-lost-timeout = 8"
    )
    project.cluster()
    add = (
        "add",
        "nightly",
        "--cron",
        " 0  2 29 feb *",
        "--tz",
        "europe/berlin",
        "--module",
        "flow",
    )
    added = schedule(project, *add, "Report", "--date", "{date}")
    assert "Added" in added.stdout and added.stdout.count("-02-29 02:00 CET") == 3
    assert schedule(project, *add, "Report", "--date", "{yesterday}").stdout.startswith("Updated")

    project.write("go", "")
    schedule(project, "trigger", "nightly")
    eventually(lambda: list(project.path.glob("Report-*.out")))
    eventually(lambda: "completed" in schedule(project, "list").stdout)
    (outcome,) = shown(project)["outcomes"]
    day = datetime.datetime.fromtimestamp(outcome["time"], ZoneInfo("Europe/Berlin")).date()
    assert project.has(f"Report-{day - datetime.timedelta(1)}.out")

    project.write("broken", "")
    schedule(project, "trigger", "nightly")
    (post,) = eventually(lambda: webhook.posts)
    assert post["text"].startswith("Schedule failed: nightly") and "bad deploy" in post["text"]
    schedule(project, "pause", "nightly")
    assert shown(project)["paused"] and "bad deploy" in shown(project)["note"]
    assert schedule(project, "remove", "nightly").stdout == "Removed the schedule nightly.\n"
    assert "has no schedule named 'nightly'" in schedule(project, "resume", "nightly").stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--cron", "0 2 * *"], "five fields"),
        (["--cron", "0 25 * * *"], "bad hour"),
        (["--tz", "Berlin"], "Europe/Berlin"),
        (["--date", "{Today}"], "{Today} is not a time"),
        (["--date", "{hour}"], "--date"),
        (["--token", "hunter22"], "private parameter token"),
    ],
)
def test_add_refuses(project, words, message):
    project.pipeline(PIPELINE)
    good = ("nightly", "--cron", "@daily", "--module", "flow", "Report", "--date", "{date}")
    done = schedule(project, "add", *good, *words)
    assert (done.returncode, len(done.stdout.splitlines())) == (2, 1)
    assert message in done.stdout and "hunter22" not in done.stdout


def test_if_running(project):
    project.pipeline(PIPELINE)
    project.cluster()
    task = ("Report", "--date", "2026-01-01")
    first = project.launch(*task)
    refused = project.cli(
        "run", "--domain", DOMAIN, "--if-running", "fail", "--module", "flow", *task
    )
    assert refused.returncode == 2 and "already running" in refused.stdout
    second = project.launch(*task, "--if-running", "start")
    assert second.workflowId.startswith(f"{first.workflowId}~")
    project.write("go", "")
    assert first.wait(60) and second.wait(60) and project.lines("Report-2026-01-01") == ["ran"]


def test_a_queue_behind_a_run_that_fills_the_only_slot(project):
    project.pipeline(PIPELINE)
    project.cluster(slots=1)
    task = ("--module", "flow", "Report", "--date", "{date}")
    schedule(project, "add", "nightly", "--cron", "0 2 29 2 *", "--overlap", "queue", *task)
    schedule(project, "trigger", "nightly")
    eventually(lambda: list(project.path.glob("Report-*.log")))
    schedule(project, "trigger", "nightly")
    eventually(lambda: "waits for the execution before it" in (shown(project)["note"] or ""))
    project.write("go", "")
    eventually(lambda: [each["result"] for each in shown(project)["outcomes"]] == ["completed"] * 2)
