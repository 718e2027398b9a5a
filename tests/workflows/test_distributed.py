"""Launcher, decider and workers as separate processes."""

import json
import shutil

import pytest
from harness import DOMAIN, events, eventually

TWO_LISTS = """
    def here(what, task):
        note("asked", f"{task.swf_task_list} {os.environ.get('LIST')} {what}")

    class Placed(Step):
        def complete(self):
            here("complete", self)
            return super().complete()
        def work(self):
            here("run", self)
            return self.swf_wf_run_id

    class Extract(Placed):
        swf_task_list = "db"
        swf_retries = 1
        def work(self):
            if count(self.name) == 1:
                raise OSError("try again")
            return super().work()

    class Extra(Placed):
        swf_task_list = "db"

    class Train(Placed):
        swf_task_list = "gpu"
        def requires(self): return Extract()
        def run(self):
            yield Extra()
            super().run()

    class Root(luigi.WrapperTask):
        def requires(self): return Train()
"""
QUICK_TO_GIVE_UP = "[swfscheduler]\nworker-lost-timeout = 6\n"
LAUNCHER = """
    from luigi_swf import LuigiSwfExecutor
    import flow
    executor = LuigiSwfExecutor("test", "unspecified", flow.Root())
    executor.register()
    executor.register()
    execution = executor.execute()
    print(execution.workflowId, execution.runId, execution.wait(timeout=100).status)
    print(execution.describe()["executionInfo"]["closeStatus"], execution.history()[0]["eventId"])
"""


@pytest.mark.parametrize("endpoint", ["server", "moto"])
def test_two_task_lists_and_no_worker_on_default(project, endpoint):
    # moto cannot cancel an activity, which is how a task waits for what it yields.
    project.pipeline(
        TWO_LISTS.replace("yield Extra()", "pass") if endpoint == "moto" else TWO_LISTS
    )
    project.write("launch.py", LAUNCHER)
    getattr(project, endpoint)()
    project.decider()
    for name in ("db", "gpu"):
        project.worker(name, LIST=name)
    launched = project.call("python", "launch.py")
    workflow_id, run_id, *rest = launched.stdout.split()
    assert (workflow_id, rest) == ("Root__99914b932b", ["completed", "COMPLETED", "1"])
    assert project.read("Train.out") == project.read("Extract.out") == run_id
    assert (len(project.lines("Extract")), len(project.lines("Train"))) == (2, 1)
    asked = {tuple(line.split()[:2]) for line in project.lines("asked")}
    assert asked == {("db", "db"), ("gpu", "gpu")}
    assert project.has("Extra.out") == (endpoint == "server")


def test_a_root_in_the_launching_script(project):
    project.pipeline(
        """
        class Root(Step):
            stamp = luigi.IntParameter(default=time.time_ns(), significant=False)
            def work(self): return self.stamp == Root().stamp
        if __name__ == "__main__":
            from luigi_swf import LuigiSwfExecutor
            outcome = LuigiSwfExecutor("test", "1", Root()).execute().wait()
            print(outcome.status, *outcome.errors.values())
        """
    )
    project.write("luigi.cfg", QUICK_TO_GIVE_UP)
    project.cluster()
    (project.path / "elsewhere").mkdir()
    shutil.copy(project.path / "flow.py", project.path / "elsewhere/nightly.py")
    lost = project.call("python", "elsewhere/nightly.py").stdout
    assert "failed" in lost and "cannot import that script as 'nightly'" in lost
    assert project.call("python", "flow.py").stdout == "completed\n"
    assert project.read("Root.out") == "True"


def test_a_script_that_launches_at_import_is_told_so(project):
    project.pipeline(
        """
        from luigi_swf import LuigiSwfExecutor
        class Root(Step): pass
        print(LuigiSwfExecutor("test", "1", Root()).execute().wait().errors)
        """
    )
    project.write("luigi.cfg", QUICK_TO_GIVE_UP)
    project.cluster()
    assert "put the launch under" in project.call("python", "flow.py").stdout


def test_a_failure_reaches_the_history_with_the_end_of_its_traceback(project):
    project.pipeline(
        """
        class Root(Step):
            def work(self): raise ValueError("bad row \\N{SNOWMAN}\\udce9 " + "🙂" * 50_000 + "END")
            def on_failure(self, error): return "see the runbook"
        """
    )
    project.cluster()
    execution = project.launch("Root")
    outcome = execution.wait(60)
    (failed,) = events(execution, "ActivityTaskFailed")
    assert failed["reason"].startswith("bad row ☃")
    assert 'flow.py", line' in failed["details"]
    assert failed["details"].endswith("END\nsee the runbook\n")
    assert outcome.failed_tasks == [execution.workflowId]
    (closed,) = events(execution, "WorkflowExecutionFailed")
    assert closed["reason"] == f"Task(s) failed: {execution.workflowId}"


