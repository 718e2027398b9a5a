import pytest
from swfsim.pipeline import task
from swfsim.reading import mail, markers, order, reason, scheduled_at
from swfsim.world import World

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.plan import RESOURCE

ODD_ID = "Load_s3://bucket/key_1"


def failed_loads():
    """Return a workflow in its retry window, with three failed tasks."""
    params = {
        "Load_a": {"day": "1", "table": "a"},
        "Load_b": {"day": "1", "table": "b, c=d"},
        ODD_ID: {"day": "2", "table": "a"},
    }
    loads = [task(k, family="Load", params=v, script=["fail"]) for k, v in params.items()]
    return World([task("root", *params), *loads], settings=Settings(retry_window=600)).run(10)


@pytest.mark.parametrize(
    ("text", "retried"),
    [
        ("Load_a", ["Load_a"]),
        ("Load_a~2", ["Load_a"]),
        (ODD_ID, [ODD_ID]),
        (names.activity_id(ODD_ID, 1), [ODD_ID]),
        (names.activity_id(ODD_ID, 7), [ODD_ID]),
        ("Load(day=1, table=a)", ["Load_a"]),
        ("Load( table = 'a',day=\"1\" )", ["Load_a"]),
        ("Load(day=2)", [ODD_ID]),
        ("Load(table=b, c=d)", ["Load_b"]),
        ("Load_a\nLoad_b", ["Load_a", "Load_b"]),
        ("Load_a\rLoad_b\r", ["Load_a", "Load_b"]),
        ("\ufeff  Load_a \r\n\r\n\tLoad_b\r\n", ["Load_a", "Load_b"]),
    ],
)
def test_ways_to_name_a_task(text, retried):
    world = failed_loads()
    for task_id in retried:
        world.referee.records[task_id].granted += 1  # The referee reads only plain ids.
    world.signal("retry", text)
    assert order(world.run(10))[3:] == retried
    assert markers(world, names.IGNORED_MARKER) == []


