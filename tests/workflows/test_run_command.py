"""`luigi-swf run` as people use it."""

import os
import pty
import subprocess

import pytest
from harness import eventually

EXAMPLES = "luigi_swf.examples"


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ("--local --module flow Rot", "No task Rot. Did you mean"),
        ("--local --module flwo Root", "No module named 'flwo'"),
        ("--local --module flow", "No task specified"),
        ("--local --module flow Root", "requires the 'n' parameter"),
        ("--local --module flow Root --n x", "--n: ValueError: invalid literal"),
        ("--local --module flow Root --n 1 --colour red", "unrecognized arguments: --colour"),
        ("--local --workers 0 --module flow Root --n 1", "--workers: must be a whole number"),
        ("--local --detach --module flow Root --n 1", "--detach needs daemons"),
        ("--module flow Root --n 1", "no SWF domain"),
        ("--domain a/b --module flow Root --n 1", "does not allow the domain name"),
        ("--local --module flow Bad", "Bad__99914b932b: swf_retries must be a whole number"),
    ],
)
def test_a_mistake_gets_one_line(project, args, message):
    project.pipeline(
        """
        class Root(Step):
            n = luigi.IntParameter()
        class Bad(Step):
            swf_retries = "3"
        """
    )
    done = project.cli("run", *args.split())
    assert (done.returncode, done.stdout.count("\n")) == (2, 1), done.stdout
    assert message in done.stdout
    assert not project.survivors()


@pytest.mark.parametrize(
    ("keys", "message"),
    [("", "no AWS credentials"), ("wrong", "StartWorkflowExecution was refused")],
)
def test_bad_credentials_get_one_line(project, keys, message):
    project.pipeline("class Root(Step): pass")
    project.server()
    env = {"AWS_ACCESS_KEY_ID": keys, "AWS_SECRET_ACCESS_KEY": keys}
    done = project.cli("run", "--domain", "d", "--module", "flow", "Root", **env)
    assert (done.returncode, done.stdout.count("\n")) == (2, 1) and message in done.stdout


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("swf_retry_delay = -1", "Dep__99914b932b: swf_retry_delay must be seconds"),
        ("swf_task_list = 'a:b'", "swf_task_list must be a name"),
        ("swf_heartbeat_timeout = 0", "swf_heartbeat_timeout must be seconds"),
        ("swf_no_retry_on = ['OSError']", "swf_no_retry_on must be an exception class"),
        ("swf_tolerate_failures = 1.5", "swf_tolerate_failures must be a count"),
        ("swf_retry_backoff = 0.5", "swf_retry_backoff must be a factor"),
        ("swf_retries = property(lambda self: self.typo)", "swf_retries raised AttributeError"),
        ("resources = {'gpu': 2}", "It needs 2 of 'gpu', but [resources] allows 1"),
        ("requires = lambda self: Root()", "Dependency cycle: Root() -> Dep() -> Root()"),
        ("requires = lambda self: luigi.LocalTarget('x')", "wrap a Target in an ExternalTask"),
        ("run = None", "Missing external data: Dep.out not found"),
        ("run = lambda self: None", "run() finished, but the task is not complete: Dep.out"),
        ("def run(self): yield Root()", "Dependency cycle: Dep() -> Root() -> Dep()"),
        ("def run(self): yield 5", "run() must yield tasks"),
        ("def run(self): os.kill(os.getpid(), 9)", "died unexpectedly with exit code -9"),
        ("def run(self): os.kill(os.getpid(), 15)", "died unexpectedly with exit code -15"),
        ("def run(self): raise OSError('\\x1b[2J')", "OSError: \\x1b[2J"),
    ],
)
def test_a_faulty_task_fails_with_its_cause(project, source, message):
    project.pipeline(
        f"""
        class Dep(Step):
            {source}
        class Root(Step):
            def requires(self): return Dep()
        """
    )
    done = project.run_local("Root")
    assert done.returncode == 1 and message in done.stdout, done.stdout
    assert "\x1b" not in done.stdout
    assert not project.has("Dep.log") and not project.has("Root.log")


def test_an_unknown_attribute_is_a_warning(project):
    project.pipeline("class Root(Step):\n    swf_retry = 3")
    done = project.run_local("Root")
    assert done.returncode == 0 and "Root.swf_retry is not" in done.stdout


def test_planning_that_raises_is_retried(project):
    project.pipeline(
        """
        class Dep(Step): pass
        class Root(Step):
            swf_retries = 2
            def requires(self):
                note("asked")
                if count("asked") < 4:
                    raise OSError("the catalogue is down")
                return Dep()
        """
    )
    assert project.run_local("Root").returncode == 0
    assert project.lines("Dep") == project.lines("Root") == ["ran"]


