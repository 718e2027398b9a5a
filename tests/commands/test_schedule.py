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


def test_add_shows_what_it_changes_and_keeps_another_teams_schedule(project):
    project.pipeline(PIPELINE + "    class Other(Report): pass")
    project.write("team.py", "from flow import Report")
    project.cluster()

    def add(*words, cron="0 2 29 2 *"):
        return schedule(project, "add", "nightly", "--cron", cron, *words)

    report = ("--module", "flow", "Report", "--date", "{date}")
    assert "Added" in add(*report).stdout
    assert add(*report).stdout.startswith("Nothing changes")
    assert add(*report, "--catch-up", "2h", cron="0 3 29 2 *").stdout.splitlines()[1:3] == [
        "  --cron: '0 2 29 2 *' -> '0 3 29 2 *'",
        "  --catch-up: 24 h -> 2 h",
    ]
    before = shown(project)
    for module, family in (("team", "Report"), ("flow", "Other")):
        refused = add("--module", module, family, "--date", "{date}")
        assert refused.returncode == 2 and "launches `--module flow Report`" in refused.stdout
    assert shown(project) == before
    ranged = ("--module", "flow", "RangeDaily", "--start", "2027-01-01", "--of")
    assert "'{date}' -> --module flow RangeDaily" in add(*ranged, "Report", "--replace").stdout
    assert "pass --replace" in add(*ranged, "Other").stdout
    assert add(*ranged, "Report", "--days-back", "3").returncode == 0
    hourly = add(*report, "--Other-date", "{hour}", "--replace", "--tz", "CET", cron="0 * * 10 *")
    assert "02:00 comes twice" in hourly.stdout


LATE = """
    import datetime as dt
    class Today(Step):
        date = luigi.DateParameter(default=dt.date.today())
        start = luigi.DateParameter(default=dt.date(2020, 1, 1))
    class Passes(Step):
        date = luigi.DateParameter()
        def requires(self): return self.clone(Today)
    class Forgets(Passes):
        def requires(self): return Today()
    class Endless(Passes):
        def requires(self): return Endless(self.date - dt.timedelta(1))
    class Now(Step):
        at = luigi.DateMinuteParameter(default=dt.datetime.now())
    class Plain(Step):
        pass
"""
CONFIG = """
    class Setup(luigi.Config):
        day = luigi.Parameter(default=f"{dt.date.today()}")
"""
JUDGE = """
import sys, time
from luigi_swf._pipeline.launch import command_line, lateness
late, *args = sys.argv[1:]
now = time.time()
time.time = lambda: now
due = {"time": now - int(late), "zone": "UTC", "next": now, "is_named": "DAY" in args}
args = [time.strftime("%F") if word == "DAY" else word for word in args]
with command_line.parsed_task(["--module", "flow", *args]) as root:
    print(lateness.why_missed(root, due))
"""


@pytest.mark.parametrize(
    ("late", "words", "config", "verdict"),
    [
        (86_400, "Today", "", "its day has passed, and Today.date is left to a default"),
        (0, "Today", "", "None"),
        (86_400, "Today --date DAY", "", "None"),
        (86_400, "Passes --date DAY", "", "None"),
        (86_400, "Endless --date DAY", "", "None"),
        (86_400, "Forgets --date DAY", "", "its day has passed, and Today.date"),
        (86_400, "Passes --date DAY", CONFIG, "its day has passed, and Setup.day"),
        (86_400, "Passes --date DAY --Setup-day DAY", CONFIG, "None"),
        (86_400, "Plain", "", "its day has passed, and the command line does not tell"),
        (0, "Plain", "", "None"),
        (86_400, "RangeDaily --of Today --start 2027-01-01", "", "None"),
        (0, "Now", "", "its time has passed, and Now.at"),
    ],
)
def test_which_late_firings_are_missed(project, late, words, config, verdict):
    project.pipeline(LATE + config)
    project.write("judge.py", JUDGE)
    done = project.call("python", "judge.py", str(late), *words.split())
    assert done.stdout.splitlines()[-1].startswith(verdict)
