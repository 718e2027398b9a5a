"""Late data, outside jobs and the deadline, on the simulation's clock."""

import math

import pytest
from harness import every
from swfsim.clock import EPOCH
from swfsim.domain import DB, Domain
from swfsim.outside import late
from swfsim.pipeline import task
from swfsim.reading import jobs, mail, scheduled_at
from swfsim.reruns import OTHER_TEAM
from swfsim.shapes import chain
from swfsim.world import World

from luigi_swf._client.outcome import Outcome
from luigi_swf._protocol import names
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.plan import MUTEX, RESOURCE
from luigi_swf._state.execution.fold import replay
from luigi_swf._state.execution.tasks.unfinished import unfinished
from luigi_swf.decider.execution import decisions
from luigi_swf.decider.execution.reply import Reply

HOUR, WEEK = 3600, 7 * 86_400
TROUBLE = ("failure", "retry")
ONE_DB = ((RESOURCE + DB, 2),)


def job(name, *deps, **more):
    return task(name, *deps, **{"is_outside_job": True, "wait_interval": 10} | more)


def root(name, *deps):
    return task(name, *deps, family="Root", wrapper=True, does_nothing=True)


def fates(world):
    return [each.fate for each in world.outside.jobs.values()]


def test_a_wait_holds_no_slot_and_is_no_failure():
    data = late("data", 1000, wait_timeout=HOUR, notify=TROUBLE)
    world = World([root("root", "data", "other"), data, task("other")], workers=1).run()
    assert (world.status, mail(world), world.events("ActivityTaskFailed")) == ("Completed", [], [])
    assert scheduled_at(world, "other")[0] < 5
    assert scheduled_at(world, "data") == pytest.approx([1020], abs=2)


def test_at_its_timeout_it_fails_once_and_a_retry_waits_anew():
    data = late("data", 900, wait_timeout=500, wait_interval=HOUR, retries=5, notify=TROUBLE)
    world = World([data], settings=Settings(retry_window=100)).run(550)
    (notice,) = world.referee.mail
    assert notice["event"] == "failure" and notice["missing_data"]
    assert "after waiting for 8 min 20 s" in notice["exception"]
    world.signal("retry", "data")
    assert world.run().status == "Completed"


def test_a_waiter_on_a_dead_list_can_be_marked():
    tasks = [root("root", "data", "bad"), late("data", None, wait_timeout=HOUR)]
    world = World([*tasks, task("bad", script=["fail"])]).run(10)
    world.workers.absent_until["default"] = math.inf
    world.run(100).signal("mark-done", "data")
    assert world.run(10).status == "Failed"


def test_five_hundred_waiters_cost_a_few_activities_a_round():
    waiters = [late(f"data{n}", None, wait_timeout=HOUR) for n in range(500)]
    world = World([root("root", *(each.id for each in waiters)), *waiters]).run(290)
    looks = jobs(world, JobKind.LOOK)
    assert (len(looks), sum(len(look.tasks) for _, look in looks)) == (2 * 5, 500 * 5)
    assert jobs(world) == []


def test_waits_of_a_week_survive_rollovers():
    hourly = {"wait_timeout": WEEK, "wait_interval": 2 * HOUR}
    tasks = [late("never", None, **hourly), job("slow", job_seconds=WEEK - 3 * HOUR, **hourly)]
    world = World([root("root", "never", "slow"), *tasks], limits=Limits(history_events=300)).run()
    assert len(world.runs) > 5 and fates(world) == ["ok"]
    assert scheduled_at(world, "never") == pytest.approx([WEEK], abs=5)
    assert world.state().counts() == {"done": 1, "failed": 1, "blocked": 1}


def test_a_waiter_follows_another_workflows_success_at_once():
    domain = Domain([root("theirs", "t"), root("ours", "t"), task("t", seconds=50)], waits=True)
    domain.launch("ours", context=OTHER_TEAM)
    domain.launch("theirs", after=10)
    (done,) = domain.run().events("ours", "WorkflowExecutionCompleted")
    assert 60 < done.time - EPOCH < 65  # Its next look would have come at 90.


def test_a_job_keeps_its_mutex_but_no_slot():
    mutex = ((MUTEX + "m", 1),)
    tasks = [job("a", holds=mutex, priority=1), task("b", holds=mutex), task("c")]
    world = World([root("root", "a", "b", "c"), *tasks], workers=1).run()
    assert scheduled_at(world, "c")[0] < 5 and scheduled_at(world, "b")[0] > 100


def test_a_failed_job_spends_a_retry_and_gets_a_new_token_but_a_failed_poll_does_not():
    flaky = job("a", retries=1, job_script=["fail"], notify=TROUBLE)
    world = World([flaky], fault_rates={"failed-poll": 0.5}).run()
    assert (world.status, fates(world)) == ("Completed", ["fail", "ok"])
    assert mail(world) == [("retry", "a")]


