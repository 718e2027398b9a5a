import dataclasses
import math

from swfsim.pipeline import task
from swfsim.reading import jobs, mail
from swfsim.shapes import fan_out
from swfsim.world import World

from luigi_swf._protocol.job import JobKind, Notice
from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.names import ALERT_LIST
from luigi_swf._state.execution.parts.outbox import Outbox

EVERY = ("failure", "retry", "success")


def test_each_event_of_a_task_is_told_once_with_its_facts():
    flaky = task("a", retries=2, script=["fail", "lose", "hang"], start_to_close=200, notify=EVERY)
    world = World([flaky], fault_rates={"decider-restart": 1}).run()
    told = [(n["event"], n["attempt"], n.get("exception", "")[:10]) for n in world.referee.mail]
    assert sorted(told, key=lambda each: each[1]) == [
        ("retry", 1, "ValueError"),
        ("retry", 2, "The worker"),
        ("retry", 3, "Timed out:"),
        ("success", 4, ""),
    ]


def test_a_workflows_failure_is_told_after_its_retry_window():
    settings = Settings(retry_window=300, notify=["failure", "task-failure"])
    world = World([task("root", "a"), task("a", script=["fail"])], settings=settings)
    assert mail(world.run(299)) == [("failure", "a")]
    assert mail(world.run()) == [("failure", "a"), ("failure", "root")]


def test_a_thousand_failures_give_a_few_digests():
    world = World(fan_out(1_000, script=["fail"], notify=("failure",))).run()
    assert len(set(mail(world))) == len(mail(world)) == 1_000
    assert len(jobs(world, JobKind.NOTIFY)) <= 6


def test_ten_thousand_long_and_distinct_errors_give_a_few_digests():
    world = World(fan_out(10_000, script=["fail-at-length"], notify=("failure",), seconds=0.01))
    assert len(set(mail(world.run()))) == len(mail(world)) == 10_000
    assert len(jobs(world, JobKind.NOTIFY)) <= 6


def test_mail_that_cannot_be_sent_does_not_change_the_outcome():
    world = World([task("a", notify=EVERY)], fault_rates={"failed-mail": 1}).run()
    assert (world.status, len(jobs(world, JobKind.NOTIFY))) == ("Completed", 5)
    assert "given up: the mail server is down" in world.state().notes.latest[-1]


def test_mail_that_no_worker_takes_holds_the_workflow_for_four_minutes():
    world = World([task("a")], settings=Settings(notify=["success"])).run(0.5)
    world.workers.absent_until |= {"default": math.inf, ALERT_LIST: math.inf}
    assert (world.run().status, round(world.elapsed)) == ("Completed", 241)


def test_mail_falls_back_to_the_list_on_which_planning_began():
    tasks = [task("root", "a", wrapper=True), task("a", complete=True)]
    world = World(tasks, settings=Settings(notify=["success"]))
    tasks[0].options = dataclasses.replace(tasks[0].options, task_list="unserved")
    assert mail(world.run()) == [("success", "root")]
    assert [job.task_list for _, job in jobs(world, JobKind.NOTIFY)] == ["unserved", "default"]


def test_a_notice_that_fits_no_input_is_dropped_with_a_note(monkeypatch):
    root = task("root", notify=EVERY)
    world = World([root], may_be_fatal=True)
    monkeypatch.setattr("luigi_swf._protocol.job.Job.encode", lambda job: "x" * 40_000)
    assert world.run().status == "Failed"
    assert "does not fit" in world.state().notes.latest[0]


def test_endless_retries_cannot_grow_the_outbox_without_bound():
    outbox = Outbox()
    for number in range(20_000):
        outbox.add("default", Notice("retry", f"task{number % 1_500}", "Job", {}))
    ((name, channel),) = outbox.channels.items()
    assert len({notice.task for notice in channel.notices}) == len(channel.notices) == 1_500
    outbox.finish(name, 1, now=0)
    outbox.add("default", Notice("retry", "task0", "Job", {}))
    assert channel.notices[-1].task == "task0"
