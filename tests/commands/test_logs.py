import os
import time

import boto3
import pytest
from harness import eventually, every
from moto.server import ThreadedMotoServer

TALKS = """
    import logging
    class Quiet(Step): pass
    class Talks(Step):
        def requires(self): return Quiet()
        def work(self):
            print("to stdout")
            logging.getLogger("mine").warning("to logging")
            subprocess.run(["sh", "-c", "echo from a child >&2"])
    class Fails(Step):
        def work(self): raise KeyError("the key")
"""


def logs_in(project, place):
    project.write("luigi.cfg", f"[swfscheduler]\ntask-log-dir={place}\n")


@pytest.fixture
def s3(project):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    url = project.env["AWS_ENDPOINT_URL_S3"] = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    yield boto3.Session().client("s3", endpoint_url=url)
    server.stop()


def test_logs_go_to_s3_and_are_read_from_there(project, s3):
    s3.create_bucket(Bucket="task-logs")
    project.pipeline(TALKS)
    logs_in(project, "s3://task-logs/nightly/")
    assert project.run_local("Talks").returncode == 0

    done = project.cli("logs", "--local", "Talks", "Talks")

    assert done.returncode == 0
    assert every(text in done.stdout for text in ("to stdout", "to logging", "from a child"))
    (stored,) = s3.list_objects_v2(Bucket="task-logs")["Contents"]
    assert stored["Key"].startswith("nightly/local/Talks_")
    assert not list(project.path.rglob("*.attempt.log"))
    quiet = project.cli("logs", "--local", "Talks", "Quiet")
    assert quiet.returncode == 0 and "printed nothing" in quiet.stdout


def test_a_missing_bucket_does_not_fail_the_task(project, s3):
    project.pipeline(TALKS)
    logs_in(project, "s3://no-such-bucket")

    run = project.run_local("Talks")

    assert run.returncode == 0 and "Cannot store the log" in run.stdout
    done = project.cli("logs", "--local", "Talks", "Talks")
    assert done.returncode == 1 and "NoSuchBucket" in done.stdout


def test_a_folder_that_cannot_be_made_does_not_fail_the_task(project):
    project.pipeline(TALKS)
    logs_in(project, "flow.py/logs")

    run = project.run_local("Talks")

    assert run.returncode == 0 and "Cannot write the log" in run.stdout
    assert project.has("Talks.out")


def test_a_path_in_the_history_is_shown_but_never_opened(project):
    project.pipeline(TALKS)
    logs_in(project, "theirs")
    project.run_local("Fails")
    (log,) = project.path.glob("theirs/**/*.attempt.log")
    log.write_text("not for this reader")
    logs_in(project, "ours")

    done = project.cli("logs", "--local", "Fails", "Fails")

    assert done.returncode == 1 and f"wrote it to {log}" in done.stdout
    assert "not for this reader" not in done.stdout and "KeyError: 'the key'" in done.stdout


def test_workers_delete_only_their_own_old_logs(project):
    project.write("luigi.cfg", "[swfscheduler]\ntask-log-dir=logs\ntask-log-retention-days=2\n")
    ages = {"a/old.attempt.log": 3, "b/new.attempt.log": 1, "b/notes.txt": 3}
    for name, days in ages.items():
        project.write(f"logs/test/Flow/{name}", "text")
        os.utime(project.path / "logs/test/Flow" / name, (time.time() - days * 86_400,) * 2)
    project.server()

    project.worker()

    eventually(lambda: not project.has("logs/test/Flow/a"))
    assert sorted(os.listdir(project.path / "logs/test/Flow/b")) == ["new.attempt.log", "notes.txt"]
