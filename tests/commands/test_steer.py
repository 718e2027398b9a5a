import json

from harness import DOMAIN, events, eventually
from ui.large_workflow import WORKFLOW_ID, Simulation

from luigi_swf._client.execution import Execution
from luigi_swf._protocol.limits import Limits
from luigi_swf.local.store import Store

BREAKS = """
    class Good(Step): pass
    class Bad(Step):
        n = luigi.IntParameter()
        def work(self):
            note("run-ids", self.swf_wf_run_id)
            assert os.path.exists("fixed")
    class Root(Step):
        colour = luigi.Parameter(default="red", significant=False)
        def requires(self): return [Good(), Bad(1), Bad(2)]
        def work(self): return self.colour
    class Patient(Root):
        swf_wf_retry_window = 600
    class Endless(Step):
        def work(self): wait_for("never")
"""


def test_retry_runs_a_failed_local_workflow_again_without_redoing_work(project):
    project.pipeline(BREAKS)
    assert project.run_local("Root", "--colour", "blue").returncode == 1
    refused = project.cli("mark-done", "--local", "Root", "Bad(n=1)")
    assert refused.returncode == 2 and "has already closed (failed)" in refused.stdout
    project.write("fixed", "")

    done = project.cli("retry", "--local", "Root")

    assert done.returncode == 0 and "Workflow completed" in done.stdout
    assert project.read("Root.out") == "blue" and project.lines("Good") == ["ran"]
    assert len(project.lines("run-ids")) == 4 and len(set(project.lines("run-ids"))) == 1
    again = project.cli("retry", "--local", "Root")
    assert again.returncode == 2 and "there is nothing to retry" in again.stdout


def test_retry_starts_a_terminated_workflow_again_with_its_version(project):
    project.pipeline(BREAKS)
    project.write("fixed", "")
    project.server()
    old = project.launch("--version", "7", "Root")
    assert project.cli("terminate", "--domain", DOMAIN, "Root", "--reason", "oops").returncode == 0
    assert old.wait().reason == "oops"
    assert "already closed (terminated)" in project.cli("cancel", "--domain", DOMAIN, "Root").stdout
    project.decider()
    project.worker()

    done = project.cli("retry", "--domain", DOMAIN, "Root")

    new = Execution(project.swf, DOMAIN, old.workflowId, done.stdout.split("Run id: ")[1].strip())
    assert new.wait() and set(project.lines("run-ids")) == {old.runId}
    assert new.describe()["executionInfo"]["workflowType"]["version"] == "7"


def test_an_open_workflow_is_steered_and_watched_to_its_end(project):
    project.pipeline(BREAKS)
    run = project.spawn("run", "--local", "--module", "flow", "Patient")
    eventually(lambda: "Nothing more can run" in run.output())
    watcher = project.spawn("status", "--local", "Patient", "--watch", "--json")
    eventually(lambda: watcher.output().endswith("\n"))

    for command, task, complaint in [
        ("retry", "Baad_1", "no task 'Baad_1': did you mean Bad_1_"),
        ("mark-done", "Bad", "'Bad' matches 2 tasks: Bad_"),
        ("retry", "Good", "is already done"),
    ]:
        done = project.cli(command, "Patient", "--local", task)
        assert done.returncode == 2 and complaint in done.stdout
    assert project.cli("mark-done", "--local", "Patient", "Bad(n=1)").returncode == 0
    project.write("fixed", "")
    assert project.cli("retry", "--local", "Patient").stdout.startswith("Retrying Bad_2_")

    assert (run.wait(), watcher.wait()) == (0, 0)
    first, *_, last = map(json.loads, watcher.output().splitlines())
    assert first["retry_until"] and first["counts"]["failed"] == 2
    assert (last["status"], last["counts"]) == ("completed", {"done": 3, "marked": 1})
    assert (len(project.lines("Bad-1")), len(project.lines("Bad-2"))) == (1, 2)


def test_cancel_stops_a_running_task(project):
    project.pipeline(BREAKS)
    run = project.spawn("run", "--local", "--module", "flow", "Endless")
    eventually(lambda: project.has("Endless.log"))
    assert "has no failed task" in project.cli("retry", "--local", "Endless").stdout

    assert project.cli("cancel", "--local", "Endless").returncode == 0

    watched = project.cli("status", "--local", "Endless", "--watch")
    assert watched.returncode == 1 and "cancelled after" in watched.stdout
    assert run.wait() == 1


def test_retry_cannot_restore_private_values(project):
    project.pipeline("""
        class Login(Step):
            password = luigi.Parameter(visibility=luigi.parameter.ParameterVisibility.PRIVATE)
            def work(self): raise OSError("refused")
        class Root(Step):
            def requires(self): return Login()
    """)
    for root, flag in ("Login", "--password"), ("Root", "--Login-password"):
        assert project.run_local(root, flag, "hunter2").returncode == 1
        done = project.cli("retry", "--local", root)
        assert done.returncode == 2 and "run the original command again" in done.stdout


def test_a_completed_workflow_is_retried_only_if_that_would_run_something(project):
    project.pipeline("""
        class Bad(Step):
            def work(self): assert os.path.exists("fixed")
        class Summary(Step):
            swf_tolerate_failures = 1
            def requires(self): return Bad()
        class All(luigi.WrapperTask):
            swf_tolerate_failures = 1
            def requires(self): return Bad()
    """)
    assert project.run_local("Summary").returncode == project.run_local("All").returncode == 0
    project.write("fixed", "")

    assert "did without them" in project.cli("retry", "--local", "Summary").stdout
    assert project.cli("retry", "--local", "All").returncode == 0 and project.has("Bad.out")


def test_a_long_list_of_tasks_is_split_over_signals(project):
    with Store(project.path / "swf-data") as store:
        simulation = Simulation(store, DOMAIN, 504, lambda task: "Fetch" in task, Limits())
        for entry in simulation.entries:
            entry.id += "_" * 200 * ("Fetch" in entry.id)
            entry.deps = [dep + "_" * 200 * ("Fetch" in dep) for dep in entry.deps]
        simulation.run(retry_window=86_000)
    project.server()

    done = project.cli("retry", "--domain", DOMAIN, WORKFLOW_ID)

    assert done.stdout.endswith("and 230 more\n")
    status = json.loads(project.cli("status", "--domain", DOMAIN, "--json", WORKFLOW_ID).stdout)
    assert status["counts"]["ready"] == 250 and "failed" not in status["counts"]
    execution = Execution(project.swf, DOMAIN, WORKFLOW_ID, status["run_id"])
    signals = events(execution, "WorkflowExecutionSignaled")
    assert sum(each["signalName"] == "retry" for each in signals) == 2
