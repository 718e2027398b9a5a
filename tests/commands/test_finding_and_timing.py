"""The commands, called in this process, against a server with a decider and a worker."""

import datetime
import json
import shlex
import time
from itertools import pairwise

import pytest
from harness import DOMAIN, eventually, every
from swfsim.pipeline import task
from swfsim.world import World

from luigi_swf._cli.main import main
from luigi_swf._client.backend import Backend
from luigi_swf._client.reading.chronicle import DECIDER, Chronicle
from luigi_swf._client.reading.record import Record
from luigi_swf._client.status import Status
from luigi_swf._protocol import tags
from luigi_swf._task_logs import LogStore
from luigi_swf._text import as_last_drawn, duration

PIPELINE = """
    class Load(Step):
        n = luigi.IntParameter()
        resources = {"db": 1}
        def work(self): time.sleep(0.3)
    from luigi_swf.notify import Callback
    def tell(c): note("mail", f"{c.log_url}\\n{c.retry_command}\\n{c.mark_done_command}")
    class Bad(Step):
        swf_notifications = [Callback(tell)]
        def work(self):
            if count("Bad") > 1:
                wait_for("go")
            raise ValueError("no")
    class Nightly(Step):
        day = luigi.DateParameter()
        key = luigi.Parameter("hunter2", visibility=luigi.parameter.ParameterVisibility.PRIVATE)
        swf_wf_retry_window = 600
        def requires(self): return [Load(1), Load(2)] if self.day.day == 30 else Bad()
    class Daily(Step):
        day = luigi.DateParameter()
        hid = luigi.Parameter("", visibility=luigi.parameter.ParameterVisibility.HIDDEN)
    class Holds(Step):
        def work(self): wait_for("never")
"""


@pytest.fixture
def site(project):
    project.pipeline(PIPELINE)
    project.write("luigi.cfg", "[swfscheduler]\nui-url=http://127.0.0.1:8082\n")
    project.server()
    project.deciding = project.decider()
    project.worker(slots=2)
    project.good = project.launch("Nightly", "--day", "2026-12-30")
    assert project.good.wait()
    project.bad = project.launch("Nightly", "--day", "2026-12-31")
    return project


@pytest.fixture
def say(site, monkeypatch, capsys):
    """Run a command line, and return what it has printed."""
    monkeypatch.setenv("AWS_ENDPOINT_URL_SWF", site.env["AWS_ENDPOINT_URL_SWF"])

    def say(line, status=0, domain=DOMAIN):
        capsys.readouterr()
        code, printed = main([*shlex.split(line), "--domain", domain]), "".join(capsys.readouterr())
        assert code == status, printed
        return printed

    return say


def test_runs_are_found_by_family_value_status_and_date(site, say):
    def days(flags):
        return [each["params"] for each in json.loads(say(f"list --json {flags}"))]

    last, before = {"day": "2026-12-31"}, {"day": "2026-12-30"}
    assert days("--family Nightly --since 1h") == [last, before]
    assert days("2026-12-30") == days("--status completed") == [before]
    assert days("--until 2001-01-01") == days("--family Night") == days("hunter2") == []
    assert "Nightly(day=2026-12-30)" in say("list") and time.strftime(" %Z ") in say("list")
    assert site.bad.runId in say("status Nightly")
    assert site.good.runId in say("status 'Nightly(day=2026-12-30)'")
    assert "'Nightly' matches 2 workflows" in say("cancel Nightly", 2)
    assert "nothing has been launched in the domain new" in say("queues", 2, domain="new")


def test_the_critical_path_accounts_for_all_of_the_time(say):
    status = json.loads(say("status --json 'Nightly(day=2026-12-30)'"))
    path, loads = status["timings"]["critical_path"], status["tasks"][1:]
    first, second = sorted(loads, key=lambda task: task["started_at"])

    assert (path[0]["start"], path[-1]["end"]) == (status["started_at"], status["ended_at"])
    assert every(before["end"] == after["start"] for before, after in pairwise(path))
    told = [
        (s["kind"], s["task"]) for s in path if s["kind"] in ("planning", "resource", "running")
    ]
    root = status["workflow_id"]
    assert told == [
        ("planning", None),
        ("resource", second["id"]),
        ("running", second["id"]),
        ("running", root),
    ]
    assert second["waited"]["resource"] >= first["duration"] >= 0.3
    assert "resource" not in first["waited"]
    assert "waiting for the resource db" in say("status --timings 'Nightly(day=2026-12-30)'")


