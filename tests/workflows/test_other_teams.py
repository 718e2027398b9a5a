"""Workflows that use what another is writing: a rerun's tasks, or an ExternalTask with its id."""

import json

import pytest
from harness import DOMAIN, eventually

OWNER = """
    class Orders(Step):
        swf_retries, swf_retry_delay = 1, 3600
        def run(self):
            note("Orders")
            if os.path.exists("slowly"):
                pathlib.Path("Orders.out").write_text("half")
                wait_for("finish")
                assert not os.path.exists("fail")
            self.save(open("source").read())
"""
EXTERNAL = """
    class Orders(luigi.ExternalTask):
        swf_retries, swf_retry_delay = 1000, 0.5
        def output(self): return luigi.LocalTarget("Orders.out")
"""
READER = """
    class Slow(Step):
        def work(self): wait_for("go")
    class Requires(Step):
        def requires(self): return Orders(), Slow()
        def work(self): return self.input()[0].open().read()
    class Yields(Step):
        def requires(self): return Slow()
        def run(self): self.save((yield Orders()).open().read())
    class Reader(luigi.WrapperTask):
        def requires(self): return Requires(), Yields()
"""


def teams(project, readers_view):
    project.pipeline(OWNER)
    project.pipeline(readers_view + READER, module="reader")
    project.write("source", "whole")
    project.cluster(slots=4)


def said(project, workflow="Reader"):
    return project.cli("status", "--domain", DOMAIN, workflow).stdout


def assert_all_read(project, reader, text):
    assert reader.wait(60)
    assert (project.read("Requires.out"), project.read("Yields.out")) == (text, text)


@pytest.mark.parametrize("readers_view", [OWNER, EXTERNAL], ids=["same code", "external"])
def test_a_workflow_that_was_planned_earlier_waits_for_a_rerun(project, readers_view):
    teams(project, readers_view)
    assert project.launch("Orders").wait(60)
    reader = project.launch("Reader", module="reader")
    eventually(lambda: project.lines("Slow"))
    project.write("source", "corrected")
    project.write("slowly", "")
    assert "Accepted" in project.cli("rerun", "--domain", DOMAIN, "Orders", "Orders").stdout
    project.write("go", "")
    eventually(lambda: said(project).count("waits for the rerun in Orders__") == 2)
    project.write("finish", "")
    assert_all_read(project, reader, "corrected")
    assert len(project.lines("Orders")) == 2


def test_a_terminated_rerun_fails_those_who_wait_for_it(project):
    teams(project, EXTERNAL)
    assert project.launch("Orders").wait(60)
    project.write("slowly", "")
    project.write("go", "")
    project.cli("rerun", "--domain", DOMAIN, "Orders", "Orders")
    reader = project.launch("Reader", module="reader")
    eventually(lambda: "waits for the rerun" in said(project))
    project.cli("terminate", "--domain", DOMAIN, "Orders")
    assert not reader.wait(90) and not project.has("Requires.out")
    assert "The rerun of Orders has left Orders__" in json.dumps(project.closed_status("Reader"))


def test_external_data_is_missing_while_its_owner_writes_or_will_try_again(project):
    teams(project, EXTERNAL)
    for name in ("go", "slowly", "fail"):
        project.write(name, "")
    reader = project.launch("Reader", module="reader")
    eventually(lambda: "Orders.out not found" in said(project))
    owner = project.launch("Orders")
    eventually(lambda: "waits for the workflow Orders__" in said(project))
    project.write("finish", "")
    eventually(lambda: "has begun it and has not finished" in said(project))
    (project.path / "fail").unlink()
    assert project.cli("retry", "--domain", DOMAIN, "Orders", "Orders").returncode == 0
    assert owner.wait(60)
    assert_all_read(project, reader, "whole")
