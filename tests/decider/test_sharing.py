"""Several executions in one domain, on the simulation's clock."""

import math
from collections import Counter

import pytest
from swfsim.domain import DB, Domain
from swfsim.pipeline import task
from swfsim.service import DOMAIN, client_error

from luigi_swf._protocol import names, payload
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.plan import RESOURCE

ONE_DB = ((RESOURCE + DB, 1),)
BILLED = ("TimerStarted", "WorkflowExecutionSignaled", "MarkerRecorded")


def root(name, *deps, **more):
    return task(name, *deps, family="Root", wrapper=True, does_nothing=True, **more)


def starts(domain, prefix):
    return [time for time, name, _ in domain.referee.starts if name.startswith(prefix)]


def units(domain):
    return sum(len(domain.events(name, kind)) for name in domain.run_ids for kind in BILLED)


@pytest.mark.parametrize("has_company", [False, True])
def test_a_workflow_that_shares_nothing_pays_little(has_company):
    links = [
        task(f"a{n}", *[f"a{n + 1}"] * (n < 299), holds=ONE_DB, seconds=30) for n in range(300)
    ]
    domain = Domain(
        [root("one", "a0"), root("two", "b"), task("b", family="B", seconds=10_000), *links]
    )
    domain.launch("one")
    if has_company:
        domain.launch("two")
    assert units(domain.run().run(until_idle=True)) <= 20 * (1 + has_company)


def test_two_hundred_executions_share_a_task_and_a_resource():
    own = [task(f"own{n}", "load", holds=ONE_DB) for n in range(200)]
    roots = [root(f"root{n}", f"own{n}") for n in range(200)]
    domain = Domain([*roots, *own, task("load", family="Load", seconds=60)], slots=20)
    for each in roots:
        domain.launch(each.id)
    assert domain.run().referee.totals["workflows Completed"] == 200
    assert (len(starts(domain, "load")), len(starts(domain, "own"))) == (1, 200)
    assert domain.elapsed < 60 + 200 / 2 * 1.1 + 30


def test_the_broker_rolls_over_under_steady_traffic():
    tasks = [task(f"{side}{n}", holds=ONE_DB, seconds=0.2) for side in "ab" for n in range(200)]
    roots = [root(side, *(f"{side}{n}" for n in range(200))) for side in "ab"]
    rates, limits, totals = {"slow-decision": 0.9}, Limits(history_events=600), Counter()
    for seed in range(3):
        domain = Domain(roots + tasks, seed=seed, limits=limits, fault_rates=rates)
        domain.launch("a")
        domain.launch("b")
        totals += domain.run().referee.totals
    assert totals["workflows Completed"] == 6 and totals["refused rollovers of the broker"]
    assert totals["brokers ContinuedAsNew"] > 9 and not totals["brokers at the event limit"]


def test_a_limit_of_zero_holds_tasks_back_and_outlasts_the_broker():
    domain = Domain([root("one", "a"), task("a", holds=ONE_DB)])
    domain.set_limit("db", 0)
    domain.run(400 * 86_400).steer("terminate", names.BROKER)
    domain.launch("one")
    assert not starts(domain.run(3600), "a") and "one" in domain.open
    domain.set_limit("db", None)
    assert domain.run().referee.totals["workflows Completed"] == 1


def test_the_smallest_limit_wins_and_claims_go_by_priority():
    tasks = [task(f"{side}{n}", holds=ONE_DB, seconds=10) for side in "ab" for n in range(4)]
    roots = [root(side, *(f"{side}{n}" for n in range(4))) for side in "ab"]
    domain = Domain(roots + tasks, slots=8, resources={DB: 1})
    domain.set_limit("db", 0)
    domain.launch("a", resources={DB: 1})
    domain.launch("b", resources={DB: 4}, priority=1)
    domain.run(60).set_limit("db", None)
    order = [name[0] for _, name, _ in domain.run().referee.starts]
    assert "".join(order) == "bbbbaaaa"


def backfill(name, size):
    leaves = [task(f"{name}{n}", family=name, seconds=0.5) for n in range(size)]
    return [root(name, *(each.id for each in leaves)), *leaves]


def test_a_chain_does_not_wait_for_a_backlog():
    chain = [task(f"step{n}", *[f"step{n + 1}"] * (n < 3), seconds=0.1) for n in range(4)]
    domain = Domain([*backfill("fill", 1500), root("chain", "step0"), *chain], slots=2)
    domain.launch("fill")
    domain.launch("chain", after=30)
    first, *_, last = starts(domain.run(), "step")
    assert last - first < 3


def test_backlogs_take_turns_unless_one_has_a_lower_priority():
    domain = Domain([*backfill("a", 1000), *backfill("b", 1000), *backfill("c", 200)], slots=2)
    domain.launch("c", priority=-1)
    domain.launch("a")
    domain.launch("b", after=20)
    shares = Counter(name[0] for time, name, _ in domain.run().referee.starts if 80 < time < 400)
    assert shares.keys() == {"a", "b"} and 0.8 < shares["a"] / shares["b"] < 1.25


