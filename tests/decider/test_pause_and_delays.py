import math

from swfsim.domain import DB, Domain
from swfsim.pipeline import task
from swfsim.reading import jobs, mail
from swfsim.service import DOMAIN
from swfsim.shapes import chain, fan_out
from swfsim.world import World

from luigi_swf._protocol import names
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.plan import RESOURCE
from luigi_swf._swf import broker_mail

TOLD = Settings(notify=["late", "stalled", "failure"])


def test_a_pause_withdraws_what_is_queued_and_lets_the_rest_finish():
    world = World(fan_out(20, seconds=10), workers=2).run(5)
    world.signal(" Pause ")
    assert (len(world.run(10_000).pipeline.outputs), world.status) == (2, "Open")
    assert not world.state().activities.open and len(world.runs) == 1
    world.signal("resume")
    assert world.run().status == "Completed" and set(world.pipeline.runs.values()) == {1}


def test_a_pause_carries_over_a_rollover():
    world = World(chain(80), limits=Limits(history_events=300))
    world.deciders.before_closing = lambda: world.signal("pause")
    assert (world.run(10_000).status, len(world.runs)) == ("Open", 2)
    world.signal("resume")
    assert world.run().status == "Completed"


def sharers():
    db = ((RESOURCE + DB, 2),)
    tasks = [
        task("a", "x", "y"),
        task("b", "x", "y"),
        *(task(n, seconds=30, holds=db) for n in "xy"),
    ]
    domain = Domain(tasks)
    domain.launch("a")
    domain.launch("b", after=10)
    return domain.run(5)


def test_a_paused_workflow_does_not_hold_back_one_that_shares_its_tasks():
    domain = sharers()
    domain.swf.signal_workflow_execution(domain=DOMAIN, workflowId="a", signalName="pause")
    assert domain.run(200).pipeline.outputs == {"x", "y", "b"}


def test_a_domains_pause_holds_for_later_launches_and_outlives_its_broker():
    domain = sharers()
    broker_mail.send(domain.swf, DOMAIN, {"pause": True})
    domain.run(1).steer("terminate", names.BROKER)
    assert domain.run(100_000).pipeline.outputs == {"x"}
    assert not domain.events("b", "ActivityTaskScheduled")
    broker_mail.send(domain.swf, DOMAIN, {"pause": False})
    assert domain.run().pipeline.outputs == {"x", "y", "a", "b"}


def test_a_dead_list_is_told_once_by_another_and_again_after_it_has_worked():
    world = World([task("root", "a"), task("a", schedule_to_start=60)], settings=TOLD)
    world.workers.absent_until["default"] = math.inf
    assert mail(world.run(899)) == [] and mail(world.run(5_000)) == [("stalled", "root")]
    assert [job.task_list for _, job in jobs(world, JobKind.NOTIFY)] == [names.ALERT_LIST]
    assert "task list default has started none" in world.referee.mail[0]["exception"]
    world.workers.absent_until.clear()
    world.run(0.05).workers.absent_until["default"] = math.inf
    assert len(mail(world.run(1_000))) == 2


def test_a_list_that_works_slowly_and_a_paused_workflow_do_not_stall():
    world = World(fan_out(6, seconds=800), workers=1, settings=TOLD).run(1_000)
    world.signal("pause")
    assert mail(world.run(5_000)) == []


def test_late_is_told_once_across_rollovers():
    settings = Settings(notify=["late"], late_after=30)
    world = World(
        chain(120), settings=settings, limits=Limits(history_events=300), may_be_fatal=True
    )
    assert mail(world.run(29)) == [] and mail(world.run()) == [("late", "link0")]
    assert len(world.runs) > 3


def test_a_workflows_failure_carries_its_first_error():
    tasks = [task("root", "slow", "quick"), task("slow", script=["fail"], seconds=9)]
    (notice,) = World([*tasks, task("quick", script=["fail"])], settings=TOLD).run().referee.mail
    assert notice["exception"] == "quick: ValueError: boom\nTask(s) failed: slow, quick"
    assert (notice["culprit"], notice["traceback"]) == ("quick", "Traceback of quick")
