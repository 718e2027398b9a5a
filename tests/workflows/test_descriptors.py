"""A worker under a limit on open files: many workflows, and errors at any point of a job."""

import pytest
from harness import DOMAIN, eventually

LIMITED = "ulimit -n {} && exec luigi-swf worker run --domain test --workers 2"


@pytest.mark.parametrize(("count", "limit", "imports"), [(90, 1024, 200), (24, 160, 120)])
def test_one_worker_serves_many_open_workflows(project, count, limit, imports):
    project.pipeline(
        """
        note("imports")
        class Part(Step):
            team, n = luigi.IntParameter(), luigi.IntParameter()
        class Nightly(luigi.WrapperTask):
            team = luigi.IntParameter()
            def requires(self): return [Part(self.team, n) for n in range(20)]
        """
    )
    project.write(
        "launch.py",
        f"""
        import flow, luigi_swf
        roots = map(flow.Nightly, range({count}))
        runs = [luigi_swf.LuigiSwfExecutor("test", "1", root).execute() for root in roots]
        flow.note("launched")
        assert [run.wait(200).status for run in runs] == ["completed"] * {count}
        """,
    )
    project.server()
    launcher = project.start("python", "launch.py")
    eventually(lambda: project.lines("launched"))
    project.decider()
    worker = project.start("sh", "-c", LIMITED.format(limit))
    assert launcher.wait(220) == 0
    assert [path.read_text() for path in project.path.glob("Part-*.log")] == ["ran\n"] * 20 * count
    assert len(project.lines("imports")) <= imports and "Too many open" not in worker.output()


# Each of the worker's calls that needs a descriptor or a thread fails now and then.
FLAKY = """
    import errno, os, random, socket, sys, threading
    from luigi_swf._cli.main import main
    from luigi_swf.worker.child_process import ChildProcess

    rng = random.Random(1)
    def flaky(owner, name, odds):
        real = getattr(owner, name)
        def call(*args, **kwargs):
            if threading.current_thread() is not threading.main_thread() and rng.random() < odds:
                open("struck.log", "a").write(name + "\\n")
                raise OSError(errno.EMFILE, "Too many open files")
            return real(*args, **kwargs)
        setattr(owner, name, call)
    flaky(os, "pipe", 0.02)
    flaky(socket, "socketpair", 0.03)
    flaky(ChildProcess, "messages", 0.05)
    sys.exit(main())
"""


def test_a_job_is_handed_back_only_once_its_process_is_dead(project):
    project.pipeline(
        """
        import fcntl
        class Part(Step):
            n = luigi.IntParameter()
            def work(self):
                with open(f"{self.name}.lock", "w") as lock:
                    try:
                        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    except OSError:
                        note("overlaps", self.n)
                    time.sleep(0.25 if self.n % 10 == 0 else 0)
        class Root(luigi.WrapperTask):
            def requires(self): return [Part(n) for n in range(130)]
        """
    )
    project.write("flaky.py", FLAKY)
    project.server()
    project.decider()
    project.start("python", "flaky.py", "worker", "run", "--domain", DOMAIN, "--workers", "3")
    assert project.launch("Root").wait(180).counts == {"done": 131}
    assert set(project.lines("struck")) == {"pipe", "socketpair", "messages"}
    tasks = project.closed_status("Root")["tasks"][1:]
    unrecorded = [
        each["id"]
        for each in tasks
        if len(project.lines(f"Part-{each['params']['n']}")) > 1 + each["lost_attempts"]
    ]
    assert (unrecorded, project.lines("overlaps")) == ([], [])
    assert any(each["lost_attempts"] for each in tasks)
