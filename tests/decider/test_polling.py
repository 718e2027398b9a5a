import pytest
from swfsim.pipeline import task
from swfsim.service import DOMAIN
from swfsim.shapes import chain
from swfsim.world import World

from luigi_swf.decider import loop
from luigi_swf.decider.loop import LuigiSwfDecider


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ({}, "not written by luigi-swf"),
        ({"input": '{"Task_1": {"deps": []}}'}, "not written by luigi-swf"),
        ({"input": '{"v":1,"colour":"red"}'}, "not the input of a luigi-swf workflow"),
        ({"input": '{"v":3}'}, "upgrade it"),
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
