"""Several workflows through real processes: one run of a task, shared resources, and skips."""

import glob
import json
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
from contextlib import closing

import psycopg2
import pytest
from harness import DOMAIN, events, eventually, every, is_gone

SHARED = """
    class Load(Step):
        def run(self):
            note("Load", os.getpid())
            with open("Load.out", "w") as out:
                print("half", file=out, flush=True)
                wait_for(f"go{count('Load')}")
                assert not os.path.exists(f"fail{count('Load')}")
                print("whole", file=out)
    class Report(Step):
        n = luigi.IntParameter()
        def requires(self): return Load()
        def work(self): return self.input().open().read().split()
    class Yields(Report):
        requires = Step.requires
        def run(self): self.save((yield Load()).open().read().split())
    class Delegate(luigi.Task):
        def requires(self): return Load()
        def complete(self): return Load().complete()
    class Delegates(Report):
        def requires(self): return Delegate()
        def work(self): return Load().output().open().read().split()
    class Missing(luigi.WrapperTask):
        def requires(self): return [] if Load().complete() else Load()
    class Ranges(Delegates):
        def requires(self): return Missing()
"""


def status(project, workflow):
    return json.loads(project.cli("status", "--domain", DOMAIN, "--json", workflow).stdout)


def load_in(shown):
    return next((each for each in shown["tasks"] if each["family"] == "Load"), {})


def waits_for(project, workflow):
    return (load_in(status(project, workflow)).get("wait") or {}).get("text", "")


@pytest.fixture
def postgres():
    """Yield the port of a server of our own. It refuses to run as root."""
    programs = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or [shutil.which("initdb")]
    if not programs[-1]:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PostgreSQL is not installed")
    folder, user = (
        os.path.dirname(programs[-1]),
        pwd.getpwnam("nobody") if not os.getuid() else None,
    )
    with tempfile.TemporaryDirectory() as data, socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()
        as_user = {"cwd": data}
        if user:
            os.chown(data, user.pw_uid, user.pw_gid)
            as_user["user"] = user.pw_uid
        setup = [f"{folder}/initdb", "-D", "db", "-U", "etl", "-A", "trust", "--no-sync"]
        subprocess.run(setup, check=True, capture_output=True, **as_user)
        serve = [f"{folder}/postgres", "-D", "db", "-h", "127.0.0.1", "-p", str(port), "-k", ""]
        with subprocess.Popen(serve, stderr=subprocess.DEVNULL, **as_user) as server:
            try:
                is_ready = [f"{folder}/pg_isready", "-q", "-h", "127.0.0.1", "-p", str(port)]
                eventually(lambda: not subprocess.call(is_ready))
                yield port
            finally:
                server.send_signal(signal.SIGINT)


def test_three_workflows_load_a_postgres_table_once(project, postgres):
    project.pipeline(
        f"""
        from luigi.contrib.postgres import CopyToTable
        class Load(CopyToTable):
            host, port, database, user, password = "127.0.0.1", {postgres}, "postgres", "etl", ""
            table, columns = "sales", [("n", "INT")]
            def rows(self):
                note("Load")
                wait_for("go")
                return [(n,) for n in range(100)]
        class Report(Step):
            n = luigi.IntParameter()
            def requires(self): return Load()
        """
    )
    project.cluster("default", "default", slots=2)
    executions = [project.launch("Report", "--n", str(n)) for n in range(3)]
    ids = [each.workflowId for each in executions]
    eventually(lambda: sum("for the workflow" in waits_for(project, each) for each in ids) == 2)
    project.write("go", "")
    assert every(each.wait(60) for each in executions)
    with closing(
        psycopg2.connect(host="127.0.0.1", port=postgres, user="etl", dbname="postgres")
    ) as db:
        cursor = db.cursor()
        cursor.execute("SELECT count(*) FROM sales")
        assert cursor.fetchone() == (100,)
    ran_in = [load_in(project.closed_status(each))["ran_in"] for each in ids]
    assert ran_in.count(ids[ran_in.index(None)]) == 2 and project.lines("Load") == ["ran"]
    assert "broker" not in project.cli("list", "--domain", DOMAIN).stdout


def test_two_local_runs_and_a_file_that_is_half_written(project):
    project.pipeline(SHARED)
    run = ("run", "--local", "--module", "flow")
    first = project.spawn(*run, "Report", "--n", "1")
    eventually(lambda: project.read("Load.out"))
    second = project.spawn(*run, "Report", "--n", "2")
    eventually(lambda: "Waiting for the workflow Report_1_" in second.output())
    assert "waits for the workflow Report_1_" in project.cli("status", "--local", "Report_2").stdout
    project.write("go1", "")
    assert (first.wait(60), second.wait(60)) == (0, 0)
    assert project.read("Report-2.out") == "['half', 'whole']" and len(project.lines("Load")) == 1


