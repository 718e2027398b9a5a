"""Real processes against shrunken limits."""

from harness import DOMAIN, eventually

from luigi_swf._client.execution import Execution

LAUNCH = """
import sys, flow
from luigi_swf._swf import aws
from luigi_swf._client.starting import start
from luigi_swf._pipeline import launching
from luigi_swf._protocol.limits import Limits
launch = launching.prepare([getattr(flow, sys.argv[1])()]).launch
launch.limits = Limits(history_events=200, tasks=300)
execution = start(aws.client("swf"), "test", "1", launch)
print(execution.workflowId, execution.runId)
"""


def launch(project, root):
    ids = project.call("python", "-c", LAUNCH, root).stdout.split()[-2:]
    return Execution(project.swf, DOMAIN, *ids)


def test_signals_waits_and_the_run_id_follow_the_chain_of_runs(project):
    project.pipeline(
        """
        class Link(Step):
            n = luigi.IntParameter()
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
    eventually(lambda: project.lines("Root"))
    execution.signal("retry", "Root()")
    assert execution.wait(60).counts == {"done": 101}
    assert execution.describe()["executionInfo"]["execution"]["runId"] != execution.runId
    assert project.lines("ids") == [execution.runId] * 100
    # At planning, after its run, and before its dependant's. The root's retry has a new host.
    assert len(project.lines("asked")) == 3 * 100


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
