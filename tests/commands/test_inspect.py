import json
import time

import pytest
from harness import DOMAIN, eventually
from ui.large_workflow import WORKFLOW_ID, simulate

from luigi_swf._client.backend import Backend
from luigi_swf._client.reading.record import Record
from luigi_swf._client.status import Status
from luigi_swf._task_logs import LogStore

HOSTILE = "<script>alert(1)</script>\x1b]0;owned\x07\x9b31m"
SPELLED = r"<script>alert(1)</script>\x1b]0;owned\x07\x9b31m"


def test_a_failure_is_found_and_read_with_users_text_kept_as_text(project):
    project.pipeline("""
        class Load(Step):
            text = luigi.Parameter()
            swf_retries = 1
            name = "Load"
            def work(self):
                print("loading", count("Load"), self.text)
                raise ValueError(self.text)
        class Report(Step):
            text = luigi.Parameter()
            def requires(self): return Load(self.text)
    """)
    assert project.run_local("Report", "--text", HOSTILE).returncode == 1

    listing = project.cli("list", "--local").stdout
    status = project.cli("status", "--local", "Report").stdout
    as_json = project.cli("status", "--local", "Rep", "--json").stdout
    logs = project.cli("logs", "--local", "Report", "Load").stdout
    second = project.cli("logs", "--local", "Report", "Load", "--attempt", "2").stdout

    assert listing.splitlines()[1].split()[1] == "failed"
    assert "1 failed, 1 blocked" in status and "Traceback" in status
    assert f"Load(text={SPELLED})" in status and f"ValueError: {SPELLED}" in status
    assert "luigi-swf retry --local Report_" in status
    tasks = {task["family"]: task for task in json.loads(as_json)["tasks"]}
    assert (tasks["Load"]["state"], tasks["Load"]["attempts"]) == ("failed", 2)
    assert tasks["Load"]["params"] == {"text": HOSTILE}
    assert tasks["Report"]["wait"]["text"] == f"blocked by {tasks['Load']['id']}"
    assert logs.index(f"loading 1 {SPELLED}") < logs.index("loading 2")
    assert "loading 2" in second and "loading 1" not in second
    assert not set("\x1b\x07\x9b") & set(listing + status + as_json + logs)


def test_status_says_what_runs_and_why_the_rest_waits(project):
    project.pipeline("""
        class Holder(Step):
            n = luigi.IntParameter()
            swf_running_mutex = "warehouse"
            def work(self): wait_for("go")
        class Flaky(Step):
            swf_retries, swf_retry_delay = 1, 3000
            def work(self): raise OSError("try later")
        class Far(Step):
            swf_task_list = "gpu"
        class Root(Step):
            def requires(self): return [Holder(1), Holder(2), Flaky(), Far()]
    """)
    project.cluster()
    execution = project.launch("Root")
    place = Backend(project.swf, DOMAIN, LogStore())
    record = Record.read(place, execution.workflowId, execution.runId)
    eventually(lambda: record.refresh() or {"running", "backoff"} <= {*record.workflow.counts()})

    text = project.cli("status", "--domain", DOMAIN, "Root").stdout

    running = text.partition("Running (1)")[2].partition("Waiting (4)")[0]
    assert "Holder_" in running and f"on {record.journal[0].worker[:-2]}" in running
    assert "waits for the mutex 'warehouse', held by Holder_" in text
    assert "in backoff after attempt 1, until " in text and "OSError: try later" in text
    assert "waits for its dependencies Holder_" in text
    later = Status(record, time.time() + 60).whole()
    (far,) = (task for task in later["tasks"] if task["family"] == "Far")
    assert far["wait"]["text"] == "waits for a worker on the task list gpu, to plan it"
    assert [note.split(":")[0] for note in later["notes"]] == [
        "The workers of the task list gpu are down, or busy with other workflows"
    ]


def test_names_are_resolved_and_foreign_executions_are_told_apart(project):
    project.pipeline("""
        class Daily(Step):
            day = luigi.IntParameter()
        class DailyTotals(Step): pass
    """)
    project.server()
    first = project.launch("Daily", "--day", "1")
    first.terminate("made room")
    latest = project.launch("Daily", "--day", "1")
    project.launch("DailyTotals")
    project.swf.start_workflow_execution(
        domain=DOMAIN,
        workflowId="other-app",
        workflowType={"name": "DailyTotals", "version": "unspecified"},
        taskList={"name": "theirs"},
        input="hello",
        executionStartToCloseTimeout="600",
        taskStartToCloseTimeout="10",
        childPolicy="TERMINATE",
    )
    project.write("luigi.cfg", f"[swfscheduler]\ndomain={DOMAIN}\n")

    def status(*args):
        return json.loads(project.cli("status", "--json", *args).stdout)

    assert status("Daily")["run_id"] == latest.runId
    assert status("Daily", "--run-id", first.runId)["reason"] == "made room"
    for name, complaint in [
        ("Dai", "matches 2 workflows: DailyTotals_"),
        ("Dialy", "did you mean Daily?"),
        ("other", "other-app was not started by this luigi-swf"),
    ]:
        done = project.cli("status", name)
        assert done.returncode == 2 and complaint in done.stdout and done.stdout.count("\n") == 1
    assert project.cli("terminate", "other").returncode == 0
    listed = json.loads(project.cli("list", "--json", "--limit", "1").stdout)
    assert [each["status"] for each in listed] == ["running", "running", "terminated"]
    assert listed[-1]["workflow_id"] == "other-app"
    record = Record.read(Backend(project.swf, DOMAIN, LogStore()), latest.workflowId, latest.runId)
    assert "the deciders of the task list" in Status(record, time.time() + 60).summary()["notes"][0]


def test_a_chain_of_runs_is_one_execution(project):
    simulate(project.path / ".luigi-swf", "local", 200, history_events=400)

    (listed,) = json.loads(project.cli("list", "--local", "--json").stdout)
    status = json.loads(project.cli("status", "--local", "--json", WORKFLOW_ID).stdout)
    first_run = ("--run-id", status["wf_run_id"])
    from_first = project.cli("status", "--local", "--json", WORKFLOW_ID, *first_run).stdout

    assert listed["run_id"] == status["run_id"] != status["wf_run_id"]
    assert listed["started_at"] == pytest.approx(status["started_at"], abs=0.01)
    assert status["counts"] == {"done": 197, "failed": 1, "blocked": 2}
    assert sum(len(task["history"]) for task in status["tasks"]) == 198
    assert json.loads(from_first) == status


def test_a_chain_whose_first_run_has_expired_is_still_read(project):
    simulate(project.path / "swf-data", DOMAIN, 200, history_events=400)
    project.server()
    closed = project.swf.list_closed_workflow_executions(
        domain=DOMAIN, startTimeFilter={"oldestDate": 0}
    )
    last, *_, first = (info["execution"] for info in closed["executionInfos"])

    def expire(params, **_):
        if params["execution"] == first:
            params["execution"] = {**first, "runId": "expired"}

    project.swf.meta.events.register("provide-client-params.swf", expire)
    record = Record.read(Backend(project.swf, DOMAIN, LogStore()), WORKFLOW_ID, last["runId"])

    summary = Status(record, time.time()).summary()
    assert summary["counts"] == {"done": 197, "failed": 1, "blocked": 2}
    assert 0 < len(record.journal) < 198 and "have expired" in summary["notes"][0]


def test_local_needs_a_folder_and_makes_none(project):
    done = project.cli("list", "--local")
    assert done.returncode == 2 and "there is no .luigi-swf here" in done.stdout
    assert not project.has(".luigi-swf")
