"""Real processes against shrunken limits."""

import pytest
from harness import DOMAIN, events, eventually, is_gone


def launch(project, root):
    return project.launch_with(root, history_events=200, tasks=300)


def latest_run(execution):
    return execution.describe()["executionInfo"]["execution"]["runId"]


def test_signals_waits_and_the_run_id_follow_the_chain_of_runs(project):
    project.pipeline(
        """
        class Link(Step):
            n = luigi.IntParameter()
            swf_group = False
            def requires(self): return [Link(self.n - 1)] if self.n else []
            def complete(self):
                note("asked")
                return super().complete()
            def work(self):
                note("ids", self.swf_wf_run_id)
        class Root(Step):
            swf_wf_retry_window = 600
            def requires(self): return Link(99)
            def work(self): assert count("Root") > 1
        """
    )
    project.server("--history-events", "200")
    project.decider()
    project.worker()
    execution = launch(project, "Root")
    # A retry that came before the failure would keep the host.
    eventually(lambda: project.lines("Root") and events(execution, "ActivityTaskFailed"))
    execution.signal("retry", "Root()")
    assert execution.wait(60).counts == {"done": 101}
    assert latest_run(execution) != execution.runId
    assert project.lines("ids") == [execution.runId] * 100
    # At planning, after its run, and before each attempt of its dependant.
    assert len(project.lines("asked")) == 3 * 100 + 1


def test_a_requires_without_end_fails_clearly(project):
    project.pipeline(
        """
        import itertools
        class Part(Step):
            n = luigi.IntParameter(default=0)
            def requires(self): return Part(self.n + 1)
        class Wide(Step):
            def requires(self): return map(Part, itertools.count())
        class Yields(Step):
            def run(self): yield map(Part, itertools.count())
        """
    )
    project.cluster()
    for root in ("Part", "Wide", "Yields"):
        outcome = launch(project, root).wait(60)
        assert outcome.status == "failed" and "more than 300 tasks" in outcome.reason


LONG = """
class Link(Step):
    n = luigi.IntParameter()
    def requires(self): return [Link(self.n - 1)] if self.n else []
class Extra(Step): pass
class Long(Step):
    kind = luigi.Parameter()
    priority = 1
    def run(self):
        note(self.name, os.getpid())
        print("before")
        wait_for(self.kind)
        print("after")
        assert self.kind != "fails"
        if self.kind == "yields": yield Extra()
        self.save()
class Root(luigi.WrapperTask):
    def requires(self): return [*map(Long, os.environ["KINDS"].split()), Link(LINKS)]
"""


def launch_long(project, kinds, links):
    project.pipeline(LONG.replace("LINKS", str(links)))
    project.env["KINDS"] = kinds
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 12\n")
    project.server("--history-events", "200")
    project.decider()
    project.worker(slots=len(kinds.split()) + 1)
    execution = launch(project, "Root")
    eventually(lambda: project.has(f"Link-{links}.out"), 120)
    eventually(lambda: latest_run(execution) != execution.runId)
    return execution


def test_long_tasks_go_on_across_rollovers_and_end_as_they_would_have(project):
    execution = launch_long(project, "succeeds fails yields", links=24)
    for kind in ("succeeds", "fails", "yields"):
        project.write(kind, "")
    assert execution.wait(60).counts == {"done": 28, "failed": 1, "blocked": 1}
    assert [len(project.lines(f"Long-{k}")) for k in ("succeeds", "fails", "yields")] == [1, 1, 2]
    where = ("--domain", DOMAIN, execution.workflowId)
    tasks = project.closed_status(execution.workflowId)["tasks"]
    results = {
        each["params"]["kind"]: [attempt["result"] for attempt in each["history"]]
        for each in tasks
        if each["family"] == "Long"
    }
    assert results == {
        "succeeds": ["succeeded"],
        "fails": ["failed"],
        "yields": ["suspended", "succeeded"],
    }
    assert "before\nafter\n" in project.cli("logs", *where, "Long(kind=succeeds)").stdout


@pytest.mark.parametrize(
    ("how", "status"), [("request_cancel", "cancelled"), ("terminate", "terminated")]
)
def test_a_carried_attempt_ends_with_its_workflow(project, how, status):
    execution = launch_long(project, "hangs", links=24)
    getattr(execution, how)()
    assert execution.wait(60).status == status
    (pid,) = project.lines("Long-hangs")
    eventually(lambda: is_gone(pid))


def test_max_tasks_sets_the_limit(project):
    project.pipeline(
        """
        class Part(Step):
            n = luigi.IntParameter(default=0)
            def requires(self): return Part(self.n + 1)
        """
    )
    project.write("luigi.cfg", "[swfscheduler]\nmax-tasks = 20\n")
    for done in (project.run_local("Part"), project.run_local("Part", "--dry-run")):
        assert (
            done.returncode and "more than 20 tasks" in done.stdout and "max-tasks" in done.stdout
        )


def test_a_dependency_that_has_gone_is_built_again_across_rollovers(project):
    project.pipeline(
        """
        class Link(Step):
            n = luigi.IntParameter()
            swf_group = False
            def requires(self): return [Link(self.n - 1)] if self.n else []
        class Part(Step):
            def requires(self): return Link(59)
        class Sweep(Step):
            def work(self): os.remove("Part.out")
        class Root(Step):
            def requires(self): return Part(), Sweep()
            def work(self): return self.input()[0].open().read()
        """
    )
    project.write("Part.out", "old")
    project.server("--history-events", "200")
    project.decider()
    project.worker()
    execution = launch(project, "Root")
    assert execution.wait(60).counts == {"done": 63}
    assert latest_run(execution) != execution.runId
    assert project.read("Root.out") == "None" and project.lines("Part") == ["ran"]
