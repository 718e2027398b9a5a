"""Settings and signals that users of the `luigi` command rely on."""

import signal

import pytest
from harness import eventually, is_gone

ENDINGS = """
    class Fails(Step):
        def work(self): raise ValueError
    class Absent(luigi.ExternalTask):
        def output(self): return luigi.LocalTarget("absent")
    class Broken(Step):
        def requires(self): raise KeyError
    class Both(luigi.WrapperTask):
        def requires(self): return Fails(), Absent()
"""


@pytest.mark.parametrize(
    ("args", "status"),
    [
        (["Fails"], 30),
        (["Absent"], 1),
        (["Absent", "--retcode-not-run=7"], 7),
        (["Absent", "--retcode-missing-data=0"], 0),
        (["Broken", "--retcode-scheduling-error=35"], 35),
        (["Both", "--retcode-missing-data=40"], 40),
    ],
)
def test_retcodes(project, args, status):
    project.pipeline(ENDINGS)
    project.write("luigi.cfg", "[retcode]\r\nTask_Failed = 30 \r\n")
    assert project.run_local(*args).returncode == status


@pytest.mark.parametrize("is_local", [True, False])
def test_sigusr1_lets_running_tasks_finish(project, is_local):
    project.pipeline(
        """
        class First(Step):
            def work(self): wait_for("go")
        class Root(Step):
            def requires(self): return First()
        """
    )
    if is_local:
        process = project.spawn("run", "--local", "--module", "flow", "Root")
    else:
        (process,) = project.cluster(slots=1)
        project.launch("Root")
    eventually(lambda: project.lines("First"))
    process.send_signal(signal.SIGUSR1)
    eventually(lambda: "raining" in process.output())
    project.write("go", "")
    assert process.wait(60) == is_local
    assert project.has("First.out") and not project.has("Root.log")


def test_a_time_limit_sends_sigterm_and_then_kills(project):
    project.pipeline(
        """
        class Root(Step):
            swf_start_to_close_timeout = 3
            def work(self):
                signal.signal(signal.SIGTERM, lambda *_: note("terminated", os.getpid()))
                wait_for("never")
        """
    )
    assert project.run_local("Root").returncode == 1
    (pid,) = project.lines("terminated")
    assert is_gone(pid)


def test_an_output_may_show_late(project):
    project.pipeline(
        """
        class Upload(Step):
            def complete(self):
                if super().complete():
                    note("looked")
                return count("looked") > 3
        class Root(Step):
            def requires(self): return Upload()
        """
    )
    assert project.run_local("Root").returncode == 0


def test_logging_from_toml_or_a_file(project):
    project.pipeline(
        """
        import logging
        class Root(luigi.Task):
            def run(self): logging.getLogger("billing").info("charged")
        """
    )
    assert "charged" not in project.run_local("Root").stdout
    project.write("luigi.toml", '[logging]\nlevel = "INFO"\n')
    project.env["LUIGI_CONFIG_PARSER"] = "toml"
    assert "INFO billing: charged" in project.run_local("Root").stdout
    project.write(
        "luigi.toml",
        """
        [logging]
        version = 1
        handlers.audit = {class = "logging.FileHandler", filename = "toml.log"}
        loggers.billing = {handlers = ["audit"], level = "INFO"}
        """,
    )
    project.run_local("Root")
    project.write(
        "logging.ini",
        "[loggers]\nkeys=root\n[handlers]\nkeys=file\n[formatters]\nkeys=\n[logger_root]\n"
        "level=INFO\nhandlers=file\n[handler_file]\nclass=FileHandler\nargs=('ini.log',)\n",
    )
    project.run_local("Root", "--logging-conf-file", "logging.ini")
    assert project.lines("toml") == ["charged"] and "charged" in project.lines("ini")


def test_settings_that_we_ignore_get_one_warning(project):
    project.pipeline("class Root(Step):\n    disable_window = 60")
    project.write("luigi.cfg", "[worker]\ntask_limit = 5\nkeep_alive = true\n[task_history]\n")
    said = project.run_local("Root", "--assistant").stdout
    (warning,) = [line for line in said.splitlines() if line.startswith("Warning")]
    assert warning.endswith(
        ": [core] assistant, [worker] task_limit, [task_history], Root.disable_window"
    )
