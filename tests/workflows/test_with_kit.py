"""Retries, signals and tolerance through real workers, with the test kit skipping the waits."""

from pathlib import Path

import kit_tasks as tasks
import luigi
import pytest

from luigi_swf import testing

HOUR = 3600
pytestmark = pytest.mark.filterwarnings("ignore:Parameter .* is not of type string")


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_backoff_doubles_up_to_its_cap():
    task = tasks.Patient(works_on=5)
    workflow = testing.run(task)
    assert workflow.wait().succeeded
    assert (workflow.state(task), workflow.attempts(task)) == ("done", 5)
    assert workflow.errors(task) == [f"ConnectionError: run {n} failed" for n in (1, 2, 3, 4)]
    assert workflow.elapsed // HOUR == 6 + 12 + 20 + 20
    assert Path("flaky.out").read_text() == workflow.execution.runId


def test_a_long_delay_is_not_cut_by_the_default_cap():
    assert testing.run(tasks.Daily(works_on=2)).elapsed // HOUR == 24


def test_retries_run_out():
    task = tasks.Patient(works_on=99)
    workflow = testing.run(task)
    outcome = workflow.wait()
    assert (outcome.status, outcome.reason) == ("failed", f"Task(s) failed: {task.task_id}")
    assert outcome.errors == {task.task_id: "ConnectionError: run 6 failed"}
    assert not outcome


def test_endless_retries_back_off_by_themselves():
    workflow = testing.run(tasks.Stubborn(works_on=15))
    assert workflow.attempts("Stubborn") == 15
    assert workflow.elapsed // 600 == (sum(2**n for n in range(12)) + 2 * HOUR) // 600


def test_listed_exceptions_are_not_retried():
    workflow = testing.run(tasks.Picky(works_on=2))
    assert (workflow.state("Picky"), workflow.attempts("Picky")) == ("failed", 1)


def test_retry_signal_cuts_a_wait_short():
    with testing.start(tasks.Daily(works_on=2)) as workflow:
        workflow.wait_for("Daily", "backoff")
        workflow.signal("retry", " Daily(name=flaky, works_on=2) \r\n")
        assert workflow.wait().succeeded
    assert workflow.elapsed < HOUR


def test_retry_window_lets_a_failure_be_retried():
    with testing.start(tasks.After()) as workflow:
        workflow.wait_for("After", "blocked")
        Path("fixed").touch()
        workflow.retry("Flaky")
        assert workflow.wait().succeeded
    assert (workflow.attempts("Flaky"), workflow.attempts("After")) == (2, 1)


def test_mark_done_lets_dependants_go_on():
    with testing.start(tasks.After()) as workflow:
        workflow.wait_for("Flaky", "failed")
        workflow.signal("retry")
        workflow.signal("mark-done", "Nobody")
        workflow.mark_done("Flaky")
        outcome = workflow.wait()
    assert outcome.skipped_tasks == [tasks.Flaky(works_on=99).task_id]
    assert Path("after.out").exists() and not Path("flaky.out").exists()


def test_retry_window_ends():
    workflow = testing.run(tasks.After())
    assert (workflow.wait().status, workflow.elapsed // HOUR) == ("failed", 8)


def test_external_data_is_waited_for():
    with testing.start(tasks.Import()) as workflow:
        workflow.wait_for("Vendor", "backoff")
        Path("vendor.csv").touch()
        assert workflow.wait().succeeded
    assert workflow.errors("Vendor") == ["Missing external data: vendor.csv not found"]


@pytest.mark.parametrize("tolerance", [3, 0.4])
def test_failures_within_the_tolerance(tolerance):
    root = tasks.Gather(3, tolerance)
    outcome = testing.run(root).wait()
    dead = [root.part(n).task_id for n in (0, 1, 5)]
    assert outcome.succeeded
    assert sorted(outcome.skipped_tasks) == dead == Path("gathered.out").read_text().split()


@pytest.mark.parametrize("tolerance", [2, 0.3])
def test_failures_past_the_tolerance(tolerance):
    workflow = testing.run(tasks.Gather(3, tolerance))
    assert (workflow.wait().status, workflow.state("Gather")) == ("failed", "blocked")
    assert not Path("gathered.out").exists()


def test_tolerance_covers_what_lies_below_and_only_the_tolerant_task():
    workflow = testing.run(tasks.Both())
    assert workflow.state("AboveLenient") == "done"
    assert workflow.state("After(name=strict)") == "blocked"
    assert workflow.wait().status == "failed"


def test_cancel_and_timeouts_of_the_kit():
    with testing.start(tasks.Slow()) as workflow:
        workflow.wait_for("Slow", "running")
        with pytest.raises(TimeoutError, match="'running': 1"):
            workflow.wait(timeout=0)
        with pytest.raises(TimeoutError):
            workflow.execution.wait(timeout=0)
        with pytest.raises(LookupError):
            workflow.state("Quick")
        workflow.cancel()
        assert workflow.wait().status == "cancelled"
        with pytest.raises(AssertionError, match="cancelled"):
            workflow.wait_for("Slow", "done")


def test_a_root_that_workers_cannot_import_says_so():
    class Inner(luigi.Task):
        pass

    (error,) = testing.run(Inner()).wait().errors.values()
    assert "cannot import" in error


def test_each_task_list_has_a_worker_of_its_own():
    lists = {"default": {}, "db": {"SECRET_FOLDER": "vault"}}
    (error,) = testing.run(tasks.Nosy(), task_lists=lists).wait().errors.values()
    assert error == "KeyError: 'SECRET_FOLDER'"
    workflow = testing.run(tasks.Polite(), task_lists=lists)
    assert workflow.wait().succeeded and workflow.task_list(tasks.OnDatabase()) == "db"


def test_a_list_without_a_worker_fails_the_test():
    with pytest.raises(AssertionError, match="is on the task list 'db'"):
        testing.run(tasks.Polite(), task_lists=["default", "database"])


def test_by_default_every_list_gets_a_worker(monkeypatch):
    monkeypatch.setenv("SECRET_FOLDER", "vault")
    assert testing.run(tasks.Polite()).wait().succeeded


@pytest.mark.parametrize("send_mail", [False, True])
def test_the_kit_sends_nothing_out(project, webhook, send_mail):
    project.pipeline(
        f"""
        from luigi_swf.notify import Callback, Webhook
        HOOK = Webhook({webhook.url!r}, on="success")
        SITE = [HOOK, Callback(lambda _: note("called", "the site's"), on="success")]
        class Root(Step):
            swf_notifications = [HOOK, Callback(lambda _: note("called", "its own"), on="success")]
            swf_wf_notifications = HOOK
        """
    )
    project.write("luigi.cfg", "[swfscheduler]\nnotifications = flow:SITE\n")
    test = f"import flow; from luigi_swf import testing; testing.run(flow.Root(), 1, {send_mail})"
    done = project.call("python", "-c", test)
    assert (done.returncode, webhook.posts, project.lines("called")) == (0, [], ["its own"])
