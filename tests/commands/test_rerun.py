import json
import re

import pytest
from harness import DOMAIN

PIPELINE = """
    class Input(luigi.ExternalTask):
        def output(self): return luigi.LocalTarget("input")
    class Copy(Step):
        def work(self):
            assert not os.path.exists(f"break-{self.name}")
            return "".join(each.open().read() for each in luigi.task.flatten(self.input()))
    class Extract(Copy):
        def requires(self): return Input()
    class Left(Copy):
        def requires(self): return Extract()
    class Yielded(Copy):
        def requires(self): return Extract()
    class Right(Step):
        def run(self): self.save((yield Yielded()).open().read())
    class Apart(Step): pass
    class Root(Copy):
        def requires(self): return Left(), Right()
    class All(luigi.WrapperTask):
        def requires(self): return Root(), Apart()

    class Marker(luigi.Target):
        def exists(self): return os.path.exists("rows.log")
    class Load(luigi.Task):
        swf_task_list = "db"
        def requires(self): return Extract()
        def output(self): return Marker()
        def run(self): note("rows", self.input().open().read())
        if os.path.exists("may-clear"):
            def swf_clear(self):
                os.remove("rows.log")
                assert not os.path.exists("clear-fails")
    class Both(luigi.WrapperTask):
        def requires(self): return Load(), Apart()
    class Part(Step):
        n = luigi.IntParameter()
        def run(self):
            text = (yield Yielded()).open().read()
            note(self.name)
            self.save(text)
    class Many(luigi.WrapperTask):
        def requires(self): return map(Part, range(120))
    class Bill(Copy):
        def requires(self):
            is_good = Extract().complete() and Extract().output().open().read() == "good"
            return [Extract(), *[Left()] * is_good]
    class Back(Copy):
        n = luigi.IntParameter()
        def requires(self): return Back(self.n - 1)
    class Daily(luigi.task.MixinNaiveBulkComplete, Copy):
        date = luigi.DateParameter()
        def requires(self): return Extract()
    class Tolerant(Copy):
        swf_tolerate_failures = 1
        def requires(self): return Left()
    class Renamed(luigi.Task):
        def requires(self): return Extract()
        def output(self): return luigi.LocalTarget("renamed")
        def run(self):
            with self.output().temporary_path() as path:
                with open(path, "w") as file: file.write(self.input().open().read())
    class Folder(luigi.Task):
        def requires(self): return Renamed()
        def output(self): return luigi.LocalTarget("folder")
        def run(self): os.mkdir("folder")
    class Flag(Folder):
        def output(self): return luigi.LocalTarget("table/_SUCCESS")
        def run(self): Step.save(self, "with a summary")
    class Empty(Folder):
        def output(self): return luigi.LocalTarget("loaded")
        def run(self): Step.save(self, "")
    class Appends(Extract):
        def run(self):
            with open(self.output().path, "a") as file: file.write(self.work())
    class Skips(Extract):
        def run(self):
            yield Apart()
            if not self.output().exists(): self.save(self.work())
    class Passes(Left):
        def output(self): return self.input()
        def run(self): note("Passes")
    class Ways(luigi.WrapperTask):
        def requires(self): return Appends(), Skips(), Passes()
"""


def runs(project):
    return {path.stem: len(project.lines(path.stem)) for path in project.path.glob("[A-Z]*.log")}


def first_run(project, *task):
    project.pipeline(PIPELINE)
    project.write("input", "bad")
    assert project.run_local(*task).returncode == 0
    project.write("input", "good")


def test_one_task_and_then_all_that_depends_on_the_input(project):
    first_run(project, "All")
    once = runs(project)
    assert project.cli("rerun", "--local", "All", "Left").returncode == 0
    assert runs(project) == once | {"Left": 2}

    # Only the first execution has the record of what Right yields.
    listed = project.cli("rerun", "--local", "All", "Input", "--downstream", "--dry-run").stdout
    assert "5 tasks would run again" in listed and runs(project) == once | {"Left": 2}
    project.write("break-Left", "")
    assert project.cli("rerun", "--local", "All", "Input", "--downstream").returncode == 1
    assert (project.read("Right.out"), project.read("Root.out")) == ("good", "badbad")

    (project.path / "break-Left").unlink()
    assert project.cli("retry", "--local", "All").returncode == 0
    assert project.read("Root.out") == "goodgood"
    assert runs(project) == {"Extract": 2, "Left": 4, "Yielded": 2, "Root": 2, "Apart": 1}


