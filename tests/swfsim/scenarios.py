"""Make a random workflow, with random faults and a meddling operator, from a seed."""

import random
from collections import Counter

from luigi_swf._protocol import names
from luigi_swf._protocol.launch import Settings
from luigi_swf._protocol.limits import Limits
from luigi_swf._protocol.plan import MUTEX, RESOURCE
from swfsim import faults, outside
from swfsim.pipeline import task
from swfsim.shapes import quick_family, tops
from swfsim.world import World

_LISTS = ("default", "gpu", "db")
_TASK_EVENTS = ("failure", "retry", "success")
_WORKFLOW_EVENTS = ("success", "failure", "cancel", "task-failure", "task-retry")
_HIGHER_RATES = {"slow-decision": 0.4, "short-pages": 0.3, "expired-run": 0.5, "lost-piece": 0.1}
_HIGHER_RATES |= {"repeated-signal": 0.3, "failed-plan": 0.2, "failed-mail": 0.2}
_JUNK = [("retry", None), ("retry", "nobody"), ("restart", "t0"), (names.PIECE_SIGNAL, "?")]


def simulate(seed, waits=False):
    """Run one seed to its end, and return what it reached."""
    world = build(seed, waits).run()
    state = world.state()
    assert state.run.ending and state.wf_run_id == world.execution.runId
    totals = world.referee.totals + world.faults.injected
    totals[f"workflows {world.status}"] += 1
    totals["like AWS"] += world.is_like_aws
    totals["tasks"] += len(state.graph.nodes)
    totals["rollovers"] += len(world.runs) - 1
    totals["events"] += world.event_counts.total()
    for kind, key in (
        ("WorkflowExecutionSignaled", "signalName"),
        ("MarkerRecorded", "markerName"),
    ):
        totals.update(f"{key[:6]} {event.attributes[key]}" for event in world.events(kind))
    totals.update(Counter(e.attributes.get("cause") for run in world.runs for e in run))
    del totals[None]
    return +totals


def build(seed, waits=False):
    """With `waits`, it also gets late data, outside jobs and perhaps a deadline."""
    rng = random.Random(seed)
    tasks = _tasks(rng)
    if seed % 4 == 2:
        _add_quick_family(tasks, random.Random(-seed))
    is_meddled, is_flooded = rng.random() < 0.5, rng.random() < 0.04
    kinds = [kind for kind in faults.KINDS if rng.random() < 0.5] if rng.random() < 0.85 else []
    rates = {kind: _HIGHER_RATES.get(kind, 0.04) for kind in kinds}
    if is_meddled or is_flooded:
        rates.pop("expired-run", None)
    more, own_rng = {}, random.Random(f"waits {seed}")
    if waits:
        outside.add_waits(tasks, own_rng)
        rates |= outside.some_faults(own_rng)
        rates.pop("expired-run", None)
        more["timeout"] = own_rng.choice([None, None, own_rng.randint(1, 400)])
    delays = ["late", "stalled"] * (seed % 5 == 0)
    is_local = rng.random() < 0.1
    world = World(
        tasks,
        settings=Settings(
            lost_timeout=rng.choice([20, 120]),
            retry_window=rng.choice([0, 0, 60, 400]),
            notify=[event for event in _WORKFLOW_EVENTS if rng.random() < 0.3] + delays,
            late_after=60,
            stalled_after=100,
            resources={"cpu": 3},
        ),
        limits=Limits(
            history_events=rng.choice([240, 240, 300, 500]),
            open_activities=rng.choice([2, 5, 1000]),
            request_bytes=rng.choice([70_000, 900_000]),
            group_from=10,
        ),
        launch=more | ({"only_list": "local", "slots": 2} if is_local else {}),
        quotas=_throttles(rng),
        workers=rng.choice([1, 2, 8]),
        absent_until={rng.choice(_LISTS): rng.choice([30, 500])} if rng.random() < 0.3 else {},
        deciders=rng.choice([1, 1, 3]),
        fault_rates=rates,
        seed=seed,
        audit_rate=0.04,
        may_overflow=is_flooded,
        most_events=20_000,
        like_aws=seed % 3 == 2,
    )
    for _ in range(rng.randint(1, 12) if is_meddled else 0):
        world.after(rng.uniform(0, rng.choice([5, 40, 400, 1500])), lambda: _meddle(world))
    if is_meddled:
        _race_the_closes(world, 3)
    if rng.random() < 0.12:
        world.after(rng.uniform(0, rng.choice([5, 100])), world.cancel)
    if seed % 7 == 3:
        start = rng.uniform(0, rng.choice([5, 100]))
        world.after(start, lambda: world.signal("pause"))
        world.after(start + rng.choice([0.5, 20, 900]), lambda: world.signal("resume"))
    if waits and own_rng.random() < 0.2:
        world.after(own_rng.uniform(0, 200), world.cancel)
    if is_flooded:
        world.after(rng.uniform(0, 10), lambda: _flood(world, 90))
    return world


def _add_quick_family(tasks, rng):
    quick, last = quick_family(rng, ["fail", "final", "lose", "lose", "cut-off"]), tasks[-1]
    for each in quick:
        each.yields = [[last.id]] if rng.random() < 0.03 else []
    tasks[0].deps += tops(quick)
    tasks += quick


