"""Reruns of pipelines whose graph depends on their data."""

import pytest

PIPELINE = """
    class Read(Step):
        def work(self): return open(self.name.lower()).read()
    class Shops(Read): pass
    class Rates(Read): pass
    class Copy(Step):
        def work(self):
            assert not os.path.exists(f"break-{self.name}")
            return ",".join(each.open().read() for each in luigi.task.flatten(self.input()))
    class Part(Copy):
        shop = luigi.Parameter()
        def requires(self): return Rates()
    class Root(Step):
        day = luigi.IntParameter(default=1)
        def requires(self): return Shops()
        def run(self):
            parts = yield [Part(shop) for shop in self.input().open().read()]
            self.save(",".join(each.open().read() for each in parts))
    class Top(Copy):
        def requires(self): return Root()

    class Group(luigi.WrapperTask):
        def requires(self): return Shops()
        def run(self): yield Part("a")

    class Load(luigi.Task):
        swf_retries = 1
        def complete(self): return os.path.exists("loaded")
        def run(self):
            note("rows", (yield Rates()).open().read())
            if os.path.exists("fail-once"):
                raise OSError(os.remove("fail-once"))
            open("loaded", "w").close()
        def swf_clear(self):
            for name in ("loaded", "rows.log"):
                pathlib.Path(name).unlink(missing_ok=True)
                assert not os.path.exists("clear-fails")

    class Lenient(Copy):
        swf_tolerate_failures = 1
        def requires(self): return Root()
    class Index(Step):
        shops, swf_tolerate_failures = luigi.Parameter(), 1
        def requires(self): return [Part(shop) for shop in self.shops]
        def work(self): return sum(each.exists() for each in self.input())
    class Indexes(Copy):
        def requires(self): return Index("ab"), Index("bc")
"""


@pytest.fixture
def project(project):
    def succeeds(command, *words, **inputs):
        for name, text in inputs.items():
            project.write(name.replace("_", "-"), text)
        module = ("--module", "flow") * (command == "run")
        done = project.cli(command, "--local", *module, *words)
        print(done.stdout)
        return done.returncode == 0

    project.pipeline(PIPELINE)
    project.write("rates", "bad")
    project.succeeds = succeeds
    return project


def test_a_dropped_task_does_not_run_until_a_workflow_needs_it(project):
    assert project.succeeds("run", "Root", shops="ab")
    fix = ("rerun", "Root", "Rates", "Shops", "--downstream")
    project.write("break-Part-b", "")
    assert not project.succeeds(*fix, rates="good")
    assert project.succeeds(*fix, shops="a")
    assert (project.read("Root-1.out"), len(project.lines("Part-b"))) == ("good", 2)
    (project.path / "break-Part-b").unlink()
    (project.path / "Shops.out").write_text("ab")
    for day in ("2", "3"):
        assert project.succeeds("run", "Root", "--day", day)
    assert (project.read("Root-3.out"), len(project.lines("Part-b"))) == ("good,good", 3)


def test_a_family_includes_the_tasks_that_only_the_corrected_data_asks_for(project):
    assert project.succeeds("run", "Root", shops="a")
    assert project.succeeds("run", "Part", "--shop", "b")
    assert project.succeeds("rerun", "Root", "Shops", "Part", "--downstream", shops="ab")
    assert len(project.lines("Part-b")) == 2


def test_a_later_rerun_of_another_root_has_the_newer_record(project):
    assert project.succeeds("run", "Top", shops="a")
    assert project.succeeds("run", "--rerun", "Shops", "--downstream", "Root", shops="b")
    assert project.succeeds("rerun", "Top", "Part(shop=b)", "--downstream")
    assert len(project.lines("Top")) == 2


def test_the_yield_of_a_wrapper_is_an_edge(project):
    assert project.succeeds("run", "Group", shops="a")
    assert project.succeeds("rerun", "Group", "Rates", "--downstream", rates="good")
    assert project.read("Part-a.out") == "good"


def test_a_load_is_cleared_before_each_attempt_also_after_a_yield_or_a_mark(project):
    assert project.succeeds("run", "Load")
    fix = ("rerun", "Load", "Rates", "--downstream")
    assert project.succeeds(*fix, rates="good", fail_once="") and project.lines("rows") == ["good"]

    assert not project.succeeds(*fix, clear_fails="")
    (project.path / "clear-fails").unlink()
    assert project.succeeds("mark-done", "Load", "Load", "Rates")
    assert project.succeeds("run", "Load") and project.lines("rows") == ["good"]


def test_a_task_that_did_without_an_input_is_redone_if_the_rerun_makes_that(project):
    assert project.succeeds("run", "Indexes", break_Part_b="")
    (project.path / "break-Part-b").unlink()
    assert project.succeeds("rerun", "Indexes", "Part(shop=a)", "--downstream")
    assert project.read("Indexes.out") == "2,2"


def test_a_stale_task_that_a_new_one_blocks_is_not_tolerated(project):
    assert project.succeeds("run", "Lenient", shops="a")
    fix = ("rerun", "Lenient", "Shops", "--downstream")
    assert not project.succeeds(*fix, shops="ab", break_Part_b="")
    assert len(project.lines("Lenient")) == 1


def test_a_retry_leaves_alone_what_has_been_marked_since(project):
    assert project.succeeds("run", "Indexes")
    assert not project.succeeds("rerun", "Indexes", "Rates", "--downstream", break_Part_b="")
    project.write("Part-b.out", "by hand")
    assert project.succeeds("mark-done", "Indexes", "Part(shop=b)")
    assert project.succeeds("retry", "Indexes") and project.read("Part-b.out") == "by hand"
    assert len(project.lines("Indexes")) == 2