def test_under_a_range_task_every_night_counts(project):
    days = ("--start", "2026-01-01", "--stop", "2026-01-03", "--days-back", "36500")
    night = ("RangeDaily", "--of", "Daily", *days, "--task-limit", "1")
    first_run(project, *night)
    assert project.run_local(*night).returncode == 0
    project.write("break-Daily-2026-01-01", "")
    assert project.cli("rerun", "--local", "RangeDaily", "Input", "--downstream").returncode == 1
    assert runs(project) == {"Extract": 2, "Daily-2026-01-01": 2, "Daily-2026-01-02": 2}

    # Every output exists, which must not hide from the next night what the rerun has left.
    (project.path / "break-Daily-2026-01-01").unlink()
    blocked = project.run_local(*night)
    assert blocked.returncode == 1 and "has left a task of the family Daily stale" in blocked.stdout
    way_on = re.search(r"`luigi-swf retry (.+?)`", blocked.stdout)[1].split()
    assert project.cli("retry", *way_on).returncode == 0
    assert project.run_local(*night).returncode == 0
    assert project.read("Daily-2026-01-01.out") == "good"
    assert runs(project) == {"Extract": 2, "Daily-2026-01-01": 3, "Daily-2026-01-02": 2}


def test_no_task_does_without_a_stale_input(project):
    first_run(project, "Tolerant")
    project.write("break-Left", "")
    failed = project.cli("rerun", "--local", "Tolerant", "Input", "--downstream")
    assert failed.returncode == 1 and "cannot be tolerated" in failed.stdout
    assert runs(project)["Tolerant"] == 1
    (project.path / "break-Left").unlink()
    assert project.cli("retry", "--local", "Tolerant").returncode == 0
    assert project.read("Tolerant.out") == "good"


@pytest.mark.parametrize("task", ["Folder", "Flag", "Empty"])
def test_an_output_that_stands_for_other_work_is_refused(project, task):
    first_run(project, task)
    refused = project.cli("rerun", "--local", task, "Input", "--downstream")
    assert refused.returncode == 2 and f"changed: {task}__" in refused.stdout
    assert project.cli("rerun", "--local", task, "Extract", "Renamed").returncode == 0
    assert project.read("renamed") == "good"


def test_a_task_that_keeps_its_old_data_fails_until_that_is_removed(project):
    first_run(project, "Ways")
    failed = project.cli("rerun", "--local", "Ways", "Input", "--downstream")
    assert failed.returncode == 1 and len(project.lines("Passes")) == 2
    said = " ".join(failed.stdout.split())
    assert re.search(r"added to [^:]+: \S+Appends.out", said)
    assert re.search(r"not written [^:]+: \S+Skips.out", said)
    for name in ("Appends", "Skips"):
        (project.path / f"{name}.out").unlink()
    assert project.cli("retry", "--local", "Ways").returncode == 0
    assert project.read("Appends.out") == project.read("Skips.out") == "good"


def test_rows_are_not_loaded_twice_and_a_refusal_changes_nothing(project):
    def rerun(*words):
        return project.cli("rerun", "--domain", DOMAIN, "Both", *words, "--wait", LACKS_CODE="1")

    project.pipeline(PIPELINE + '    assert not os.environ.get("LACKS_CODE")')
    project.write("input", "bad")
    project.cluster("default", "db")
    assert project.launch("Both").wait(60)
    project.write("input", "good")
    refused = rerun("Extract", "--downstream")
    assert refused.returncode == 2 and "changed: Load__" in refused.stdout
    listed = json.loads(project.cli("list", "--domain", DOMAIN, "--json").stdout)
    assert [each["status"] for each in listed] == ["completed"]

    forced = rerun("Apart", "--force")
    assert forced.returncode == 0 and "Other workflows' dependants are not" in forced.stdout
    assert (project.lines("rows"), runs(project)) == (["bad"], {"Extract": 1, "Apart": 2})
    project.write("may-clear", "")
    assert rerun("Extract", "--downstream").returncode == 0 and project.lines("rows") == ["good"]
    (project.path / "may-clear").unlink()
    assert rerun("Load", "--force").returncode == 0 and project.lines("rows") == ["good", "good"]