@pytest.mark.parametrize(
    ("mishap", "cancel_fails", "expected"),
    [("hang", 0, ["cancelled", "ok"]), ("hang", 1, ["hang"]), ("crash", 0, ["crash"])],
)
def test_after_a_timeout_only_a_cancelled_job_is_retried(mishap, cancel_fails, expected):
    slow = job("a", retries=3, job_script=[mishap], wait_timeout=200)
    world = World([slow], fault_rates={"failed-cancel": cancel_fails}).run()
    assert fates(world) == expected
    if world.status != "Completed":
        assert "may still be running" in world.end.attributes["details"]


def test_a_pause_lets_a_job_finish():
    world = World([task("after", "a"), job("a")]).run(5)
    world.signal("pause")
    assert world.run(500).state().counts() == {"ready": 1, "done": 1}


@pytest.mark.parametrize("at", [0.3, 50])
def test_a_cancel_cancels_the_job_even_during_its_submit(at):
    world = World([job("a", wait_interval=HOUR)]).run(at)
    world.cancel()
    assert (world.run(10).status, fates(world)) == ("Canceled", ["cancelled"])


def test_a_cancel_that_keeps_failing_is_given_up_and_named():
    world = World([job("a")], fault_rates={"failed-cancel": 1}).run(5)
    world.cancel()
    assert world.run(30).status == "Canceled"
    assert "may still be running: ConnectionError" in world.state().notes.latest[-1]


def test_the_deadline_cancels_jobs_and_tells_what_is_left():
    tasks = [root("root", "a", "data"), job("a"), late("data", None, wait_timeout=HOUR)]
    settings = Settings(notify=["failure", "late"], late_after=45)
    world = World(tasks, settings=settings, launch={"timeout": 50}).run()
    assert (world.status, fates(world)) == ("TimedOut", ["cancelled"]) and world.elapsed < 55
    assert mail(world) == [("late", "root"), ("failure", "root")]
    assert every("data waits for its data (since" in n["exception"] for n in world.referee.mail)
    assert "swf_wf_start_to_close_timeout (50" in Outcome.of(world.state()).reason


def test_work_that_was_done_in_time_counts_even_if_the_decider_was_away():
    world = World([task("a", seconds=20)], launch={"timeout": 50}).run(5)
    world.pass_time(100)
    assert world.run().status == "Completed"


def test_a_rollover_keeps_the_deadline_of_an_older_releases_workflow():
    world = World(chain(2), launch={"timeout": 50}).run(0.5)
    old = replay("run", world.runs[0])
    old.launch.format = 2  # Then SWF's timeout was the deadline itself.
    decisions._continue_as_new(old, reply := Reply(old))
    asked = reply.decisions[0]["continueAsNewWorkflowExecutionDecisionAttributes"]
    assert int(asked["executionStartToCloseTimeout"]) == pytest.approx(650 + 600, abs=2)


def test_a_job_keeps_its_resource_from_other_workflows_across_a_new_broker():
    tasks = [job("t1", holds=ONE_DB), task("t2", family="Other", holds=ONE_DB)]
    domain = Domain([root("one", "t1"), root("two", "t2"), *tasks])
    domain.launch("one")
    domain.launch("two", after=10)
    domain.after(20, lambda: domain.steer("terminate", names.BROKER))
    assert [time > 100 for time, name, _ in domain.run().referee.starts if name == "t2"] == [True]


def test_restarts_take_up_a_job_even_if_one_ends_before_it_has_planned():
    domain = Domain([root("one", "t"), job("t", task_list="gpu")])
    domain.launch("one")
    domain.run(10).workers.absent.add("gpu")
    for _ in range(2):
        domain.steer("terminate", "one")
        domain.restart("one")
        domain.run(10)
    domain.workers.absent.clear()
    assert domain.run().referee.totals["workflows Completed"] == 1 and fates(domain) == ["ok"]


def test_a_job_outlasts_two_moves_to_new_code():
    domain = Domain([root("one", "t"), job("t", job_seconds=500)])
    domain.fleet.deploy("r0")
    domain.launch("one")
    for release in ("r1", "r2"):
        domain.run(100).fleet.deploy(release)
    totals = domain.run().referee.totals
    assert (totals["moves to another release"], fates(domain)) == (2, ["ok"])


def test_another_workflow_submits_no_job_beside_one_that_was_left():
    tasks = [root("one", "t"), root("two", "t"), job("t", retries=3)]
    domain = Domain(tasks)
    domain.launch("one")
    domain.launch("two", after=5)
    domain.after(20, lambda: domain.steer("terminate", "one"))
    (failed,) = domain.run().events("two", "WorkflowExecutionFailed")
    assert "may still be running" in failed.attributes["details"] and fates(domain) == ["ok"]


def test_a_cancelled_workflow_leaves_a_succeeded_job_for_a_restart():
    world = World([job("a", job_seconds=1, seconds=500)]).run(100)
    world.cancel()
    left = unfinished(world.run().state())["a"]["job"]
    assert left["has_succeeded"] and left["was_finishing"] and left["handle"]


def test_marking_a_task_done_cancels_its_job_first():
    world = World([task("after", "a"), job("a", wait_interval=HOUR)]).run(5)
    world.signal("mark-done", "a")
    assert (world.run(10).status, fates(world)) == ("Completed", ["cancelled"])
    assert world.state().counts() == {"done": 1, "marked": 1}
