"""What a large domain needs: few reads, none taken for an answer, and true figures."""

import json
from collections import Counter

import pytest
from harness import every
from swfsim.domain import DB, Domain
from swfsim.pipeline import task
from swfsim.service import DOMAIN, client_error
from swfsim.world import World

from luigi_swf._client import queues
from luigi_swf._client.open_workflows import OpenWorkflows
from luigi_swf._protocol import names, tags
from luigi_swf._protocol.launch import Launch
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.plan import RESOURCE
from luigi_swf._protocol.sharing import Fate, keyed
from luigi_swf._state.broker import handover, recovery, rules
from luigi_swf._state.broker.state import Broker, Rerun
from luigi_swf.local import validation

READ = "GetWorkflowExecutionHistory"


def root(name, *deps, **more):
    return task(name, *deps, family="Root", wrapper=True, does_nothing=True, **more)


def backfill(name, size, **more):
    leaves = [task(f"{name}{n}", family=name, seconds=5, **more) for n in range(size)]
    return [root(name, *(each.id for each in leaves)), *leaves]


def watch_calls(world, is_refused=lambda operation, request: None):
    """Count the deciders' calls. `is_refused` may return an error code."""
    calls, real = Counter(), world.deciders._client._call

    def call(operation, request):
        calls[operation] += 1
        if code := is_refused(operation, request):
            raise client_error(operation, code)
        return real(operation, request)

    world.deciders._client._call = call
    return calls


def test_no_workflow_fails_for_sick_workers_while_reads_are_refused():
    world = World([task("a")], may_be_fatal=True)
    world.workers.is_sick, until = True, world.now + 200
    watch_calls(world, lambda name, _: name == READ and world.now < until and "ThrottlingException")
    assert world.run(200).status == "Open"
    assert world.run().status == "Failed"


def test_a_worker_that_is_busy_elsewhere_keeps_a_workflow_from_moving():
    domain = Domain(
        [root("one", "a"), task("a", "gate"), task("gate", seconds=5), task("long", seconds=300)]
    )
    domain.fleet.deploy("old")
    domain.launch("one")
    domain.launch("long")
    domain.run(3).fleet.deploy("new")
    calls = watch_calls(domain)
    assert "one" in domain.run(280).open
    # For each of two deciders, one look at both workflows in a quarter of the lost timeout.
    assert 0 < calls["ListOpenWorkflowExecutions"] <= 2 * 280 / 5
    assert domain.run().referee.totals["moves to another release"] == 1


def test_a_domain_that_keeps_no_closed_runs_keeps_its_pause_and_limits():
    domain = Domain([root("one", "a"), task("a")], limits=Limits(history_events=120))

    def is_erased(operation, request):
        is_old = operation == READ and request["execution"]["runId"] not in domain.open.values()
        return is_old and "UnknownResourceFault"

    watch_calls(domain, is_erased)
    domain.set_limit("db", 7)
    domain.pause(None, True)
    while len(domain.run_ids[names.BROKER]) < 3:
        domain.run(10).set_limit("cpu", 1)
    domain.launch("one")
    assert not domain.run(300).referee.starts
    assert recovery.current_state(domain.swf, DOMAIN).limit(RESOURCE + DB) == 7


@pytest.mark.parametrize(("stale", "keeps_them"), [(2_000, True), (5_000, False)])
def test_a_broker_too_large_for_an_input_hands_over_what_cannot_be_rebuilt(stale, keeps_them):
    rerun = Rerun("one", "a", member="gone", asked=1)
    for family, keys in keyed({str(n): "Part" for n in range(stale)}).items():
        rerun.add(family, keys)
    topics = {names.digest([str(n)]): {} for n in range(9_000)}
    large = Broker(topics=topics, is_paused=True, overrides={"r": ("db", 2)}, reruns={"1": rerun})
    broker, is_whole = handover.read(handover.written(large, 25_000))
    rules.step(broker, now=0)
    assert (is_whole, broker.is_paused, broker.limit("r")) == (False, True, 2)
    kept = [(each.families, each.fate) for each in broker.reruns.values()]
    assert kept == [(rerun.families, Fate.ABANDONED)] * keeps_them


def test_an_urgent_workflow_takes_a_shared_task_from_a_backlog():
    tasks = backfill("fill", 60)
    domain = Domain([*tasks, root("twin", *tasks[0].deps), root("urgent", "fill55")], slots=1)
    domain.launch("fill")
    domain.launch("twin")
    domain.launch("urgent", after=30, priority=10)
    (began,) = (time for time, name, _ in domain.run().referee.starts if name == "fill55")
    assert began < 30 + 25


def survey(domain):
    found = queues.survey(OpenWorkflows(domain.swf, DOMAIN).read(), domain.now)
    return {name: (q.ready, q.queued, q.unplanned, q.running) for name, q in found.items()}


@pytest.mark.parametrize(
    ("launch", "options", "expected"),
    [
        ({}, {}, (0, 198, 0, 2)),
        ({"max_running": 5}, {}, (195, 3, 0, 2)),
        ({}, {"holds": ((RESOURCE + DB, 1),)}, (194, 4, 0, 2)),
    ],
)
def test_queues_count_the_tasks_that_more_workers_would_start(launch, options, expected):
    far = task("far", task_list="gpu")
    tasks = [*backfill("fill", 200, **options), root("other", "far", task_list="tpu"), far]
    domain = Domain(tasks, slots=2, resources={DB: 6})
    domain.launch("other", other_lists=["ram"])
    domain.launch("fill", after=1, **launch)
    domain.run(13)
    found = survey(domain)
    done = len(domain.referee.starts) - 2
    ready, queued, *rest = found.pop("default")
    assert ((ready + done, queued) if ready else (0, queued + done)) + tuple(rest) == expected
    assert "ram" in found and every(counts == (0, 0, 1, 0) for counts in found.values())


def test_a_rollover_rewrites_the_tags_of_format_2(monkeypatch):
    params = {"table": 'a "b" é+@~'}
    old = [names.TAG, f"params0={json.dumps(params)}"]
    chain = [task(f"t{n}", *[f"t{n + 1}"] * (n < 39)) for n in range(40)]
    with monkeypatch.context() as as_released:
        as_released.setattr(Launch, "_tags", lambda _: old)
        as_released.setattr(validation, "_FORBIDDEN_IN_TAGS", validation.re.compile("\0"))
        world = World(chain, limits=Limits(history_events=240))
    assert world.run().status == "Completed" and len(world.runs) > 1
    new = world.runs[-1][0].attributes["tagList"]
    assert tags.params_in(old) == tags.params_in(new) == params
    assert names.TAG in new and tags.hold_all_params(old) and tags.hold_all_params(new)