def test_a_yielded_task_runs_once(project):
    project.pipeline(
        """
        class Load(Step):
            def work(self): wait_for("go")
        class Report(Step):
            n = luigi.IntParameter()
            def run(self): self.save((yield Load()).exists())
        """
    )
    project.cluster()
    first = project.launch("Report", "--n", "1")
    eventually(lambda: project.lines("Load"))
    second = project.launch("Report", "--n", "2")
    eventually(lambda: first.workflowId in waits_for(project, second.workflowId))
    project.write("go", "")
    assert first.wait(60) and second.wait(60) and project.lines("Load") == ["ran"]


def test_a_yield_does_not_take_a_file_that_is_half_written(project):
    project.pipeline(SHARED)
    project.cluster()
    first = project.launch("Report", "--n", "1")
    eventually(lambda: project.read("Load.out"))
    second = project.launch("Yields", "--n", "2")
    eventually(lambda: first.workflowId in waits_for(project, second.workflowId))
    project.write("go1", "")
    assert first.wait(60) and second.wait(60)
    assert project.read("Yields-2.out") == "['half', 'whole']" and len(project.lines("Load")) == 1


@pytest.mark.parametrize("root", ["Report", "Yields", "Delegates", "Ranges"])
def test_starting_again_does_not_trust_what_a_failed_attempt_left(project, root):
    project.pipeline(SHARED)
    for name in ("go1", "fail1", "go2"):
        project.write(name, "")
    assert project.run_local(root, "--n", "1").returncode == 1
    assert project.cli("retry", "--local", root).returncode == 0
    assert project.read(f"{root}-1.out") == "['half', 'whole']"


def test_a_worker_comes_back_to_a_list_whose_task_gave_way(project):
    project.pipeline(
        """
        class Gate(Step):
            def work(self): wait_for("go")
        class Report(Step):
            resources = {"db": 1}
            def requires(self): return Gate()
        class Score(Report):
            swf_task_list, priority = "gpu", 1
        class Root(Step):
            def requires(self): return Score(), Report()
        """
    )
    _, gpu = project.cluster("default", "gpu")
    execution = project.launch("Root")
    eventually(lambda: status(project, "Root")["counts"] == {"waiting": 3, "running": 1})
    gpu.terminate()
    gpu.wait(60)
    project.write("go", "")
    eventually(lambda: project.has("Report.out"))
    project.worker("gpu")
    assert execution.wait(60) and not events(execution, "ActivityTaskTimedOut")


@pytest.mark.parametrize("ending", ["fail", "cancel", "terminate"])
def test_a_waiter_takes_over_and_never_overlaps(project, ending):
    project.pipeline(SHARED)
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 8\n")
    project.cluster()
    first = project.launch("Report", "--n", "1")
    eventually(lambda: project.read("Load.out"))
    second = project.launch("Report", "--n", "2")
    eventually(lambda: first.workflowId in waits_for(project, second.workflowId))
    if ending == "fail":
        project.write("fail1", "")
        project.write("go1", "")
    else:
        project.cli(ending, "--domain", DOMAIN, first.workflowId)
    eventually(lambda: len(project.lines("Load")) == 2)
    assert is_gone(project.lines("Load")[0])
    project.write("go2", "")
    assert second.wait(60) and project.read("Report-2.out") == "['half', 'whole']"


def test_terminate_and_retry(project):
    project.pipeline(SHARED)
    project.cluster()
    project.launch("Report", "--n", "1")
    eventually(lambda: project.read("Load.out"))
    project.write("go2", "")
    project.cli("terminate", "--domain", DOMAIN, "Report")
    project.cli("retry", "--domain", DOMAIN, "Report")
    eventually(lambda: len(project.lines("Load")) == 2)
    assert is_gone(project.lines("Load")[0])
    assert eventually(lambda: project.read("Report-1.out")) == "['half', 'whole']"


