"""Waits through real workers, with the test kit skipping them, and under plain Luigi."""

from pathlib import Path

import boto3
import luigi
import pytest
import wait_tasks as tasks
from harness import every
from moto.athena.models import QueryResults, athena_backends
from moto.server import ThreadedMotoServer
from wait_tasks import calls

from luigi_swf import JobFailed, testing
from luigi_swf.examples.athena import Query

HOUR = 3600


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_data_that_never_comes_fails_in_one_attempt():
    workflow = testing.run(task := tasks.Vendor())
    (error,) = workflow.errors(task)
    assert error.startswith("Missing external data") and "vendor.csv" in error
    assert (workflow.attempts(task), workflow.elapsed // HOUR) == (1, 6)


def test_only_job_failed_spends_a_retry_and_changes_the_token():
    workflow = testing.run(task := tasks.Spark("throttle RUNNING fail fail yes"))
    first, second = calls("submit")
    assert first != second == Path("spark.out").read_text()
    assert (workflow.errors(task), workflow.attempts(task)) == (["JobFailed: out of memory"], 2)


def test_a_timeout_cancels_the_job():
    workflow = testing.run(task := tasks.Spark("no no no no yes"))
    assert calls("cancel") == calls("submit")[:1] and workflow.wait().succeeded
    assert "has passed swf_wait_timeout (4 h), and was cancelled" in workflow.errors(task)[0]


def test_without_cancel_a_timeout_is_final():
    (error,) = testing.run(task := tasks.Unstoppable()).errors(task)
    (token,) = calls("submit")
    assert token in error and "may still be running" in error


def test_bad_handles_are_shown_and_bad_classes_are_refused():
    errors = "\n".join(testing.run(tasks.BadHandles()).wait().errors.values())
    assert len(calls("submit")) == errors.count("['job-17', ") == 2
    said = ("is no JSON", "is over 8,000", "list SwfExternalJob before", "only an ExternalTask")
    assert every(text in errors for text in said)


def test_plain_luigi_submits_sleeps_and_polls():
    assert luigi.build([tasks.Quick("no throttle yes")], local_scheduler=True)
    assert calls("poll") == 3 * calls("submit") == 3 * [Path("spark.out").read_text()]
    with pytest.raises(JobFailed):
        tasks.Quick("fail").run()
    with pytest.raises(TimeoutError):
        tasks.Impatient().run()
    assert calls("cancel") == calls("submit")[-1:]


def test_the_athena_example(monkeypatch):
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    try:
        url = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        monkeypatch.setenv("AWS_ENDPOINT_URL_ATHENA", url)
        monkeypatch.setattr(boto3, "DEFAULT_SESSION", session := boto3.Session())
        rows = [{"Data": [{"VarCharValue": name}, {}]} for name in ("city", "Oslo, NO")]
        queued = athena_backends["123456789012"]["us-east-1"].query_results_queue
        queued.append(QueryResults(rows=rows, column_info=[]))
        query = Query(sql="SELECT city FROM shops", results="s3://results/")
        assert testing.run(query).wait().succeeded
        assert Path(query.output().path).read_text() == 'city,\n"Oslo, NO",\n'
        sent = []
        event = "provide-client-params.athena.StartQueryExecution"
        session.events.register(event, lambda params, **_: sent.append(params))
        query.cancel(handle := query.submit("t" * 32))
        assert sent[0]["ClientRequestToken"] == "t" * 32
        with pytest.raises(JobFailed, match="CANCELLED"):
            query.poll(handle)
    finally:
        server.stop()
