import json

import pytest
from harness import DOMAIN, events, eventually, every

DAILY = """
    class Daily(Step):
        date = luigi.DateParameter(default=datetime.date.today())
        def work(self):
            note("order", self.name)
    class Extract(Daily):
        source = luigi.Parameter(default="db")
        def work(self):
            super().work()
            if os.path.exists(f"broken-{self.date}"):
                raise ValueError("no rows\\x1b[31m")
    class Report(Daily):
        region = luigi.Parameter(default="us")
        swf_wf_start_to_close_timeout = 1
        def requires(self): return Extract(self.date)
    class Total(Daily):
        def requires(self):
            return Total(self.date - datetime.timedelta(1)) if self.date.day > 1 else []
"""
KINDS = """
    class Daily(Step):
        date = luigi.DateParameter()
    class Hourly(Step):
        hour = luigi.DateHourParameter()
    class Monthly(Step):
        month = luigi.MonthParameter()
    class Yearly(Step):
        year = luigi.YearParameter()
    class Weekly(Step):
        date = luigi.DateParameter(interval=7, start=datetime.date(2024, 1, 1))
    class Two(Daily):
        since = luigi.DateParameter(default=datetime.date(2020, 1, 1))
    class Vague(Step):
        date = luigi.DateParameter(significant=False)
    class Derived(Daily):
        label = luigi.Parameter(default="")
        def __init__(self, **given):
            super().__init__(**{"label": f"{given['date']:%a}", **given})
"""
# One process for many command lines, since most of a refusal's time is Python's start.
EACH = """
import contextlib, io, json, sys
from luigi_swf._cli.main import main
for words in json.loads(sys.argv[1]):
    with contextlib.redirect_stdout(out := io.StringIO()), contextlib.redirect_stderr(out):
        first, last, *rest = words.split()
        days = ["--from", first, "--to", last]
        code = main(["backfill", "--dry-run", *days, "--module=flow", *rest])
    print(json.dumps([code, out.getvalue()]))
"""


def dry_runs(project, lines):
    done = project.call("python", "-c", EACH, json.dumps(list(lines)))
    assert done.returncode == 0, done.stdout
    return dict(zip(lines, map(json.loads, done.stdout.splitlines()), strict=True))


def backfill(project, first, last, *words):
    return project.cli(
        "backfill", "--local", "--from", first, "--to", last, "--module", "flow", *words
    )


def test_the_range_follows_the_tasks_parameter(project):
    project.pipeline(KINDS)
    expected = {
        "1999-02-27 1999-03-01 Daily": "3 days, 1999-02-27 to 1999-03-01",
        "2024-02 2024-02 Daily": "29 days, 2024-02-01 to 2024-02-29",
        "2026-01-01T22 2026-01-02 Hourly": "26 hours, 2026-01-01T22 to 2026-01-02T23",
        "2025-11-15 2026-02 Monthly": "4 months, 2025-11 to 2026-02",
        "2026 2026 Yearly": "1 year, 2026 to 2026",
        "2024-01-03 2024-01-15 Weekly": "3 intervals, 2024-01-01 to 2024-01-15",
        "2026-01-01 2026-01-02 Two --param since --date 2026-05-05": "Two_2026_05_05_2026_01_02",
        "2026-01-01 2026-01-02 Derived": "Derived_2026_01_02_Fri",
    }
    for line, (code, text) in dry_runs(project, expected).items():
        assert (code, expected[line] in text) == (0, True), text


def test_bad_input_is_refused_in_one_line(project):
    project.pipeline(KINDS)
    expected = {
        "2026-01-02 2026-01-01 Daily": "--from 2026-01-02 is after --to 2026-01-01",
        "0001-01-01 9999-12-31 Hourly": "more than the 50,000 hours",
        "2026-02-30 2026-03-01 Daily": "--from must be a date like 2026-12-31",
        "2026 2026 Step": "Step has no DateParameter",
        "2026 2026 Two": "several date parameters (date, since)",
        "2026 2026 Two --param day": "the date parameters of Two are date, since",
        "2026 2026 Vague": "must be significant and public",
        "2026 2026 Daily --date 2026-01-01": "--date cannot be given",
        "2026 2026 Daily --Daily-date 2026-01-01": "--Daily-date cannot be given",
    }
    for line, (code, text) in dry_runs(project, expected).items():
        assert (code, expected[line] in text, text.count("\n")) == (2, True, 1), text


def test_a_failed_day_is_named_and_retried_and_stops_no_other(project):
    project.pipeline(DAILY)
    project.write("broken-2001-01-03", "")
    project.write("Report-2001-01-02-eu.out", "")
    flags = ("--newest-first", "--at-once", "1", "--workers", "2", "--Extract-source", "api")
    done = backfill(project, "2001-01-01", "2001-01-04", "Report", "--region", "eu", *flags)
    assert done.returncode == 1
    assert "4 days: 2 done, 1 already complete, 1 failed." in done.stdout
    assert project.lines("order") == [
        "Extract-2001-01-04-api",
        "Report-2001-01-04-eu",
        "Extract-2001-01-03-api",
        "Extract-2001-01-01-api",
        "Report-2001-01-01-eu",
    ]
    text = project.cli("status", "--local", "Report").stdout
    assert "Days      4: 2 done, 1 already complete, 1 failed" in text
    assert (
        "\n  2001-01-03: Extract(date=2001-01-03, source=api): ValueError: no rows\\x1b[31m" in text
    )
    days = json.loads(project.cli("status", "--local", "--json", "Report").stdout)["backfill"]
    assert [day["state"] for day in days["days"]] == ["done", "complete", "failed", "done"]

    (project.path / "broken-2001-01-03").unlink()
    assert "4 days: 1 done, 3 already complete." in project.cli("retry", "--local", "Report").stdout


