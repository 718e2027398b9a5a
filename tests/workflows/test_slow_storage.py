"""Slow storage is asked in several processes at once, where only Luigi's code runs for it."""

import json
import textwrap

from harness import eventually

STORAGE = """
def slow_exists(path, exists=os.path.exists):
    if "Part-" in str(path) and str(path).endswith(".out"):
        note("asked", f"{os.getpid()} {path}")
        time.sleep(0.02)
    return exists(path)
os.path.exists = slow_exists

class Own(luigi.LocalTarget):
    def exists(self): return super().exists()

class Part(Step):
    n = luigi.IntParameter()
    folder = "."
    target = luigi.LocalTarget
    def output(self): return self.target(f"{self.folder}/{self.name}.out")
"""


def prepare(project, source, finished):
    project.pipeline(STORAGE)
    project.write("top.py", f"from flow import *\n{textwrap.dedent(source)}")
    project.write("asked.log", "")
    for number in finished:
        project.write(f"Part-{number}.out", "")


def ran(project):
    return sorted(path.stem for path in project.path.glob("[A-Z]*.log"))


def test_planning_and_a_dependants_check_ask_in_many_processes(project):
    source = """
    class Root(Step):
        def requires(self): return [Part(n) for n in range(100)]
    """
    prepare(project, source, set(range(100)) - {7, 70})
    assert project.run_local("Root", module="top").returncode == 0
    assert ran(project) == ["Part-7", "Part-70", "Root"]
    askers, paths = zip(*map(str.split, project.lines("asked")), strict=True)
    assert len(set(askers)) > 20
    assert paths.count("./Part-50.out") == 2


def test_parallel_scheduling_asks_a_fan_out_of_chains_level_by_level(project):
    source = """
    class Day(Part):
        def output(self): return luigi.LocalTarget(f"Part-{self.n}-day.out")
        def requires(self): return Part(self.n)
        def run(self): open(self.output().path, "w").close()
    class Root(luigi.WrapperTask):
        def requires(self):
            note("planner", os.getpid())
            return [Day(n) for n in range(40)]
    """
    prepare(project, source, range(40))
    assert project.run_local("Root", "--parallel-scheduling", module="top").returncode == 0
    assert (
        sum(line.split()[0] == project.lines("planner")[0] for line in project.lines("asked")) < 9
    )


def test_a_task_is_asked_before_a_later_requires_writes_its_output(project):
    source = """
    class Filler(Step):
        def requires(self):
            for n in range(20): open(f"Part-{n}.out", "w").write("placeholder")
    class Report(Step):
        def requires(self): return [Part(n) for n in range(20)]
    class Root(luigi.WrapperTask):
        def requires(self): return [Filler(), Report()]
    """
    prepare(project, source, ())
    assert project.run_local("Root", module="top").returncode == 0
    assert {project.read(f"Part-{n}.out") for n in range(20)} == {"None"}


def test_the_pipelines_own_targets_are_asked_in_turn(project):
    source = """
    Part.target = Own
    class Root(Step):
        def requires(self): return [Part(n) for n in range(40)]
    """
    prepare(project, source, range(40))
    assert project.run_local("Root", module="top").returncode == 0
    assert len({line.split()[0] for line in project.lines("asked")}) == 2  # the host and Root


def test_a_dependant_finds_the_input_that_has_gone(project):
    source = """
    class Cleaner(Step):
        def work(self): os.remove("Part-60.out")
    class Root(Step):
        def requires(self): return [*map(Part, range(100)), Cleaner()]
    """
    prepare(project, source, range(100))
    assert project.run_local("Root", module="top").returncode == 0
    assert ran(project) == ["Cleaner", "Part-60", "Root"]


def test_parallel_scheduling_asks_other_tasks_at_once_and_keeps_what_they_learn(project):
    project.pipeline(
        """
        class Custom(Step):
            n = luigi.IntParameter()
            def complete(self):
                self.asker = getattr(self, "asker", os.getpid())
                note("askers", self.asker)
                while len(set(open("askers.log"))) < 3:
                    time.sleep(0.01)
                return self.n == 0 or self.output().exists()
            def work(self): return self.asker
        class Root(luigi.WrapperTask):
            def requires(self): return [Custom(n) for n in range(7)]
        """
    )
    flags = ("--parallel-scheduling", "--parallel-scheduling-processes", "3")
    done = project.run_local("Root", *flags)
    assert done.returncode == 0 and "ignores" not in done.stdout
    assert not project.has("Custom-0.out")
    askers = set(project.lines("askers"))
    assert len(askers) == 3 and {project.read(f"Custom-{n}.out") for n in range(1, 7)} <= askers


def test_status_and_the_command_show_planning_advance(project):
    project.pipeline(
        """
        class Link(Step):
            n = luigi.IntParameter(default=0)
            def complete(self):
                time.sleep(0.05)
                return os.path.exists("enough")
            def requires(self): return Link(self.n + 1)
        """
    )
    project.cluster()
    command = project.spawn("run", "--domain", "test", "--module", "flow", "Link")
    eventually(lambda: command.output().count("tasks so far") > 1)
    status = project.cli("status", "--domain", "test", "Link").stdout
    assert "is being planned by" in status and "tasks so far" in status
    (root,) = json.loads(project.cli("status", "--domain", "test", "--json", "Link").stdout)[
        "tasks"
    ]
    assert root["wait"]["kind"] == "planning"
