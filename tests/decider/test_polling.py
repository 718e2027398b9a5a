import pytest
from swfsim.deciders import Deciders
from swfsim.domain import Domain
from swfsim.pipeline import task
from swfsim.service import DOMAIN
from swfsim.shapes import chain
from swfsim.world import World

from luigi_swf._protocol import names
from luigi_swf._protocol.limits import DECISION_SECONDS, Limits
from luigi_swf.decider import cache, loop
from luigi_swf.decider.loop import LuigiSwfDecider


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ({}, "not written by luigi-swf"),
        ({"input": '{"Task_1": {"deps": []}}'}, "not written by luigi-swf"),
        ({"input": '{"v":1,"colour":"red"}'}, "not the input of a luigi-swf workflow"),
        ({"input": '{"v":99}'}, "upgrade it"),
    ],
)
def test_an_input_that_is_not_ours_is_logged_and_left_alone(text, message, caplog):
    world = World([task("a")]).run()
    given = dict(world.runs[0][0].attributes)
    del given["input"], given["parentInitiatedEventId"]
    world.swf.start_workflow_execution(domain=DOMAIN, workflowId="foreign", **given, **text)
    world.deciders.decide()
    assert message in caplog.text
    assert world.runs[-1][-1].type == "DecisionTaskStarted"


def test_an_error_in_the_decider_only_delays_the_workflow(monkeypatch):
    world = World([task("a")])
    with monkeypatch.context() as patched:
        patched.setattr(loop, "decide", lambda *arguments: 1 / 0)
        with pytest.raises(ZeroDivisionError):
            world.run()
    assert (world.run().status, round(world.elapsed)) == ("Completed", 16)


@pytest.mark.parametrize("fault", ["throttled-call", "lost-reply", "decider-dies", "late-decision"])
def test_passing_errors_never_fail_the_workflow(fault):
    world = World(chain(3), fault_rates={fault: 1}).run()
    assert (world.status, world.faults.injected[fault]) == ("Completed", 6)
    assert set(world.pipeline.runs.values()) == {1}


def test_a_warm_decider_reads_no_history_and_a_cold_one_pages_through_it():
    world, reads = World(chain(200)), []
    real = world.engine.call

    def call(operation, request):
        reads.extend([request] if operation == "GetWorkflowExecutionHistory" else [])
        return real(operation, request)

    world.engine.call = call
    world.run(190)
    assert reads == []
    world.deciders.restart()
    assert world.run().status == "Completed"
    assert ["nextPageToken" in request for request in reads] == [False, True]


def test_an_empty_poll_does_nothing():
    world = World([task("a")]).run()
    events = world.event_counts.total()
    LuigiSwfDecider(DOMAIN, client=world.swf).run()
    assert world.event_counts.total() == events


def test_two_deciders_never_wait_for_a_lagging_history():
    alone, both = (World(chain(80), deciders=n, like_aws=True).run() for n in (1, 2))
    assert (both.status, both.event_counts["DecisionTaskTimedOut"]) == ("Completed", 0)
    assert both.elapsed < alone.elapsed + 3


class Slow(Domain):
    """Two long workflows, and one decider whose history reads outlast a decision task."""

    def __init__(self, limits=None):
        links = [
            task(f"{c}{n}", *[f"{c}{n + 1}"] * (n < 99), family=c) for c in "ab" for n in range(100)
        ]
        super().__init__(links, limits=limits)
        self.deciders = Deciders(self, 1, audit_rate=0)
        self.launch("a0")
        self.launch("b0")

    def go_cold(self):
        self.deciders.restart()
        call = self.engine.call

        def slowly(operation, request):
            is_read = operation == "GetWorkflowExecutionHistory"
            if is_read and request["execution"]["workflowId"] != names.BROKER:
                self.pass_time(DECISION_SECONDS + 1)
            return call(operation, request)

        self.engine.call = slowly


def test_two_large_states_do_not_evict_each_other(monkeypatch):
    monkeypatch.setattr(cache, "_CACHED_TASKS", 150)
    domain = Slow().run(60)
    domain.go_cold()
    assert domain.run().referee.totals["workflows Completed"] == 2


def test_two_rollovers_on_a_cold_decider_do_not_evict_each_other():
    domain = Slow(Limits(history_events=600))
    while len(domain.run_ids.get("a0", ())) < 2:
        domain.deciders.before_closing = lambda: domain.after(0, domain.go_cold)
        domain.run(1)
    assert domain.run().referee.totals["workflows Completed"] == 2