def test_without_a_limit_days_still_begin_in_order(project):
    project.pipeline(DAILY)
    assert backfill(project, "2001-01-01", "2001-01-03", "Report").returncode == 0
    extracts = [line for line in project.lines("order") if "Extract" in line]
    assert extracts == [f"Extract-2001-01-0{n}-db" for n in (1, 2, 3)]


def test_a_rerun_keeps_to_the_range_though_each_day_needs_the_day_before(project):
    project.pipeline(DAILY)
    for number in range(1, 6):
        project.write(f"Total-2001-01-0{number}.out", "old")
    flags = ("--rerun", "Total", "--newest-first", "--at-once", "1")
    done = backfill(project, "2001-01-03", "2001-01-04", "Total", *flags)
    assert done.returncode == 0, done.stdout
    assert project.lines("order") == ["Total-2001-01-03", "Total-2001-01-04"]


def test_two_reruns_that_meet_from_both_ends_do_not_wait_for_each_other(project):
    project.pipeline(DAILY + '    Extract.work = lambda self: note("begun") or wait_for("go")')
    project.write("flow.py", project.read("flow.py").replace("timeout = 1", "timeout = None"))
    for name in (f"{n}-2001-01-0{day}" for n in ("Extract", "Report") for day in range(1, 5)):
        project.write(f"{name}-{'db' if 'Extract' in name else 'us'}.out", "old")
    project.cluster(slots=3)
    common = ("backfill", "--domain", DOMAIN, "--at-once=1", "--from=2001-01-01")
    rerun = ("--rerun", "Extract", "--downstream", "--module", "flow", "Report")
    first = project.spawn(*common, "--to=2001-01-04", *rerun)
    eventually(lambda: project.lines("begun"))
    second = project.spawn(*common, "--to=2001-01-03", "--newest-first", *rerun)
    eventually(lambda: len(project.lines("begun")) == 2)
    project.write("go", "")
    assert (first.wait(60), second.wait(60)) == (0, 0)
    assert {path.read_text() for path in project.path.glob("*.out")} == {"None"}


def test_on_daemons_a_day_waits_for_its_data_only_once_it_has_begun(project):
    project.pipeline("""
        class Vendor(luigi.ExternalTask):
            date = luigi.DateParameter()
            swf_wait_timeout, swf_wait_interval = 600, 0.5
            def output(self): return luigi.LocalTarget(f"vendor-{self.date}")
        class Part(Step):
            date = luigi.DateParameter()
        class Load(Part):
            swf_task_list = "other"
            def requires(self): return Vendor(self.date)
            def run(self):
                yield Part(self.date)
                self.save()
        class All(luigi.WrapperTask):
            date = luigi.DateParameter()
            def requires(self): return Load(self.date)
    """)
    project.write("luigi.cfg", "[swfscheduler]\nallowed-modules = flow\n")
    project.cluster("default", "other", slots=1)
    execution = project.launch(
        "--from", "2001-01-01", "--to", "2001-01-02", "--at-once", "1", "All", command="backfill"
    )

    def once_waiting():
        shown = json.loads(project.cli("status", "--domain", DOMAIN, "--json", "All").stdout)
        return "awaiting-data" in shown["counts"] and shown

    eventually(lambda: "luigi-swf.look" in str(events(execution, "ActivityTaskScheduled")))
    shown = eventually(once_waiting)
    assert shown["backfill"]["counts"] == {"awaiting-data": 1, "waiting": 1}
    assert "waits for its day's turn, 1 at once" in str(shown["tasks"])
    for number in (2, 1):
        project.write(f"vendor-2001-01-0{number}", "")
    assert execution.wait(60) and project.has("Load-2001-01-02.out")
    scheduled = events(execution, "ActivityTaskScheduled")
    assert every(int(n["taskPriority"]) < 0 for n in scheduled if "Load" in n["activityId"])


@pytest.mark.parametrize(
    ("flags", "told"),
    [
        ("--days-back 99999 --task-limit 2", "3 missing days beyond its task_limit"),
        ("--dry-run", "5 days too old for it to look at"),
        ("--days-back 99999 --task-limit 5 --dry-run", None),
    ],
)
def test_run_says_when_a_range_task_has_left_days_out(project, flags, told):
    project.pipeline(KINDS)
    words = f"RangeDailyBase --of Daily --start 2001-01-01 --stop 2001-01-06 {flags}"
    done = project.run_local(*words.split())
    command = "luigi-swf backfill --from 2001-01-01 --to 2001-01-05 --module flow Daily"
    assert done.returncode == 0
    if told:
        assert done.stdout.endswith(f"has left out {told}. To do them all: {command}\n")
    else:
        assert "backfill --from" not in done.stdout