def test_in_company_a_backlog_still_fills_many_slots():
    long = [task(f"long{n}", seconds=1000) for n in range(300)]
    tasks = [
        root("one", *(each.id for each in long)),
        root("two", "b"),
        task("b", family="B", seconds=900),
    ]
    domain = Domain(tasks + long, slots=400)
    domain.launch("two")
    domain.launch("one", after=1)
    assert max(starts(domain.run(), "long")) < 30


def test_max_running():
    domain = Domain(backfill("a", 10), slots=10)
    domain.launch("a", max_running=2)
    assert max(Counter(map(round, (10 * t for t in starts(domain.run(), "a")))).values()) == 2


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_dead_list_holds_back_only_its_own_tasks(is_elsewhere):
    score = task("score", task_list="gpu", holds=ONE_DB, priority=1)
    tasks = [score, task("report", "gate", holds=ONE_DB), task("gate", seconds=20)]
    roots = [root("one", "score", *["report"] * (not is_elsewhere)), root("two", "report")]
    domain = Domain(roots + tasks, resources={DB: 1})
    real = domain.workers._step

    def until_planned(name, life):
        domain.workers.absent.add("gpu") if name == "gpu" and domain.elapsed < 100 else None
        real(name, life)

    domain.workers._step = until_planned
    domain.launch("one")
    if is_elsewhere:
        domain.launch("two")
    assert len(starts(domain.run(100), "report")) == 1
    domain.workers.absent.clear()
    assert len(starts(domain.run(), "score")) == 1


def test_a_wrapper_is_planned_on_whichever_list_has_a_worker():
    tasks = [task("score", task_list="gpu", family="Score", schedule_to_start=60), task("report")]
    domain = Domain([root("one", "score", "report", task_list="gpu"), *tasks])
    domain.workers.absent.add("gpu")
    domain.launch("one", other_lists=["default"])
    assert starts(domain.run(100), "report")[0] < 15
    scheduled = {
        e.id: e.attributes["activityType"]["name"]
        for e in domain.events("one", "ActivityTaskScheduled")
    }
    timeouts = domain.events("one", "ActivityTaskTimedOut")
    assert [scheduled[each.attributes["scheduledEventId"]] for each in timeouts].count("Score") == 1


@pytest.mark.parametrize(
    "action", ["SignalWorkflowExecution", "StartWorkflowExecution", "ListClosedWorkflowExecutions"]
)
def test_a_missing_permission_fails_the_workflow_and_is_named(action):
    domain = Domain([root("one", "a"), task("a")])
    domain.referee.see, real = lambda ids, event: None, domain.deciders._client._call

    def call(operation, request):
        if operation == action:
            raise client_error(operation, "AccessDeniedException")
        return real(operation, request)

    domain.deciders._client._call = call
    domain.launch("one")
    (failed,) = domain.run().events("one", "WorkflowExecutionFailed")
    assert f"{action} was refused" in failed.attributes["reason"]


@pytest.mark.parametrize(
    "text", [None, "?", '{"v":2}', '{"v":2,"member":1}', '{"v":2,"estate":[]}']
)
def test_junk_signals_harm_neither_side(text):
    domain = Domain([root("one", "a"), task("a", seconds=20)])
    domain.launch("one")
    domain.run(5)
    for name in ("one", names.BROKER):
        signal = {"signalName": names.BROKER_SIGNAL, **({"input": text} if text else {})}
        domain.swf.signal_workflow_execution(domain=DOMAIN, workflowId=name, **signal)
    assert domain.run().run(until_idle=True).referee.totals["workflows Completed"] == 1


def test_an_absurd_number_in_a_message_harms_neither_side():
    domain = Domain([root("one", "a"), task("a", seconds=20)])
    domain.launch("one")
    welcome, *_ = domain.run(5).events("one", "WorkflowExecutionSignaled")
    member = payload.decode(welcome.attributes["input"])["member"]
    text = payload.encode({"member": member, "left": math.inf, "ack": math.inf})
    for name in ("one", names.BROKER):
        signal = {"signalName": names.BROKER_SIGNAL, "input": text}
        domain.swf.signal_workflow_execution(domain=DOMAIN, workflowId=name, **signal)
    assert domain.run().run(until_idle=True).referee.totals["workflows Completed"] == 1


def test_a_shared_task_does_not_wait_in_a_backlog():
    domain = Domain([*backfill("fill", 1000), root("urgent", "fill700")], slots=2)
    domain.launch("fill")
    domain.launch("urgent", after=10)
    # It may wait for the 64 tasks of the backfill's head start, but not for all 700.
    assert starts(domain.run(), "fill700")[0] < starts(domain, "fill100")[0]


def test_a_lower_limit_takes_queued_tasks_back():
    tasks = [task(f"a{n}", holds=ONE_DB, seconds=10) for n in range(6)]
    domain = Domain([root("one", *(each.id for each in tasks)), *tasks], slots=2, resources={DB: 6})
    domain.launch("one")
    domain.run(15).set_limit("db", 0)
    assert max(starts(domain.run(100), "a")) < 15 and len(starts(domain, "a")) < 6
