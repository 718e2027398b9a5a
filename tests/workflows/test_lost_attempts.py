"""After a lost worker no half-written output is accepted, and no finished load is repeated."""

import json
import re
import signal

import pytest
from harness import DOMAIN, eventually, every

SOURCE = """
    import sqlite3
    from luigi.contrib import sqla

    class Own(luigi.Target):
        def __init__(self, path): self.path = path
        def exists(self): return os.path.exists(self.path)

    class Load(luigi.Task):
        # Its first attempt makes it complete, unless it is early, and then hangs.
        kind = luigi.Parameter()
        has = lambda self, word: word in self.kind.split("+")
        swf_retries = property(lambda self: int(self.has("failed") or self.has("flaky")))
        swf_rerun_on_loss = property(
            lambda self: True if self.has("always") else False if self.has("never") else None
        )
        def __getattr__(self, name):
            if name == "swf_clear" and self.has("clear"):
                return lambda: (note("cleared", self.kind), os.remove(self.kind))
            raise AttributeError(name)
        def output(self):
            if self.has("marker"):
                marker = sqla.SQLAlchemyTarget("sqlite:///markers.db", "rows", self.kind)
                return [marker, luigi.LocalTarget("receipt")] if self.has("two") else marker
            if self.has("two"):
                return [luigi.LocalTarget(self.kind), luigi.LocalTarget("second")]
            return (Own if self.has("target") else luigi.LocalTarget)(self.kind)
        def run(self):
            note(self.kind)
            runs = count(self.kind) - self.has("failed")
            assert not (self.has("flaky") and runs == 2)
            if self.has("marker"):
                luigi.task.flatten(self.output())[0].touch()
            elif self.has("folder"):
                with self.output().temporary_path() as path:
                    os.mkdir(path)
            elif self.has("draft"):
                with luigi.LocalTarget(f"{self.kind}/part").open("w"):
                    runs == 1 and (note("hanging"), wait_for("never"))
            elif self.has("parts"):
                os.makedirs(self.kind, exist_ok=True)
                pathlib.Path(self.kind, str(runs * self.has("new"))).write_text("rows")
            elif self.has("appends"):
                with open(self.kind, "a") as file: file.write("rows")
            elif self.has("skips") and os.path.exists(self.kind):
                pass
            elif runs > 1 or not self.has("early"):
                pathlib.Path(self.kind).write_text("whole" if runs > 1 else "half")
            assert runs
            if runs == 1:
                note("hanging")
                wait_for("never")
            if self.has("two"):
                pathlib.Path("second").touch()

    class Checked(Load):
        def complete(self): return os.path.exists(self.kind)

    class Root(luigi.WrapperTask):
        def requires(self):
            kinds = os.environ["KINDS"].split()
            return [(Checked if "checked" in kind else Load)(kind) for kind in kinds]
"""
# For each kind of task: how often it has run, and its state in the end.
EXPECTED = {
    "file": (2, "done"),
    "file+skips": (2, "failed"),
    "file+appends": (2, "failed"),
    "file+skips+flaky": (3, "failed"),
    "file+skips+two+clear": (2, "done"),
    "parts+draft": (2, "done"),
    "folder": (2, "done"),
    "parts": (2, "done"),
    "parts+new": (2, "failed"),
    "marker": (1, "done"),
    "marker+failed": (2, "failed"),
    "marker+two": (1, "failed"),
    "target": (1, "failed"),
    "checked": (1, "failed"),
    "target+early": (2, "done"),
    "target+clear": (2, "done"),
    "target+always": (2, "done"),
    "file+never+early": (1, "failed"),
}


def begin(project, kinds, *flags, more="", root="Root"):
    project.pipeline(SOURCE + more)
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 6\ncancel-grace-sec = 1\n")
    project.env["KINDS"] = " ".join(kinds)
    project.call("python", "-c", "import flow; flow.Load('marker').complete()")  # makes the table
    project.server()
    project.decider()
    worker = project.spawn("worker", "run", "--domain", DOMAIN, "--workers", "18", *flags)
    execution = project.launch(root)
    eventually(lambda: len(project.lines("hanging")) == len(kinds))
    return worker, execution


def results(project):
    tasks = project.closed_status("Root")["tasks"][1:]
    states = {each["params"]["kind"]: each["state"] for each in tasks}
    return {kind: (len(project.lines(kind)), state) for kind, state in states.items()}


def steer(project, *words, root="Root"):
    done = project.cli(words[0], "--domain", DOMAIN, root, *words[1:])
    assert done.returncode == 0, done.stdout
    return done.stdout


