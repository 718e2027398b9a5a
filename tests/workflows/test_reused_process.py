"""With `swf_wf_reuse_process`, a slot's tasks share an interpreter, as under Luigi's one worker."""

import pytest
from harness import eventually, is_gone

ROOT = """
import atexit, multiprocessing, subprocess, tempfile, threading
threading.Thread(target=threading.Event().wait, daemon=True).start()
note("imports")
class Root(luigi.WrapperTask):
    swf_wf_reuse_process = True
    def requires(self): return Last()
"""


def test_tasks_see_what_earlier_ones_left_as_under_luigi(project):
    project.pipeline(
        ROOT
        + """
SEEN, LOG = [], open("buffered", "a")
class Part(Step):
    n = luigi.IntParameter()
    def requires(self): return [Part(self.n - 1)] if self.n else []
    def work(self):
        SEEN.append(self.n)
        LOG.write(str(self.n))
class Extra(Step):
    def work(self): SEEN.append("extra")
class Last(Step):
    def requires(self): return Part(119)
    def run(self):
        yield Extra()
        self.save(SEEN)
"""
    )
    results = []
    for command in (["luigi", "--local-scheduler"], ["luigi-swf", "run", "--local", "--workers=2"]):
        done = project.call(*command, "--module", "flow", "Root", PYTHONPATH=".")
        assert done.returncode == 0 and "new interpreter" not in done.stdout, done.stdout
        results.append((project.read("Last.out"), project.read("buffered")))
        for path in (*project.path.glob("*.out"), project.path / "buffered"):
            path.unlink()
    assert results[0] == results[1] and "extra" in results[0][0]


def test_an_error_keeps_the_process_and_a_crash_or_a_timeout_ends_it(project):
    project.pipeline(
        ROOT
        + """
class Last(Step):
    swf_retries, swf_start_to_close_timeout = 3, 2
    def work(self):
        note("pids", os.getpid())
        if count("pids") == 1: raise ValueError
        if count("pids") == 2: os.kill(os.getpid(), signal.SIGKILL)
        if count("pids") == 3: wait_for("never")
"""
    )
    done = project.run_local("Root")
    first, crashed, timed_out, last = project.lines("pids")
    assert done.returncode == 0 and first == crashed and len({crashed, timed_out, last}) == 3
    eventually(lambda: not project.survivors())


@pytest.mark.parametrize("how", ["kill", "cancel"])
def test_two_slots_have_a_process_each_which_ends_with_its_worker_or_a_cancel(project, how):
    project.pipeline(
        ROOT
        + """
class Part(Step):
    n = luigi.IntParameter()
    def work(self):
        note("pids", subprocess.Popen(["sleep", "300"], start_new_session=True).pid)
        note("pids", os.getpid())
        try: wait_for("never")
        finally: note("cleaned")
class Last(Step):
    def requires(self): return Part(0), Part(1)
"""
    )
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 4\n")
    project.server()
    project.decider()
    worker, execution = project.worker(slots=2), project.launch("Root")
    eventually(lambda: len(set(project.lines("pids"))) == 4)
    if how == "kill":
        worker.kill()
    else:
        execution.request_cancel()
        assert execution.wait(60).status == "cancelled" and len(project.lines("cleaned")) == 2
    eventually(lambda: {*map(is_gone, project.lines("pids"))} == {True})


@pytest.mark.parametrize("where", ["local", "daemons"])
def test_what_tasks_leave_running_is_finished_as_at_luigis_exit(project, where):
    project.pipeline(
        ROOT
        + """
def upload(what):
    threading.main_thread().join() if what == "thread" else wait_for("thread.log")
    note(what)
class Last(Step):
    def work(self):
        atexit.register(note, "exit")
        threading.Thread(target=upload, args=["thread"]).start()
        multiprocessing.Process(target=upload, args=["process"]).start()
"""
    )
    if where == "local":
        assert project.run_local("Root").returncode == 0
    else:
        project.server()
        project.decider()
        worker = project.worker()
        assert project.launch("Root").wait(60)
        worker.terminate()
        assert worker.wait(60) == 0
    assert [len(project.lines(what)) for what in ("thread", "process", "exit")] == [1, 1, 1]


def test_a_task_may_leave_the_process_in_a_removed_folder(project):
    project.pipeline(
        ROOT
        + """
HOME = os.getcwd()
class First(Step):
    def output(self): return luigi.LocalTarget(f"{HOME}/First.out")
    def run(self):
        super().run()
        with tempfile.TemporaryDirectory() as folder: os.chdir(folder)
class Last(Step):
    def requires(self): return First()
"""
    )
    done = project.run_local("Root")
    assert done.returncode == 0 and project.has("Last.out"), done.stdout


def test_a_task_that_leaves_its_output_behind_is_told_so(project):
    project.pipeline(
        ROOT
        + """
class Last(Step):
    def run(self):
        super().run()
        os.chdir("/")
"""
    )
    project.write("luigi.cfg", "[swfscheduler]\nlate-output-sec = 0.1\n")
    assert "Last.out not found. It has changed the working" in project.run_local("Root").stdout