@pytest.mark.parametrize(
    ("name", "text", "why"),
    [
        ("retry", None, "names no task"),
        ("retry", "", "names no task"),
        ("mark-done", " \r\n", "names no task"),
        ("retry", "Nobody", "matches no tasks"),
        ("retry", "Load(day=1)", "matches 2 tasks"),
        ("retry", "Load(colour=red)", "matches no tasks"),
        ("mark-done", "Load((", "matches no tasks"),
        ("retry", "é\x00" * 16_000, "é"),
        ("retry", "x\n" * 16_000, "matches no tasks"),
        ("restart", "Load_a", "the signals are retry, pause"),
        (names.PIECE_SIGNAL, "no piece", "malformed"),
        (names.RELEASE_SIGNAL, '{"v":1,"activity":[]}', "malformed"),
        (names.RELEASE_SIGNAL, '{"v":99}', "written in format 99"),
        (names.RELEASE_SIGNAL, "[" * 30_000, "malformed"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_a_bad_signal_harms_nothing_and_leaves_a_marker(name, text, why):
    world = failed_loads()
    world.signal(name, text)
    assert (world.run(10).status, len(order(world))) == ("Open", 3)
    (marker,) = markers(world, names.IGNORED_MARKER)
    assert why in marker["notes"][0]
    world.signal("retry", f"Load_a\nnobody\nLoad_b\n{ODD_ID}")
    assert world.run().status == "Completed"
    assert len(markers(world, names.IGNORED_MARKER)) == 2


def test_a_release_of_an_absurd_amount_is_ignored():
    world = World([task("a", holds=((RESOURCE + "cpu", 1),), seconds=20)]).run(5)
    world.signal(names.RELEASE_SIGNAL, payload.encode({"activity": "a", "keep": {"cpu": 10**400}}))
    assert world.run().status == "Completed"
    assert "malformed" in markers(world, names.IGNORED_MARKER)[0]["notes"][0]


def test_each_line_gives_one_more_attempt():
    world = World([task("a", script=["fail"] * 9, seconds=20)]).run(5)
    world.signal("retry", "a\na")
    assert (order(world.run()), world.status) == (["a"] * 3, "Failed")


def test_retry_cuts_a_wait_short():
    world = World([task("a", retries=1, retry_delay=900, script=["fail"])]).run(50)
    world.signal("retry", "a")
    assert scheduled_at(world.run(), "a")[1:] == [50]


def test_the_end_of_a_wait_that_was_cut_short_does_not_end_the_next():
    world = World([task("a", retries=1, retry_delay=100, script=["fail"] * 2)]).run(50)
    world.signal("retry", "a")
    assert scheduled_at(world.run(), "a")[1:] == pytest.approx([50, 151.01], abs=1)


@pytest.mark.parametrize(("window", "closed_at"), [(0, 1.11), (300, 301.11)])
def test_the_retry_window_keeps_a_failed_workflow_open(window, closed_at):
    world = World([task("a", script=["fail"])], settings=Settings(retry_window=window)).run()
    assert (reason(world), world.elapsed) == ("Task(s) failed: a", pytest.approx(closed_at))


def test_a_retry_unblocks_dependants_and_a_new_failure_opens_a_new_window():
    tasks = [task("root", "mid", script=["fail"]), task("mid", "a"), task("a", script=["fail"])]
    world = World(tasks, settings=Settings(retry_window=300)).run(200)
    world.signal("retry", "a")
    assert order(world.run()) == ["a", "a", "mid", "root"]
    assert (reason(world), world.elapsed) == ("Task(s) failed: root", pytest.approx(503, abs=1))


@pytest.mark.parametrize(
    "stuck",
    [
        {"script": ["fail"]},
        {"script": ["fail"], "retries": 1, "retry_delay": 900},
        {"task_list": "unserved"},
        {"yields": [["below"]]},
    ],
    ids=["failed", "backoff", "planning", "waiting"],
)
def test_mark_done_lets_dependants_go_on(stuck):
    tasks = [task("root", "a"), task("a", **stuck), task("below", task_list="unserved")]
    world = World(tasks, settings=Settings(retry_window=600), absent_until={"unserved": 9e9})
    world.run(20).signal("mark-done", "a")
    assert (world.run(20).status, order(world)[-1]) == ("Completed", "root")
    assert payload.decode(world.end.attributes["result"])["skipped"] == ["a"]


def test_mark_done_withdraws_a_queued_task():
    world = World([task("root", "b", "a"), task("b", seconds=50), task("a")], workers=1).run(5)
    world.signal("mark-done", "a")
    assert (world.run().status, world.pipeline.runs["a"]) == ("Completed", 0)


@pytest.mark.parametrize(
    ("does", "state"),
    [({}, "done"), ({"script": ["fail"]}, "marked"), ({"yields": [["c"]]}, "marked")],
)
def test_a_marked_task_that_starts_before_it_is_withdrawn_ends_its_attempt(does, state):
    tasks = [task("root", "b", "a"), task("b", seconds=6), task("a", **does), task("c")]
    world = World(tasks, workers=1).run(5)
    world.signal("mark-done", "a")
    world.deciders.before_answer = lambda: world.pass_time(1.115)
    assert world.run().status == "Completed"
    assert (order(world).count("a"), world.state().graph.by_id["a"].state) == (1, state)


def test_mark_done_is_ignored_for_a_running_task():
    world = World([task("root", "a"), task("a", seconds=50, script=["fail"])]).run(5)
    world.signal("mark-done", "a")
    assert world.run().status == "Failed"
    assert "a is running" in markers(world, names.IGNORED_MARKER)[0]["notes"][0]


def test_a_retry_does_not_reopen_a_workflow_that_has_announced_its_success():
    tasks = [task("root", "a", tolerated_count=1), task("a", script=["fail"])]
    world = World(tasks, settings=Settings(notify=["success"])).run(2.15)
    assert (world.state().course.verdict, world.status) == ("completed", "Open")
    world.signal("retry", "a")
    assert (order(world.run()), mail(world)) == (["a", "root"], [("success", "root")])


def test_a_task_stays_waived_if_a_failure_that_it_tolerated_is_retried_meanwhile():
    tolerant = task("mid", "a", tolerated_count=1, seconds=10)
    world = World([task("root", "mid"), tolerant, task("a", script=["fail"], seconds=30)]).run(35)
    world.signal("retry", "a")
    assert world.run().state().graph.by_id["mid"].tries.waived


def test_cancel_withdraws_the_queued_waits_for_the_running_and_does_not_roll_over():
    tasks = [task("root", "a", "b"), task("a", seconds=999), task("b")]
    world = World(tasks, workers=1, settings=Settings(notify=["cancel"])).run(5)
    world.cancel()
    assert world.run(5).status == "Open"
    assert (world.run().status, len(world.runs)) == ("Canceled", 1)
    assert (world.pipeline.runs, mail(world)) == ({"a": 1}, [("cancel", "root")])


def test_cancel_ends_a_backoff_and_a_retry_window_at_once():
    for policy in ({}, {"retries": 1, "retry_delay": 900}):
        tasks = [task("a", script=["fail"], **policy)]
        world = World(tasks, settings=Settings(retry_window=900)).run(5)
        world.cancel()
        assert (world.run().status, world.elapsed) == ("Canceled", 5)