def test_resources_count_across_the_domain_and_can_be_set(project):
    def resources(*args):
        return project.cli("resources", *args, "--domain", DOMAIN).stdout

    def counts():
        (db,) = json.loads(resources("--json"))
        return db["limit"], db["source"], len(db["holders"]), len(db["waiters"])

    project.pipeline(
        """
        class Query(Step):
            n = luigi.IntParameter()
            resources = {"db": 1}
            def work(self):
                note("started")
                wait_for("go")
        class Group(luigi.WrapperTask):
            n = luigi.IntParameter()
            def requires(self): return [Query(10 * self.n + n) for n in range(2)]
        """
    )
    project.write("luigi.cfg", "[resources]\ndb = 2\n")
    project.cluster(slots=6)
    executions = [project.launch("Group", "--n", str(n)) for n in range(3)]
    eventually(lambda: counts() == (2, "config", 2, 4))
    assert "did you mean 'db'" in resources("set", "DB", "3")
    assert "is now 3" in resources("set", " db", "3")
    eventually(lambda: counts() == (3, "set", 3, 3) and len(project.lines("started")) == 3)
    assert "db: 3 of 3 in use (set by hand)" in resources()
    resources("set", "db", "0")
    eventually(lambda: every(":0.0}" in str(each.history()) for each in executions))
    project.write("go", "")
    eventually(lambda: counts() == (0, "set", 0, 3))
    assert len(project.lines("started")) == 3
    resources("unset", "db")
    assert every(each.wait(60) for each in executions)
    assert "has not been set" in resources("unset", "db")


@pytest.mark.parametrize(
    "trouble",
    ["raise ValueError('refusing to publish')", "time.sleep(60)", "os._exit(1)"],
)
def test_a_retry_runs_although_an_output_exists(project, trouble):
    project.pipeline(
        f"""
        class Root(Step):
            swf_retries, worker_timeout = 1, 2
            def run(self):
                note("Root")
                self.save(count("Root"))
                if count("Root") == 1:
                    {trouble}
        """
    )
    assert project.run_local("Root").returncode == 0 and project.read("Root.out") == "2"


def test_an_attempt_that_is_reported_too_late_is_not_repeated(project):
    project.pipeline("class Root(Step):\n    def work(self): wait_for('go')")
    project.write("luigi.cfg", "[swfscheduler]\nworker-lost-timeout = 4\n")
    project.server()
    project.decider()
    deciders, worker = project.processes[1:], project.worker()
    execution = project.launch("Root")
    eventually(lambda: project.lines("Root"))
    for each in (*deciders, worker):
        each.send_signal(signal.SIGSTOP)
    project.write("go", "")
    eventually(lambda: "ActivityTaskTimedOut" in str(execution.history()))
    worker.send_signal(signal.SIGCONT)
    eventually(lambda: "luigi-swf.late" in str(execution.history()))
    for each in deciders:
        each.send_signal(signal.SIGCONT)
    assert execution.wait(60) and project.lines("Root") == ["ran"]


def test_a_wrapper_waits_for_no_one_list_and_flags_limit_a_run(project):
    def scheduled_reports():
        scheduled = events(execution, "ActivityTaskScheduled")
        return [each for each in scheduled if "Report" in each["activityId"]]

    project.pipeline(
        """
        class Score(Step):
            swf_task_list = "gpu"
        class Report(Step):
            n = luigi.IntParameter()
        class Root(luigi.WrapperTask):
            swf_wf_priority, swf_wf_max_running = 7, 9
            def requires(self): return Score(), Report(1), Report(2)
        """
    )
    project.cluster()
    execution = project.launch("Root", "--max-running", "1")
    eventually(lambda: project.has("Report-1.out") and project.has("Report-2.out"))
    eventually(lambda: len(scheduled_reports()) >= 2)
    reports = scheduled_reports()
    assert [int(each["taskPriority"]) // 100 for each in reports] == [7, 7]
    assert len({each["decisionTaskCompletedEventId"] for each in reports}) == 2


def test_twelve_interleaved_workflows_import_the_pipeline_once_each(project):
    project.pipeline(
        """
        if "luigi_swf.worker.host.main" in sys.modules:
            note("imports")
        class Link(Step):
            flow, n = luigi.IntParameter(), luigi.IntParameter()
            def requires(self): return [Link(self.flow, self.n - 1)] if self.n else []
        if __name__ == "__main__":
            import flow, luigi_swf
            roots = [flow.Link(n, 5) for n in range(12)]
            runs = [luigi_swf.LuigiSwfExecutor("test", "1", root).execute() for root in roots]
            note("launched")
            assert [run.wait(150).status for run in runs] == ["completed"] * 12
        """
    )
    project.server()
    project.decider()
    launcher = project.start("python", "flow.py")
    eventually(lambda: project.lines("launched"))
    project.worker()
    assert launcher.wait(150) == 0 and len(project.lines("imports")) == 12