def test_a_day_that_luigi_has_run_and_whole_families(project):
    project.pipeline(PIPELINE)
    project.write("input", "bad")
    project.call("luigi", "--module", "flow", "All", "--local-scheduler", PYTHONPATH=".")
    project.write("input", "good")
    once = runs(project)
    refused = project.run_local("--rerun", "Input", "--downstream", "All")
    assert refused.returncode == 2 and "no record says what it has yielded" in refused.stdout
    assert "Right__" in refused.stdout and runs(project) == once
    kept = project.run_local("--rerun", "Input", "--keep", "Right", "--downstream", "All")
    assert kept.returncode == 0 and project.read("Root.out") == "goodbad"
    named = project.run_local("--rerun", "Input", "--rerun", "Right", "--downstream", "All")
    assert named.returncode == 0 and project.read("Root.out") == "goodgood"

    assert project.run_local("Many").returncode == 0
    assert project.cli("rerun", "--local", "Many", "Part").returncode == 0
    assert [runs(project)[f"Part-{n}"] for n in range(120)] == [2] * 120


def test_yields_that_did_not_wait_are_recorded_in_groups_too(project):
    first_run(project, "Yielded")
    project.write("input", "bad")
    assert project.run_local("Many").returncode == 0
    project.write("input", "good")
    assert project.cli("rerun", "--local", "Many", "Extract", "--downstream").returncode == 0
    assert [project.read(f"Part-{n}.out") for n in range(120)] == ["good"] * 120


def test_what_a_failed_rerun_has_left_stays_stale_until_it_is_redone_or_marked(project):
    project.write("may-clear", "")
    first_run(project, "Load")
    project.write("clear-fails", "")
    again = ("Load", "Input", "--downstream", "--reason", "bad input")
    assert project.cli("rerun", "--local", *again).returncode == 1
    story = project.cli("events", "--local", "Load").stdout
    assert "to rerun Input and all that depends" in story and "Reason: bad input" in story
    for root in ("Load", "Both"):
        blocked = project.run_local(root)
        assert blocked.returncode == 1 and "The rerun of Input and its dep" in blocked.stdout
    assert not project.has("rows.log")  # Half cleared, so running it now would repeat rows.

    project.write("rows.log", "by hand\n")
    marked = project.cli("mark-done", "--local", "Both", "Load", "--reason", "loaded")
    assert "no longer counts as stale" in marked.stdout
    *_, end, mark, why = project.cli("events", "--local", "Both").stdout.splitlines()
    assert "Failed: " in end and "no longer stale: Load" in mark and "Reason: loaded" in why
    assert project.run_local("Both").returncode == 0 and project.lines("rows") == ["by hand"]


def test_an_endless_chain_is_ended_with_keep(project):
    project.write("luigi.cfg", "[swfscheduler]\nmax-tasks = 300\n")
    project.write("Back-0.out", "start")
    first_run(project, "Back", "--n", "2")
    assert "end it with --keep" in project.cli("rerun", "--local", "Back", "Back(n=1)").stdout
    done = project.cli(
        "rerun", "--local", "Back", "Back(n=1)", "--downstream", "--keep", "Back(n=0)"
    )
    assert done.returncode == 0 and runs(project) == {"Back-1": 2, "Back-2": 2}


def test_a_requires_that_grows_gets_no_stale_task(project):
    first_run(project, "Left")
    assert project.run_local("Bill").returncode == 0
    assert project.cli("rerun", "--local", "Bill", "Input", "--downstream").returncode == 0
    assert project.read("Bill.out") == "goodgood"
