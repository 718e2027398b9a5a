"""Upgrade a running installation: `check_upgrade.py OLD_BIN`, the bin folder of a released one.

The old release starts workflows and stops halfway. Today's server, decider and worker must finish
them from the old database.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import conftest  # noqa: F401  It replaces the AWS settings with dummies.
from harness import BIN, DOMAIN, Project, eventually

PIPELINE = """
    from luigi_swf.notify import Callback

    class Source:
        def __init__(self, table): self.table = table

    class Job(Step):
        run_name = luigi.Parameter()
        def work(self):
            time.sleep(0.1)
            return self.swf_wf_run_id

    class Part(Job):
        n = luigi.IntParameter()
        resources = {"db": 1}
        source = luigi.Parameter(default=None, significant=False)
        label = "unwired"
        swf_retries = 1
        def work(self):
            time.sleep(0.1)
            if self.n % 5 == 0 and count(self.name) == 1:
                raise OSError("once")
            return self.label, self.source and self.source.table

    class Group(Job):
        n = luigi.IntParameter()
        def requires(self):
            parts = [Part(self.run_name, 10 * self.n + n, Source("orders")) for n in range(3)]
            for part in parts:
                part.label = "wired"
            return parts

    class Gate(Job):
        def work(self): wait_for(f"{self.run_name}.go")

    class Later(Job):
        def requires(self): return Gate(self.run_name)
        def run(self):
            for n in range(1, 5):
                yield Group(self.run_name, n)
            super().run()

    class Root(Job):
        swf_wf_notifications = [Callback(lambda _: note("told"), on="success")]
        def requires(self): return [Group(self.run_name, 0), Later(self.run_name)]
"""


def check(project: Project, old_bin: str) -> None:
    def use(folder: object) -> None:
        project.env["PATH"] = f"{folder}{os.pathsep}{os.environ['PATH']}"

    def worker(name: str) -> object:
        return project.spawn("worker", "run", "--domain", DOMAIN, "--identity", name)

    project.pipeline(PIPELINE)
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 4\n")
    use(old_bin)
    old = [project.server(), project.decider(), worker("old"), worker("old"), worker("old")]
    executions = {name: project.launch("Root", "--run-name", name) for name in "ab"}
    eventually(lambda: all(project.has(f"Group-{name}-0.out") for name in "ab"))
    for process in old:
        process.kill()
        process.wait()

    use(BIN)
    project.server()
    project.decider()
    worker("new")
    served_by = set()
    for name in executions:
        project.write(f"{name}.go", "")
    for name, execution in executions.items():
        outcome = execution.wait(120)
        assert outcome.counts == {"done": 23}, outcome
        assert project.read(f"Root-{name}.out") == execution.runId
        shown = project.cli("status", "--domain", DOMAIN, "--json", execution.workflowId).stdout
        tasks = json.loads(shown)["tasks"]
        served_by |= {each["worker"] for each in tasks if int(each["params"].get("n", 0)) >= 10}
    parts = [path.read_text() for path in project.path.glob("Part-*.out")]
    assert parts == [repr(("wired", "orders"))] * 30, parts
    assert served_by == {"new"}, served_by
    eventually(lambda: len(project.lines("told")) == 2)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        project = Project(Path(folder))
        try:
            check(project, sys.argv[1])
        finally:
            project.close(quietly=sys.exc_info()[0] is None)
    print("The released workflows finish under this code.")
