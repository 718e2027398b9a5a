"""Why tasks wait, and whether an order is in force, on simulated workflows."""

from commands.test_true_views import QUICK, logged, status_of
from harness import every
from swfsim.domain import DB, Domain
from swfsim.pipeline import task
from swfsim.service import DOMAIN
from swfsim.shapes import fan_out
from swfsim.world import World

from luigi_swf._client import pauses
from luigi_swf._client.advice import BUTTONS
from luigi_swf._client.backend import Backend
from luigi_swf._client.control import resources
from luigi_swf._client.reading.listing import Listed, Search
from luigi_swf._client.status import Status
from luigi_swf._protocol import tags
from luigi_swf._protocol.plan import RESOURCE
from luigi_swf._task_logs import LogStore
from luigi_swf._ui import task_views
from luigi_swf._ui.query import Query


def test_each_task_of_a_list_without_workers_names_it():
    world = World(fan_out(120, task_list="gpu", **QUICK), workers=1).run(0.5)
    world.workers.absent_until["gpu"] = 10**6
    rows = [row for row in status_of(world.run(30)).whole()["tasks"][1:] if row["state"] != "done"]
    assert {row["state"] for row in rows} == {"ready", "queued"}
    assert {row["wait"]["text"] for row in rows} == {"waits for a worker on the task list gpu"}


def test_a_task_is_not_planning_until_a_worker_plans_it():
    world = World(fan_out(3, task_list="gpu"), absent_until={"gpu": 10**6}).run(30)
    whole = status_of(world).whole()
    assert whole["counts"] == {"unplanned": 3, "waiting": 1}
    text = "waits for a worker on the task list gpu, to plan it"
    assert every(row["wait"]["text"] == text for row in whole["tasks"][1:])


def test_a_pause_is_not_shown_before_a_decider_has_put_it_in_force():
    world = World(fan_out(20, seconds=5), workers=1)
    log = logged(world)
    world.run(6)
    world.signal("pause")
    world.pass_time(12)
    summary = status_of(world).summary()
    assert summary["shown_status"] == "pausing" and len(log) > 2
    assert "are down, or busy" in summary["notes"][0]
    assert summary["notes"][1] == "The order to pause waits for a decider."

    status, begun = status_of(world.run(0.01)), len(log)
    summary = Status(status.record, world.now, BUTTONS).summary()
    assert (summary["status"], summary["shown_status"]) == ("running", "paused")
    assert summary["notes"] == ["Paused: the Resume button ends that."]
    assert pauses.paused_alone({"ours": world.run(60).state()}) == ["ours"] and len(log) == begun
    world.signal("resume")
    assert status_of(world).summary()["shown_status"] == "resuming"
    assert status_of(world.run(1)).summary()["shown_status"] == "running"


def test_the_domains_pause_waits_for_a_decider():
    world = World(fan_out(20, seconds=5), workers=1).run(2)
    backend = Backend(world.swf, DOMAIN, LogStore())

    def shown():
        is_paused = resources.broker_state(backend).is_paused
        return pauses.of_domain(is_paused, backend.open_workflows.read())

    for is_paused, steps in (True, ["pausing", "paused"]), (False, ["resuming", None]):
        resources.tell_broker(backend, {"pause": is_paused})
        world.pass_time(1)
        assert [shown(), world.run(1) and shown()] == steps


def test_waiters_are_listed_in_the_order_of_service_with_their_reason():
    tasks = fan_out(6, holds=((RESOURCE + "db", 1),), seconds=10)
    for each, priority in zip(tasks[1:], [0, 3, 1, 9, 0, 3], strict=True):
        each.priority = priority
    world = World(tasks).run(2)
    backend = Backend(world.swf, DOMAIN, LogStore())
    waiters = resources.overview(backend)[0]["waiters"]
    assert every("1 of 1 in use" in each["wait"]["text"] for each in waiters)
    world.signal("pause")
    world.run(1)
    paused = resources.overview(backend)[0]["waiters"]
    assert every(each["wait"]["kind"] == "paused" for each in paused)
    world.signal("resume")
    assert [each["task"] for each in waiters] == list(world.run().pipeline.runs)[1:-1]


def test_waiters_of_several_workflows_are_listed_as_the_broker_serves_them():
    names = ["first", "second", "third", "urgent"]
    tasks = [task(name, holds=((RESOURCE + DB, 1),), seconds=30) for name in names]
    domain = Domain(tasks, resources={DB: 1})
    for after, name in enumerate(names):
        domain.launch(name, after, priority=5 * (name == "urgent"))
    domain.run(20)
    (found,) = resources.overview(Backend(domain.swf, DOMAIN, LogStore()))
    served = [name for _, name, _ in domain.run().referee.starts]
    assert [each["task"] for each in found["waiters"]] == served[1:] == ["urgent", *names[1:3]]


def test_a_search_takes_a_call_and_short_words_skip_ids():
    params = {"day": "2026-12-31", "customer": "a b"}
    own_tags = tuple(tags.of_params(params))
    run = Listed("Nightly_a_b_0fde57", "22usXyZ0123", "Nightly", "1", "failed", 0, 1, own_tags)
    found = ["Nightly(day=2026-12-31)", "Nightly(customer='a b', day=2026-12-31)", "22usxyz0"]
    missed = ["us", "de", "Nightly(day=2026-12-3)", "Other(day=2026-12-31)"]
    assert [text for text in found + missed if Search(text.split()).matches(run)] == found

    parts = [
        task(f"Part_{n}_ab57", family="Part", params={"at": "x", "n": f"{n}"}) for n in (5, 57)
    ]
    status = status_of(World([task("root", *(each.id for each in parts)), *parts]).run())
    for text in ("Part(n=57)", "57", "Part_57_ab57"):
        rows = task_views.table(status, Query(search=text))["rows"]
        assert [row["id"] for row in rows] == ["Part_57_ab57"]