def test_each_kind_of_output_after_a_lost_worker(project):
    worker, execution = begin(project, EXPECTED)
    worker.kill()
    project.worker(slots=4)
    errors = execution.wait(90).errors.values()
    assert results(project) == EXPECTED
    assert len(errors) == 9 and every("retry" in each and "mark-done" in each for each in errors)
    assert sorted(project.lines("cleared")) == ["file+skips+two+clear", "target+clear"]
    assert [each.name for each in (project.path / "parts+draft").iterdir()] == ["part"]
    assert {project.read(kind) for kind in ("file", "target+clear", "target+always")} == {"whole"}
    said = steer(project, "status")
    assert "Lost attempts (18)" in said and said.count("it was repeated on") == 12
    assert (said.count("it had finished"), said.count("it has not run again")) == (1, 5)
    assert {
        each["lost_attempts"] for each in json.loads(steer(project, "status", "--json"))["tasks"]
    } == {0, 1}


def test_a_killed_attempt_is_treated_alike(project):
    kinds = {"file": (2, "done"), "target": (1, "failed"), "file+never": (1, "failed")}
    kinds["marker"] = (1, "failed")  # It is known not to have finished.
    worker, execution = begin(project, kinds, "--drain-timeout", "0")
    worker.send_signal(signal.SIGTERM)
    project.worker()
    execution.wait(90)
    assert results(project) == kinds


def test_only_a_retry_of_the_task_itself_runs_it_again(project):
    worker, execution = begin(project, ["target", "checked", "file+never"])
    worker.kill()
    project.worker()
    execution.wait(90)

    def after(*words):
        run_id = steer(project, *words).rpartition("Run id: ")[2].split()[0]
        eventually(lambda: project.closed_status("Root")["run_id"] == run_id)
        return results(project)

    marked = after("mark-done", "Load(kind=target)", "--start-again")
    assert marked == {
        "target": (1, "marked"),
        "checked": (1, "failed"),
        "file+never": (1, "failed"),
    }
    retried = after("retry", "Load(kind=file+never)")
    assert (retried["file+never"], retried["checked"]) == ((2, "done"), (1, "failed"))


def test_a_retry_in_the_open_workflow_runs_it_again(project):
    worker, execution = begin(
        project, ["target", "file+skips"], more="    Root.swf_wf_retry_window = 600"
    )
    worker.kill()
    project.worker()
    eventually(lambda: "Failed (2)" in steer(project, "status"))
    steer(project, "retry")
    eventually(lambda: project.lines("file+skips")[2:] and "Failed (1)" in steer(project, "status"))
    (project.path / "file+skips").unlink()
    steer(project, "retry")
    assert execution.wait(60) and project.read("target") == project.read("file+skips") == "whole"


@pytest.mark.parametrize("ending", ["terminate", "cancel"])
def test_a_closed_workflow_that_is_started_again(project, ending):
    kinds = {"file": (2, "done"), "marker": (1, "complete"), "target": (1, "failed")}
    worker, execution = begin(project, kinds)
    steer(project, ending)
    execution.wait(60)
    eventually(lambda: len(re.findall("was killed|was cancelled", worker.output())) == 3)
    steer(project, "retry")
    eventually(lambda: project.closed_status("Root")["status"] == "failed")
    assert results(project) == kinds


def test_another_workflow_does_not_repeat_it_either(project):
    more = "    class Other(Root): pass"
    worker, execution = begin(project, ["target", "file+never", "file+appends"], more=more)
    other = project.launch("Other")
    status = ("status", "--domain", DOMAIN, "Other")
    eventually(lambda: project.cli(*status).stdout.count("waits for the workflow") == 3)
    worker.kill()
    project.worker()
    assert len(execution.wait(90).errors) == len(other.wait(90).errors) == 3
    assert project.lines("target") == project.lines("file+never") == ["ran"]


ABOVE = """
    class Wrapper(luigi.WrapperTask):
        def requires(self): return Load("file")
    class PassOn(luigi.Task):
        def requires(self): return Load("file")
        def output(self): return self.input()
    class Asks(luigi.Task):
        def requires(self): return Wrapper()
        def complete(self): return Wrapper().complete()
    class Top(Step):
        def run(self):
            yield {}()
            self.save(open("file").read())
"""


@pytest.mark.parametrize("between", ["Wrapper", "PassOn", "Asks"])
def test_a_half_written_file_is_found_below_tasks_that_it_makes_complete(project, between):
    worker, execution = begin(project, ["file"], more=ABOVE.format(between), root="Top")
    steer(project, "terminate", root="Top")
    execution.wait(60)
    eventually(lambda: "was killed" in worker.output())
    steer(project, "retry", root="Top")
    assert eventually(lambda: project.read("Top.out")) == "whole"
