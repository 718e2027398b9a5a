"""With `swf_wf_reuse_process`, a slot's tasks share an interpreter, as under Luigi's one worker."""

import pytest
from harness import eventually, is_gone

ROOT = """
import threading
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
    eventually(lambda: len(set(project.lines("pids"))) == 2)
    if how == "kill":
        worker.kill()
    else:
        execution.request_cancel()
        assert execution.wait(60).status == "cancelled" and len(project.lines("cleaned")) == 2
    eventually(lambda: {*map(is_gone, project.lines("pids"))} == {True})
