from harness import DOMAIN, eventually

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
            def swf_clear(self): os.remove("rows.log")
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

    # The latest execution's graph lacks Right, so this needs the first one's too.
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

    # The next night finds all complete, which must not hide what the rerun has left.
    assert project.run_local(*night).returncode == 0
    assert (
        "stale: `luigi-swf rerun` with Daily_2026_01_01"
        in project.cli("retry", "--local", "RangeDaily").stdout
    )


def test_a_task_that_ran_on_a_stale_input_stays_stale(project):
    first_run(project, "Tolerant")
    project.write("break-Left", "")
    project.cli("rerun", "--local", "Tolerant", "Input", "--downstream")
    (project.path / "break-Left").unlink()
    assert project.cli("retry", "--local", "Tolerant").returncode == 0
    assert project.read("Tolerant.out") == "good"


def test_a_temporary_path_replaces_a_file_but_a_folder_is_refused(project):
    first_run(project, "Folder")
    assert "refused to rerun Folder" in project.cli("rerun", "--local", "Folder", "Folder").stdout
    assert project.cli("rerun", "--local", "Folder", "Extract", "Renamed").returncode == 0
    assert project.read("renamed") == "good"


def test_rows_are_not_loaded_twice(project):
    def rerun(*flags, **env):
        return project.cli(
            "rerun", "--domain", DOMAIN, "Load", "Extract", "--downstream", *flags, **env
        )

    project.pipeline(PIPELINE + '    assert not os.environ.get("LACKS_CODE")')
    project.write("input", "bad")
    project.cluster("default", "db")
    assert project.launch("Load").wait(60)
    project.write("input", "good")
    refused = rerun()
    assert refused.returncode == 2 and "refused to rerun Load__" in refused.stdout

    assert "cannot be loaded here" in rerun(LACKS_CODE="1").stdout
    eventually(
        lambda: (
            "Refused to rerun Load__" in project.cli("status", "--domain", DOMAIN, "Load").stdout
        )
    )
    assert runs(project) == {"Extract": 1}

    project.write("may-clear", "")
    assert rerun().returncode == 0
    eventually(lambda: project.lines("rows") == ["good"])
    assert project.cli("status", "--domain", DOMAIN, "Load", "--watch").returncode == 0
    (project.path / "may-clear").unlink()
    assert rerun("--force").returncode == 0
    eventually(lambda: project.lines("rows") == ["good", "good"])