def test_launching_an_open_workflow_again(project):
    project.pipeline(
        """
        class Root(Step):
            size = luigi.IntParameter(default=1, significant=False)
            def work(self): wait_for("go")
        """
    )
    project.cluster()
    project.launch("Root")
    command = ("run", "--domain", DOMAIN, "--module", "flow", "Root")
    other = project.cli(*command, "--size", "2")
    assert other.returncode == 2 and "already running with other parameters" in other.stdout
    second = project.spawn(*command)
    eventually(lambda: "Run id" in second.output())
    project.write("go", "")
    assert second.wait(60) == 0 and "with the same input" in second.output()
    assert project.lines("Root") == ["ran"]


def test_the_same_input_plans_afresh_with_new_code(project):
    source = "class Root(Step):\n    def work(self): return '{}', self.swf_wf_run_id\n"
    project.pipeline(source.format("old"))
    project.cluster()
    execution = project.launch("Root")
    assert execution.wait(60)
    (project.path / "Root.out").unlink()
    project.pipeline(source.format("new code"))
    (started,) = events(execution, "WorkflowExecutionStarted")
    started.pop("parentInitiatedEventId")
    again = project.swf.start_workflow_execution(
        domain=DOMAIN, workflowId=execution.workflowId, **started
    )
    assert eventually(lambda: project.read("Root.out")) == repr(("new code", again["runId"]))


def test_a_wide_yield_to_another_list_travels_in_pieces(project):
    project.pipeline(
        """
        class Part(luigi.Task):
            swf_task_list = "other"
            key = luigi.Parameter()
            def complete(self):
                note("asked", os.environ["LIST"])
                return self.key != "7" or os.path.exists("seven.log")
            def run(self): note("seven")
        class Root(Step):
            swf_running_mutex = "one"
            def run(self):
                yield [Part(str(n**9 if n > 9 else n)) for n in range(3000)]
                self.save()
        """
    )
    project.server()
    project.decider()
    project.worker("default", LIST="default")
    project.worker("other", LIST="other")
    execution = project.launch("Root")
    outcome = execution.wait(100)
    assert outcome.counts == {"done": 2, "complete": 2999}
    assert "luigi-swf.piece" in str(events(execution, "WorkflowExecutionSignaled"))
    assert project.lines("asked") == ["other"] * 3001


def test_a_shared_graph_is_walked_once_for_many_yields(project):
    project.pipeline(
        """
        class Chain(Step):
            n = luigi.IntParameter()
            priority = -1
            def requires(self): return [Chain(self.n - 1)] if self.n else []
            def complete(self):
                note("asked")
                return super().complete()
        class User(Step):
            n = luigi.IntParameter()
            def run(self):
                yield Chain(40)
                self.save()
        class Root(luigi.WrapperTask):
            priority = -1
            def requires(self): return [User(n) for n in range(20)]
        """
    )
    assert project.run_local("Root").returncode == 0
    assert len(project.lines("asked")) <= 4 * 41 + 2 * 20


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("os:system", "not among [swfscheduler] allowed-modules"),
        ("flow:pathlib.Path", "is not a Luigi task class"),
        ("flow:luigi.notifications.TestNotificationsTask:TestNotificationsTask", "allowed-modules"),
        ("other:Root", "allowed-modules"),
    ],
)
def test_a_payload_may_name_only_allowed_task_classes(project, name, message):
    project.pipeline("class Root(Step): pass")
    project.write("other.py", "open('imported', 'w')")
    project.write(
        "luigi.cfg", "[swfscheduler]\nAllowed_Modules: flow , reports.*\nworker-lost-timeout = 8"
    )
    project.cluster()
    first = project.launch("Root")
    assert first.wait(60)
    (started,) = events(first, "WorkflowExecutionStarted")
    started.pop("parentInitiatedEventId")
    started["input"] = started["input"].replace('"flow:Root"', json.dumps(name))
    where = {"domain": DOMAIN, "workflowId": first.workflowId}
    run_id = project.swf.start_workflow_execution(**where, **started)["runId"]
    (error,) = type(first)(project.swf, *where.values(), run_id).wait(60).errors.values()
    assert message in error
    assert not project.has("imported")


@pytest.mark.exact
def test_one_poll_at_a_time_as_in_the_old_interface(project):
    project.pipeline("class Root(Step): pass")
    project.server()
    execution = project.launch("Root")
    project.write(
        "step.py",
        """
        from luigi_swf.decider import LuigiSwfDecider
        from luigi_swf.worker import LuigiSwfWorker
        keys = dict(aws_access_key_id="testing", aws_secret_access_key="x", version="unspecified")
        decider = LuigiSwfDecider(domain="test", task_list="luigi", **keys)
        worker = LuigiSwfWorker(domain="test", task_list="default", **keys)
        decider.run()  # to join the broker, which a thread serves
        for _ in range(2):
            decider.run()
            worker.run(identity="by-hand")
        decider.run(identity="me")
        """,
    )
    assert project.call("python", "step.py", AWS_ACCESS_KEY_ID="wrong").stdout == ""
    assert execution.wait(0).succeeded
    assert {each["identity"] for each in events(execution, "ActivityTaskStarted")} == {"by-hand"}
