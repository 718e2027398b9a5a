"""Late data, outside jobs and the deadline, with real daemons and commands."""

import signal
from pathlib import Path

import pytest
import wait_tasks
from harness import events, eventually

PIPELINE = """
    import wait_tasks
    from luigi_swf.notify import Callback, Webhook
    class Job(wait_tasks.Spark):
        swf_wait_interval, resources = 1, {"cluster": 1}
    class Vendor(wait_tasks.Vendor):
        pass
    class Hog(Step):
        priority = -1
        def work(self): wait_for("never")
    class Report(Step):
        def requires(self): return Job("throttle"), Vendor()
    class Overdue(luigi.WrapperTask):
        swf_wf_start_to_close_timeout = 6
        swf_wf_notifications = [
            Webhook(os.environ.get("HOOK")), Callback(lambda c: note("retry", c.retry_command))
        ]
        def requires(self): return wait_tasks.Spark(), Vendor(), Hog()
"""


@pytest.fixture
def calls(project):
    project.pipeline(PIPELINE)
    project.write("wait_tasks.py", Path(wait_tasks.__file__).read_text())
    project.write("luigi.cfg", "[swfscheduler]\ndomain = test\nworker-lost-timeout = 4\n")
    return lambda name: wait_tasks.calls(name, project.path)


def test_what_people_see_and_a_vendor_that_is_another_workflow(project, calls):
    project.pipeline(
        "class Vendor(Step):\n    def output(self): return luigi.LocalTarget('vendor.csv')",
        module="theirs",
    )
    project.cluster(slots=1)
    execution = project.launch("Report")
    eventually(lambda: len(calls("poll")) > 1)
    shown = project.cli("status", "Report").stdout
    assert "waits for its data: " in shown and "vendor.csv" in shown and "since " in shown
    assert "the last poll failed: ConnectionError: slow down" in shown
    assert "Job" in project.cli("resources").stdout
    project.launch("Vendor", module="theirs")
    project.write("done", "")
    assert execution.wait(30).succeeded  # Its own next look is two hours away.
    assert events(execution, "ActivityTaskFailed") == []
    status = project.closed_status("Report")
    (job,) = (each for each in status["tasks"] if each["family"] == "Job")
    assert [each["result"] for each in job["history"]] == ["submitted", "succeeded"]
    assert job["attempts"] == 1 and job["waited"]["job"] > 1
    assert [each["waited"].keys() & {"data"} for each in status["tasks"]].count({"data"}) == 1
    assert "printed nothing" in project.cli("logs", "Report", "Job").stdout.splitlines()[1]


def test_one_token_outlasts_killed_daemons_and_a_terminate(project, calls):
    project.server()
    daemons = project.decider(), project.worker()
    project.write("slow-submit", "")
    execution = project.launch("Job")
    eventually(lambda: calls("submit"))
    for each in daemons:
        each.kill()
    eventually(lambda: len(project.survivors()) == 1)
    (project.path / "slow-submit").unlink()
    project.decider(), project.worker()
    eventually(lambda: calls("poll"))
    execution.terminate()
    project.write("done", "")
    assert project.cli("retry", "Job").returncode == 0
    eventually(lambda: project.read("spark.out"))
    assert calls("submit") == 2 * [project.read("spark.out")] and calls("cancel") == []


def test_the_deadline_is_told_while_the_only_slot_is_busy(project, calls, webhook):
    project.env["HOOK"] = webhook.url
    project.cluster(slots=1)
    execution = project.launch("Overdue")
    outcome = execution.wait(40)
    assert outcome.status == "timed-out" and "swf_wf_start_to_close_timeout" in outcome.reason
    assert calls("cancel") == calls("submit")
    (post,) = webhook.posts
    assert (post["luigi_swf"]["event"], post["luigi_swf"]["scope"]) == ("failure", "workflow")
    assert outcome.reason in post["text"]
    assert project.call(*project.lines("retry")[0].split()).returncode == 0


def test_ctrl_c_cancels_the_job_of_a_local_run(project, calls):
    run = project.spawn("run", "--local", "--module", "flow", "Report")
    eventually(lambda: "slow down" in run.output() and "vendor.csv" in run.output())
    run.send_signal(signal.SIGINT)
    assert run.wait(30) == 130 and "Workflow cancelled" in run.output()
    assert calls("cancel") == calls("submit") != []


def test_a_killed_local_run_names_its_job_and_is_not_submitted_again_unasked(project, calls):
    command = project.spawn("run", "--local", "--module", "flow", "Job")
    eventually(lambda: calls("poll"))
    command.kill()
    command.wait()
    assert "may still be running" in project.cli("status", "--local", "Job").stdout
    again = project.run_local("Job")
    assert again.returncode and "may still be running" in again.stdout
    assert len(calls("submit")) == 1


def test_a_submit_that_raises_may_have_started_a_job_for_others_too(project):
    project.pipeline(
        """
        import luigi_swf
        class Job(luigi_swf.SwfExternalJob, luigi.Task):
            def output(self): return luigi.LocalTarget("job")
            def poll(self, handle): return False
            def submit(self, token):
                note("tokens", token)
                wait_for("go")
                raise TimeoutError("no reply")
        class Team(luigi.WrapperTask):
            n = luigi.IntParameter()
            def requires(self): return Job()
        """
    )
    project.cluster()
    runs = [project.launch("Team", "--n", str(n)) for n in range(2)]
    eventually(lambda: project.lines("tokens") and "news" in str([r.history() for r in runs]))
    project.write("go", "")
    errors = sorted(error for run in runs for error in run.wait(30).errors.values())
    assert len(project.lines("tokens")) == 1
    assert "may still be running" in errors[0] and errors[1] == "TimeoutError: no reply"