def _throttles(rng):
    if rng.random() < 0.75:
        return {}
    rates = {
        "ScheduleActivityTask": (3, 1),
        "StartTimer": (2, 0.5),
        "ContinueAsNewWorkflowExecution": (1, 0.1),
    }
    return {"throttle": True, "rates": rates}


def _tasks(rng):
    """A task depends only on later ones, so there is no cycle."""
    ids = [f"t{number}" for number in range(rng.randint(2, rng.choice([12, 30, 60])))]
    lists = _LISTS[: rng.randint(1, 3)]
    bad_luck, bulk = rng.choice([0, 0.15, 0.4]), 7_000 if rng.random() < 0.05 else 0
    tasks = [_task(rng, each, ids[n + 1 :], lists, bad_luck) for n, each in enumerate(ids)]
    for number, each in enumerate(tasks[1:], 1):
        each.bulk, each.has_marker = bulk, number % 2 == 0 or bool(each.options.batch)
        parent = tasks[rng.randrange(number) if rng.random() < 0.6 else 0]
        group = rng.choice([parent.deps, *parent.yields, *parent.yields])
        if each.id not in group:
            group.append(each.id)
    return tasks


def _task(rng, task_id, later, lists, bad_luck):
    def chance(probability):
        return rng.random() < probability

    def some(most):
        return rng.sample(later, min(len(later), rng.randint(0, most)))

    given = {"task_list": rng.choice(lists), "priority": rng.choice([0, 0, 0, 5, -1.5])}
    given["notify"] = tuple(event for event in _TASK_EVENTS if chance(0.1))
    if chance(0.2):
        return task(task_id, *some(1), **given | _batched(rng, bad_luck), family="Batch")
    given |= {"broken": rng.randint(1, 2) if chance(0.07) else 0, "retries": rng.choice([0, 1, 3])}
    if chance(0.25):
        given |= rng.choice([{"tolerated_count": 1}, {"tolerated_fraction": 0.5}])
    if chance(0.15):
        return task(task_id, *some(3), **given, wrapper=True, family="Wrapper")
    given |= {"complete": chance(0.08), "seconds": rng.choice([0.1, 1, 1, 8, 70])}
    if chance(0.5):
        given |= {"retry_delay": rng.choice([0.5, 5, 90]), "retry_backoff": rng.choice([1, 2])}
        given |= {"retry_max_delay": 150, "retries": rng.choice([1, 3, None])}
    results = ["fail", "fail", "fail", "final", "lose"]
    if chance(0.2):
        given["start_to_close"] = 80
        results.append("hang")
    if chance(bad_luck):
        given["script"] = rng.choices(results, k=rng.randint(1, 5))
    given |= {"heartbeat": 10} if chance(0.1) else {}
    given |= {"schedule_to_start": 60} if chance(0.1) else {}
    given["holds"] = ((MUTEX + rng.choice("ab"), 1),) if chance(0.3) else ()
    if chance(0.25):
        given["holds"] += ((RESOURCE + "cpu", rng.choice([1, 2, 3])),)
        given["keeps"] = {"cpu": rng.choice([0, 1])} if chance(0.4) else None
    if later and chance(0.25):
        given["yields"] = [[rng.choice(later)] for _ in range(rng.randint(1, 2))]
    if chance(0.1):
        given["changed_deps"] = some(3)
    return task(task_id, *some(2), **given)


def _batched(rng, bad_luck):
    script = ["fail"] if rng.random() < bad_luck else []
    return {"batch": "b", "batch_size": 3, "retries": 1, "script": script}


def _meddle(world):
    rng, referee = world.rng, world.referee
    known = [each for each in referee.records if not referee.is_in_doubt(each)]
    troubled = [each for each in known if referee.records[each].failures]
    if not known or rng.random() < 0.15:
        world.signal(*rng.choice(_JUNK))
        return
    chosen = troubled if troubled and rng.random() < 0.8 else known
    lines = rng.sample(chosen, min(len(chosen), rng.randint(1, 2)))
    world.signal(rng.choice([names.RETRY_SIGNAL, names.MARK_DONE_SIGNAL]), "\n".join(lines))


def _race_the_closes(world, count):
    """Meddle just before a run closes or, at a rollover, before the checkpoint is copied."""

    def race():
        action = world.cancel if world.rng.random() < 0.1 else lambda: _meddle(world)
        if world.rng.random() < 0.5:
            action()
        else:
            world.deciders.before_answer = action
        if count > 1:
            _race_the_closes(world, count - 1)

    world.deciders.before_closing = race


def _flood(world, count):
    """Signals come as fast as the decider answers, so that it always has a chance to roll over."""
    is_quiet = world.runs[-1][-1].type != "DecisionTaskStarted" and not world.is_decision_due()
    last = next(e for e in reversed(world.runs[-1]) if e.type.startswith("DecisionTask"))
    if is_quiet and last.type == "DecisionTaskCompleted":
        world.signal("retry", "nobody")
        count -= 1
    if count:
        world.after(0.3, lambda: _flood(world, count))
