"""Launching from a script: `build()`, `run()`, attributes on the root, and event handlers."""

import pytest

TASKS = """
    class Job(Step):
        n = luigi.IntParameter()
        def work(self):
            assert self.n >= 0
            return luigi.interface.core().log_level
    class Silent(luigi.Task):
        def run(self): note("silent")
    class Custom(Step):
        def __init__(self):
            super().__init__()
            self.mode, self.made = "real", time.time_ns()
        def output(self):
            self._target = super().output()
            return self._target
"""


def script(project, body, top="", *args):
    project.pipeline(TASKS)
    lines = "".join(f"    {line.strip()}\n" for line in body.splitlines())
    imports = "import luigi, luigi_swf\nfrom flow import *\n"
    project.write("launch.py", f"{imports}{top}\nif __name__ == '__main__':\n{lines}")
    return project.call("python", "launch.py", *args).stdout


@pytest.mark.parametrize("where", ["", "local=True,"])
def test_build_takes_a_list_waits_and_tells(project, where):
    if not where:
        project.write("luigi.cfg", "[swfscheduler]\ndomain = test\n")
        project.cluster()
    said = script(
        project,
        f"""tasks = [Job(1), Job(2), Silent(), Job(1)]
        note("told", luigi_swf.build(tasks, {where} workers=2, log_level="ERROR"))
        note("told", luigi_swf.build([Job(3), Job(-1)], {where} local_scheduler=True))
        note("told", luigi_swf.build([Job(-2)], {where} detailed_summary=True).failed_tasks[0][:5])
        note("told", luigi_swf.build([], {where}))""",
    )
    assert project.lines("told") == ["True", "False", "Job__", "True"], said
    assert project.read("Job-1.out") == "ERROR" and project.has("Job-3.out")
    assert project.lines("Job-1") == project.lines("silent") == ["ran"]


def test_run_reads_the_command_line(project):
    said = script(project, 'note("told", luigi_swf.run())', "", "--local", "Job", "--n", "4")
    assert project.lines("told") == ["True"] and project.has("Job-4.out"), said


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("Job(1), local=True", "takes a list"),
        ("[Job(1)], local=True, wokers=2", "no option 'wokers'"),
        ("[Job(1)]", "no SWF domain"),
    ],
)
def test_build_names_what_is_wrong(project, call, message):
    assert message in script(project, f"luigi_swf.build({call})")


@pytest.mark.parametrize(
    ("root", "change", "refused"),
    [
        ("Job(1)", "root._dry = True", "_dry"),
        ("Custom()", "root._dry = True", "_dry"),
        ("Custom()", "root.mode = 'dry'", "mode"),
        ("Custom()", "root.complete(); root.swf_retries = 1", None),
    ],
)
def test_an_attribute_that_a_script_sets_travels_or_is_refused(project, root, change, refused):
    said = script(project, f"root = {root}; {change}\nluigi_swf.build([root], local=True)")
    assert (f"the attribute {refused!r} was set" if refused else "Workflow completed") in said


def test_a_scripts_handlers_run_on_the_workers(project):
    project.pipeline(
        """
        @luigi.Task.event_handler(luigi.Event.SUCCESS)
        def by_import(task): note("fired", "by import")
        def by_name(task): note("fired", "by name")
        """,
        "alerts",
    )
    said = script(
        project,
        """Job.event_handler(luigi.Event.START)(alerts.by_name)
        Job.event_handler(luigi.Event.START)(own)
        Job.event_handler(luigi.Event.FAILURE)(lambda *_: None)
        luigi_swf.build([Job(1)], local=True)""",
        "import alerts\ndef own(task): note('fired', 'own')\n"
        "luigi.Task.event_handler(luigi.Event.START)(lambda _: note('fired', 'lambda'))",
    )
    assert sorted(project.lines("fired")) == ["by import", "by name", "lambda", "own"]
    (warning,) = [line for line in said.splitlines() if line.startswith("Warning")]
    assert "Workers cannot have the handler <lambda> for event.core.failure on Job" in warning


def test_a_script_without_a_guard_is_not_run_again(project):
    project.pipeline(TASKS)
    project.write(
        "launch.py",
        """
        import luigi, luigi_swf, flow
        flow.note("script")
        @luigi.Task.event_handler(luigi.Event.START)
        def started(task): pass
        luigi_swf.build([flow.Job(1)], local=True)
        """,
    )
    said = project.call("python", "launch.py").stdout
    assert "Warning: Workers cannot have the handler started" in said
    assert project.lines("script") == ["ran"] and project.has("Job-1.out")


@pytest.mark.parametrize(
    ("change", "refused"),
    [
        ("Top().requires()._dry = True", "the attribute '_dry' of Job_1_"),
        ("Top.dry = True", "Top.dry"),
        ("luigi.configuration.get_config().set('site', 'mode', 'dry')", "the setting [site] mode"),
        ("Top().requires(); Top().complete()", None),
    ],
)
def test_what_else_a_script_sets_is_refused(project, change, refused):
    project.pipeline(
        """
        from flow import Job
        luigi.configuration.get_config().set("site", "owner", "set at import")
        class Top(Step):
            dry = False
            def requires(self):
                Job(1).label = "wired"
                return Job(1)
        Top.size = 3
        """,
        "top",
    )
    said = script(project, f"{change}\nluigi_swf.build([Top()], local=True)", "from top import Top")
    assert (f"script has set {refused}" if refused else "Workflow completed") in said
