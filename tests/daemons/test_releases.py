"""Deploys while workflows are open. Either release alone makes a report of 100."""

import json
import os

import pytest
from harness import DOMAIN, eventually

PIPELINE = """
    import contextlib
    UNIT, SITE = {unit}, os.environ["LUIGI_SWF_TEST"]
    class Shared(Step):
        def output(self): return luigi.LocalTarget(f"{{SITE}}/{{self.name}}.out")
        def run(self):
            note(f"{{SITE}}/{{self.name}}", UNIT)
            wait_for(f"{{SITE}}/go-{{self.name}}")
            self.save(self.work())
    class Extract(Shared): pass
    class Price(Shared):
        def requires(self): return Extract()
        def work(self):
            import rates
            return rates.PRICE * UNIT
    class Report(Shared):
        swf_wf_keep_release = os.path.exists(f"{{SITE}}/keep")
        swf_wf_retry_window = 600
        def requires(self): return Price()
        def work(self):
            assert UNIT != 7, "a bug"
            return int(self.input().open().read()) // UNIT
    class Other(Shared): pass
"""


@pytest.fixture
def project(project):
    def release(name, unit, price=100):
        project.pipeline(PIPELINE.format(unit=unit), module=f"releases/{name}/flow")
        project.write(f"releases/{name}/rates.py", f"PRICE = {price}")

    def worker(name, *flags, folder=None):
        folder = project.path / (folder or f"releases/{name}")
        words = ("worker", "run", "--domain", DOMAIN, "--release", name, *flags)
        return project.spawn(*words, cwd=folder, PWD=str(folder))

    def launch(name, task="Report"):
        words = ("run", "--domain", DOMAIN, "--module", "flow", task)
        return project.spawn(*words, cwd=project.path / "releases" / name)

    def go(*names):
        for name in names:
            project.write(f"go-{name}", "")

    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 6\n")
    project.env["LUIGI_CONFIG_PATH"] = str(project.path / "luigi.cfg")
    vars(project).update(release=release, worker=worker, launch=launch, go=go)
    release("r1", 1)
    release("r2", 100)
    project.server()
    project.decider()
    return project


def status(project):
    return json.loads(project.cli("status", "--domain", DOMAIN, "--json", "Report").stdout)


def releases_of(project):
    return {task["family"]: task["release"] for task in status(project)["tasks"]}


def point_at(project, name):
    os.symlink(f"releases/{name}", project.path / "next")
    os.replace(project.path / "next", project.path / "current")


def replace(project, old, waits_at, start_new):
    """Drain a worker while this task runs."""
    eventually(lambda: project.lines(waits_at))
    old.terminate()
    new = start_new()
    eventually(lambda: "rain" in old.output())
    project.go(waits_at)
    return new


def test_an_open_workflow_keeps_its_folder_across_a_deploy_and_a_rollback(project):
    point_at(project, "r1")
    worker, launcher = project.worker("r1", folder="current"), project.launch("r1")
    eventually(lambda: project.lines("Extract"))
    project.release("r3", 1, price=5)  # Only a module that a run() imports differs.
    for task, name in (("Extract", "r3"), ("Price", "r2")):
        eventually(lambda task=task: project.lines(task))
        point_at(project, name)
        worker = replace(project, worker, task, lambda n=name: project.worker(n, folder="current"))
    eventually(lambda: project.lines("Report"))
    project.worker("r2", folder="current")
    project.launch("r2", "Other")
    assert eventually(lambda: project.lines("Other")) == ["100"]
    used = json.loads(project.cli("releases", "--domain", DOMAIN, "--json").stdout)
    assert [(each["folder"], each["workflows"][0][:5]) for each in used] == [
        ("r1", "Repor"),
        ("r2", "Other"),
    ]
    project.go("Report")
    assert launcher.wait(60) == 0 and project.read("Report.out") == "100"
    assert set(releases_of(project).values()) == {"r1"}


def test_a_worker_that_has_missed_a_deploy_runs_nothing_of_it(project):
    new, launcher = project.worker("r2"), project.launch("r1")
    old = replace(project, new, "Extract", lambda: project.worker("r1"))
    eventually(lambda: "another version of the module flow" in old.output())
    project.worker("r2")
    project.go("Price", "Report")
    assert launcher.wait(60) == 0
    assert (project.lines("Price"), project.read("Report.out")) == (["100"], "100")
    shown = status(project)
    assert {task["attempts"] for task in shown["tasks"]} == {1}
    assert any("The launcher has another version" in note for note in shown["notes"])


@pytest.mark.parametrize("keeps", [False, True, "until a retry"])
def test_where_the_old_code_is_gone_it_moves_as_a_whole_or_waits(project, keeps):
    if keeps:
        project.write("keep", "")
    old, launcher = project.worker("r1"), project.launch("r1")
    replace(project, old, "Extract", lambda: project.worker("r2"))
    project.go("Price", "Report")
    if keeps:
        eventually(lambda: "Stalled: no worker of the task" in str(status(project)["notes"]))
        project.go("Other")
        assert project.launch("r2", "Other").wait(30) == 0
    if keeps is True:
        project.worker("r1")
    elif keeps:
        assert "move to the code" in project.cli("retry", "--domain", DOMAIN, "Report").stdout
    assert launcher.wait(90) == 0 and project.read("Report.out") == "100"
    later = "r1" if keeps is True else "r2"
    assert releases_of(project) == {"Extract": "r1", "Price": later, "Report": later}
    assert (project.lines("Extract"), status(project)["counts"]) == (["1"], {"done": 3})
    assert ("Leaving the release r1" in str(status(project)["notes"])) == (later == "r2")


def test_a_retry_takes_up_fixed_code_although_the_old_folder_is_there(project):
    project.release("r7", 7)
    point_at(project, "r7")
    project.go("Extract", "Price", "Report")
    project.worker("r7", folder="current")
    launcher = project.launch("r7")
    eventually(lambda: "a bug" in launcher.output())
    assert ", release r7" in project.cli("status", "--domain", DOMAIN, "Report").stdout
    point_at(project, "r1")
    assert project.cli("retry", "--domain", DOMAIN, "Report").returncode == 0
    assert launcher.wait(60) == 0
    assert (project.lines("Report"), project.lines("Price")) == (["7", "1"], ["7"])