def test_tasks_see_the_users_environment_in_a_fresh_interpreter(project):
    project.pipeline(
        """
        class Root(Step):
            def work(self):
                names = [n for n in os.environ if n.startswith(("AWS_", "PYTHONHASH"))]
                return {n: os.environ[n] for n in sorted(names)}, "botocore" in sys.modules
        """
    )
    project.env["AWS_PROFILE"] = "does-not-exist"
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION"):
        del project.env[name]
    assert project.run_local("Root").returncode == 0
    wanted = {name: project.env[name] for name in sorted(project.env) if name.startswith("AWS_")}
    assert project.read("Root.out") == repr((wanted, False))


GATED = """
    class First(Step): pass
    class Root(Step):
        n = luigi.IntParameter(default=0)
        def requires(self): return First()
        def work(self): wait_for(f"go{self.n}")
"""


def test_the_same_command_works_after_kill_9(project):
    project.pipeline(GATED)
    run = project.spawn("run", "--local", "--module", "flow", "Root")
    eventually(lambda: project.lines("Root-0"))
    twin = project.spawn("run", "--local", "--module", "flow", "Root")
    eventually(lambda: "Run id" in twin.output())
    run.kill()
    assert twin.wait(60) == 1 and "the command that ran it was killed" in twin.output()
    eventually(lambda: not project.survivors())
    project.write("go0", "")
    assert project.run_local("Root").returncode == 0
    assert project.lines("First") == ["ran"]


def test_runs_in_one_folder_share_it(project):
    project.pipeline(GATED)
    command = ("run", "--local", "--module", "flow", "Root", "--n")
    first = project.spawn(*command, "1")
    eventually(lambda: project.lines("Root-1"))
    second, twin = project.spawn(*command, "2"), project.spawn(*command, "1")
    eventually(lambda: project.lines("Root-2") and "Run id" in twin.output())
    project.write("go1", "")
    assert (first.wait(60), twin.wait(60)) == (0, 0)
    project.write("go2", "")
    assert second.wait(60) == 0
    assert project.lines("Root-1") == ["ran"] and not project.survivors()


def test_a_terminal_gets_live_progress(project):
    project.pipeline(GATED)
    screen, terminal = pty.openpty()
    run = subprocess.Popen(
        ["luigi-swf", "run", "--local", "--module", "flow", "Root"],
        cwd=project.path,
        env=project.env | {"TERM": "xterm"},
        stdout=terminal,
    )
    os.close(terminal)
    shown = b""
    while b"Workflow completed" not in shown:
        shown += os.read(screen, 4096)
        if b"1 of 2: 1 running, 1 done" in shown:
            project.write("go0", "")
    assert run.wait(60) == 0
    os.close(screen)


def test_the_fetch_example_skips_dead_links(project):
    done = project.run_local("Index", "--pages", "20", module=f"{EXAMPLES}.fetch_pages")
    assert done.returncode == 0 and "Skipped:\n  Fetch_7_" in done.stdout
    lines = project.read("pages/index.txt").splitlines()
    assert [line for line in lines if "missing" in line] == ["7: missing", "13: missing"]
    assert lines[19] == "19: This is page 19"


def test_examples_run_under_plain_luigi(project):
    plain = ("luigi", "--local-scheduler", "--no-lock", "--module")
    project.call(*plain, f"{EXAMPLES}.task_basic", "NightlyReport", "--day", "2024-05-06")
    project.call(*plain, f"{EXAMPLES}.task_cancel", "Export", "--rows", "1")
    assert project.read("report/2024-05-06/summary.txt").startswith("Sales on 2024-05-06\nnorth")
    assert project.read("export-1.txt") == "row 0\n"


@pytest.mark.parametrize(
    ("name", "said"), [("task_basic", "completed"), ("task_cancel", "cancelled")]
)
def test_examples_run_as_scripts(project, name, said):
    project.write("luigi.cfg", "[swfscheduler]\ndomain: test\n")
    project.cluster()
    assert project.call("python", "-m", f"{EXAMPLES}.{name}").stdout.split()[-1] == said


def test_importing_us_loads_no_boto3(project):
    imports = "from luigi_swf import LuigiSwfExecutor, cw, notify; import sys"
    loaded = "print([name for name in ('botocore', 'jinja2') if name in sys.modules])"
    assert project.call("python", "-c", f"{imports}; {loaded}").stdout == "[]\n"


def test_a_task_runs_although_its_dependency_has_made_its_output(project):
    project.pipeline(
        """
        class Dep(Step):
            def run(self):
                self.save()
                pathlib.Path("Root.out").touch()
                os.chdir("/")
        class Root(Step):
            def requires(self): return Dep()
        """
    )
    done = project.run_local("Root")
    assert done.returncode == 0 and project.lines("Root") == ["ran"]


def test_status_puts_an_earlier_failure_under_its_own_attempt(project):
    project.pipeline(
        """
        class Root(Step):
            swf_retries = 1
            def work(self):
                assert count("Root") > 1
                wait_for("go")
        """
    )
    project.spawn("run", "--local", "--module", "flow", "Root")
    eventually(lambda: len(project.lines("Root")) == 2)
    shown = project.cli("status", "--local", "Root").stdout
    assert "attempt 1 on worker" in shown.partition("Failed earlier")[2]