def test_a_retry_answers_one_failure_and_a_run_is_started_again_once(site, say):
    def wait_until_failed(attempts):
        wanted = {"state": "failed", "attempts": attempts}.items()
        eventually(
            lambda: any(
                wanted <= t.items() for t in json.loads(say("status --json Nightly"))["tasks"]
            )
        )

    this = f"{site.bad.workflowId} Bad --run-id={site.bad.runId}"
    wait_until_failed(1)
    eventually(lambda: len(site.lines("mail")) == 3)
    log_url, retry, mark_done = (line.removeprefix("luigi-swf ") for line in site.lines("mail"))
    assert log_url.endswith("&attempt=1&action=log")
    assert say(retry).startswith("Retrying Bad")
    assert "is being retried already" in say(f"retry {this}", 2)
    site.write("go", "")
    wait_until_failed(2)
    assert "is 2, not 1" in say(retry, 2)
    site.bad.terminate()

    assert "with these marked:\nBad_" in say(mark_done)

    eventually(lambda: "completed after" in say("status Nightly"))
    assert "has been started again already" in say(retry, 2)
    assert "started again (completed)" in say(f"status Nightly --run-id={site.bad.runId}")
    assert len(site.lines("Bad")) == 2


def test_a_range_run_is_found_by_its_family_and_its_days(site, say):
    first, second, stop = (str(datetime.date.today() - datetime.timedelta(n)) for n in (3, 2, 1))
    assert site.launch("Daily", "--day", "2020-01-01").wait()
    hidden = ("--of-params", '{"hid": "unseen"}')
    ranged = site.launch("RangeDaily", "--of", "Daily", "--start", first, "--stop", stop, *hidden)
    assert ranged.wait()

    assert ranged.runId in say("status Daily") and "unseen" not in say("status --json Daily")
    assert ranged.runId in say(f"list --json --family daily {second}")
    assert say(f"list --json --family Daily {datetime.date.today()}").strip() == "[]"
    assert "unseen" not in str(ranged.describe()["executionInfo"]["tagList"])


def test_a_decision_that_a_dead_decider_took_counts_as_waiting_for_one():
    world = World([task("a")], fault_rates={"decider-dies": 1}).run(20)
    chronicle, events = Chronicle(), world.runs[0]
    for event in events:
        chronicle.see(world.state(), event)
    assert chronicle.spans[DECIDER] == [[events[1].time, events[-1].time]]


def test_a_dead_decider_is_told_while_a_task_runs(site):
    execution = site.launch("Holds")
    eventually(lambda: site.has("Holds.log"))
    record = Record.read(
        Backend(site.swf, DOMAIN, LogStore()), execution.workflowId, execution.runId
    )

    def later():
        record.refresh()
        return Status(record, time.time() + 60).summary()

    eventually(lambda: not later()["notes"])
    site.deciding.kill()
    site.deciding.wait()
    execution.signal("resume")

    assert later()["counts"] == {"running": 1}
    waited, order = later()["notes"]
    assert "the deciders of the task list luigi are down, or busy" in waited
    assert order == "The order to resume waits for a decider."


@pytest.mark.parametrize("count", [0, 1, 4, 60])
def test_parameters_of_any_size_fit_into_tags(count):
    params = {f"p{n}": 'é"=' * 10 * n for n in range(count)}
    made = tags.of_params(params)
    found = tags.params_in(["luigi-swf", *reversed(made)])

    assert len(made) <= 3 and max(map(len, made)) <= 256
    assert tags.hold_all_params(made) == (found == params) == (count < 60)
    starts = {name: params[name][: len(text.removesuffix("..."))] for name, text in found.items()}
    assert starts == {name: text.removesuffix("...") for name, text in found.items()}
    assert bool(found) == bool(params)


def test_text_is_shown_as_people_expect():
    assert list(map(duration, (59.96, 3599.6, 7190))) == ["1 min", "1 h", "2 h"]
    two_bars = "start\r\n\ra 1%\n\rb 1%\x1b[A\r\x1b[32ma 9%\x1b[0m\n\rb 9%\r\nend \x1b]0;x\x07"
    assert as_last_drawn(two_bars) == "start\na 9%\nb 9%\nend \x1b]0;x\x07"
