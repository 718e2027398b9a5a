"""An attempt has Luigi's order of checks, events and hooks. Each case runs under Luigi too."""

import pytest
from harness import Project

WATCHED = """
    def hear(name):
        return lambda task, *_: note("heard", f"{name} {task.task_family}")
    for name in ("START", "SUCCESS", "FAILURE", "PROCESSING_TIME"):
        luigi.Task.event_handler(getattr(luigi.Event, name))(hear(name))
    Step.on_success = lambda self: note("heard", "on_success")
    Step.on_failure = lambda self, error: note("heard", f"on_failure {type(error).__name__}")

    class Around:
        def __init__(self, process):
            self.process = process
            assert isinstance(process, luigi.worker.TaskProcess) and process.pid == os.getpid()
        def __enter__(self):
            self.process.status_reporter.update_status_message("starting")
            note("heard", f"enter {self.process.task.task_family} {self.process.worker_timeout}")
        def __exit__(self, kind, *_):
            note("heard", f"exit {kind and kind.__name__}")
"""
CONTEXT = "[worker]\ntask_process_context = flow.Around\ntimeout = 500\n"


def both(project, source, config="", made=()):
    """Return Luigi's project, and whether each run succeeded."""
    theirs = Project(project.path / "luigi")
    for each in (theirs, project):
        each.pipeline(source)
        each.write("luigi.cfg", f"[retcode]\ntask_failed=1\nnot_run=1\n{config}")
        for name in made:
            each.write(f"{name}.out", "old")
    args = ("--module", "flow", "Root", "--workers", "2")
    wanted = theirs.call("luigi", *args, "--local-scheduler", "--no-lock", PYTHONPATH=".")
    return theirs, (wanted.returncode == 0, project.cli("run", "--local", *args).returncode == 0)


@pytest.mark.parametrize(
    ("body", "more"),
    [
        ("self.save()", ""),
        ("raise ValueError", ""),
        ("sys.exit(0)", ""),
        ("raise KeyboardInterrupt", ""),
        ("pass", "check_complete_on_run = true\n[swfscheduler]\nlate-output-sec = 0"),
    ],
)
def test_hooks_come_in_luigis_order_inside_the_context(project, body, more):
    source = f"{WATCHED}\n    class Root(Step):\n        def run(self): {body}"
    theirs, (_, has_succeeded) = both(project, source, CONTEXT + more)
    heard = [line.replace("PipelineError", "TaskException") for line in project.lines("heard")]
    # Luigi has no status for an interrupt, so it may start the task again.
    attempt = theirs.lines("heard")[: 3 if "Interrupt" in body else None]
    assert heard == attempt and heard[0] == "enter Root 500"
    assert has_succeeded == (body == "self.save()")


def test_a_task_that_leaves_no_output_fails_without_a_second_verdict(project):
    project.pipeline(
        f"""{WATCHED}
    class Empty(Step):
        def run(self): pass
    class Root(Step):
        def requires(self): return Empty()
    """
    )
    project.write("luigi.cfg", "[swfscheduler]\nlate-output-sec = 0")
    done = project.run_local("Root")
    assert done.returncode == 1 and "run() finished, but the task is not complete" in done.stdout
    assert project.lines("heard")[-1] == "SUCCESS Empty"


VANISHING = """
    class Source(Step): pass
    class Cache(Step):
        def requires(self): return Source()
    class Caches(luigi.WrapperTask):
        def requires(self): return Cache()
    class Sweep(Step):
        def work(self):
            for name in os.environ["GONE"].split():
                os.remove(f"{{name}}.out")
    class Reader(Step):
        n = luigi.IntParameter()
        def requires(self): return {needed}(), Sweep()
        def work(self): return open("Cache.out").read()
    class Root(luigi.WrapperTask):
        def requires(self): return {top}
"""


@pytest.mark.parametrize(
    ("needed", "top", "gone"),
    [
        ("Cache", "Reader(0)", "Cache"),
        ("Cache", "Reader(0)", "Cache Source"),
        ("Caches", "[Reader(n) for n in range(110)]", "Cache"),
        ("Cache", "Caches(), Sweep()", "Cache"),
    ],
)
def test_a_complete_dependency_that_has_gone_is_built_again(project, needed, top, gone):
    project.pipeline(VANISHING.format(needed=needed, top=top))
    project.env["GONE"] = gone
    for name in ("Source", "Cache"):
        project.write(f"{name}.out", "old")
    done = project.run_local("Root", "--workers", "2")
    assert done.returncode == 0, done.stdout
    assert [name for name in ("Cache", "Source") for _ in project.lines(name)] == gone.split()
    readers = {
        (each.read_text(), len(project.lines(each.stem)))
        for each in project.path.glob("Reader*.out")
    }
    assert readers == ({("None", 1)} if "Reader" in top else set())


def test_a_dependency_is_built_again_on_other_workers_too_and_only_once(project):
    project.pipeline(
        VANISHING.format(needed="Caches", top="Reader(0), Last()")
        + """
    class Again(Step):
        def requires(self): return Reader(0)
        def work(self): os.remove("Cache.out")
    class Last(Step):
        def requires(self): return Cache(), Again()
    """
    )
    project.write("luigi.cfg", "[swfscheduler]\nlate-output-sec = 0\n")
    for name in ("Source", "Cache"):
        project.write(f"{name}.out", "old")
    project.server()
    project.decider()
    (error,) = project.finish_on_new_workers(project.launch("Root"), GONE="Cache").errors.values()
    assert "Unfulfilled dependency at run time: Cache_" in error
    assert project.lines("Cache") == project.lines("Reader-0") == ["ran"]


def test_a_complete_wrapper_is_present_and_nothing_below_it_is(project):
    source = """
    for name in ("PRESENT", "DISCOVERED"):
        luigi.Task.event_handler(getattr(luigi.Event, f"DEPENDENCY_{name}"))(
            lambda *tasks, name=name: note("heard", (name, [each.task_family for each in tasks]))
        )
    class Hidden(Step): pass
    class Shared(Step): pass
    class Inner(luigi.WrapperTask):
        def requires(self): return Hidden()
    class Done(luigi.WrapperTask):
        def requires(self): return Inner(), Shared()
    class Work(Step):
        def requires(self): return Shared(), Inner()
    class Root(luigi.WrapperTask):
        def requires(self): return Work(), Done()
    """
    theirs, results = both(project, source, made=["Hidden", "Shared"])
    assert results == (True, True)
    assert sorted(project.lines("heard")) == sorted(theirs.lines("heard"))
    assert "('PRESENT', ['Done'])" in project.lines("heard")


def test_retry_with_local_has_luigis_exit_codes(project):
    project.pipeline("class Root(Step):\n    def run(self): raise ValueError")
    project.write("luigi.cfg", "[retcode]\ntask_failed = 30\n")
    assert project.run_local("Root").returncode == 30
    assert project.cli("retry", "--local", "Root").returncode == 30
