"""Slow storage is asked in several processes at once, and the plan is the serial one."""

import json
import textwrap

from harness import eventually

STORAGE = """
class Remote(luigi.LocalTarget):
    def exists(self):
        note("asked", f"{os.getpid()} {self.path}")
        time.sleep(0.02)
        return super().exists()

class Part(Step):
    n = luigi.IntParameter()
    folder = "."
    def output(self): return Remote(f"{self.folder}/{self.name}.out")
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
    assert len(set(askers)) > 60
    assert paths.count("./Part-50.out") == 2


def test_a_dependant_finds_the_input_that_has_gone(project):
    source = """
    class Cleaner(Step):
        def work(self): os.remove("Part-60.out")
    class Root(Step):
        def requires(self): return [*map(Part, range(100)), Cleaner()]
    """
    prepare(project, source, range(100))
    project.write("luigi.cfg", "[swfscheduler]\nlate-output-sec = 0.1\n")
    done = project.run_local("Root", module="top")
    assert done.returncode == 1 and "Unfulfilled dependency at run time: Part_60_" in done.stdout


def test_what_an_earlier_task_changes_while_it_is_planned_counts(project):
    source = """
    class Meddler(Step):
        def requires(self):
            if not os.path.exists("Part-61.out"):
                os.remove("Part-60.out")
                open("Part-61.out", "w").close()
    class Mover(Step):
        def requires(self): Part(30).folder = "elsewhere"
    class Root(Step):
        def requires(self):
            parts = [Part(n) for n in range(100)]
            return [*parts[:20], Mover(), *parts[20:50], Meddler(), *parts[50:]]
    """
    prepare(project, source, set(range(100)) - {61})
    assert project.run_local("Root", module="top").returncode == 0
    assert ran(project) == ["Meddler", "Mover", "Part-30", "Part-60", "Root"]
    assert project.has("elsewhere/Part-30.out")


def test_parallel_scheduling_asks_other_tasks_at_once_and_keeps_what_they_learn(project):
    project.pipeline(
        """
        class Custom(Step):
            n = luigi.IntParameter()
            def complete(self):
                self.asker = getattr(self, "asker", os.getpid())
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
    assert len({project.read(f"Custom-{n}.out") for n in range(1, 7)}) == 3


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


def test_looking_ahead_ends_where_storage_is_quick(project):
    source = """
    class Quick(luigi.LocalTarget):
        def exists(self):
            if self.path.endswith("1099"): note("quick", os.getpid())
            return True
    class Near(Part):
        def output(self): return Quick(self.name)
    class Root(luigi.WrapperTask):
        def requires(self):
            note("planner", os.getpid())
            return [*map(Part, range(10)), *map(Near, range(1100))]
    """
    prepare(project, source, range(10))
    assert project.run_local("Root", module="top").returncode == 0
    assert project.lines("quick") == project.lines("planner")[:1]
