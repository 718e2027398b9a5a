"""Run seeds with several executions, and see that deliberate breaks of the broker are caught."""

from collections import Counter
from dataclasses import replace

import pytest
from swfsim import domain
from swfsim.fleet import Fleet
from swfsim.referee import Violation

from luigi_swf._protocol.job import RunJob
from luigi_swf._protocol.sharing import Line
from luigi_swf._state.broker import recovery, reruns, rules
from luigi_swf._state.broker.state import Broker
from luigi_swf._state.execution import moving
from luigi_swf._state.execution.sharing import conversation, staleness
from luigi_swf._state.execution.tasks import attempts, evidence
from luigi_swf.decider.broker import leftovers

FEATURES = (
    "brokers Completed",
    "brokers ContinuedAsNew",
    "brokers Terminated",
    "refused rollovers of the broker",
    "looks at another team's output",
    "dropped tasks redone",
    "moves to another release",
    "reruns abandoned",
    "starts during a rerun",
    "skips for a marker",
    "skips for another's run",
    *(
        f"workflows {how}"
        for how in ("Canceled", "ContinuedAsNew", "Failed", "Terminated", "TimedOut")
    ),
)


def test_no_seed_breaks_a_rule_and_together_they_reach_every_feature():
    totals = Counter()
    # In 962, SWF denies knowing a run that has just continued. In the last two, a setback
    # outlives a later success.
    for seed in (*range(150), 962, 2057, 8842):
        try:
            totals += domain.simulate(seed)
        except Exception as error:
            pytest.fail(
                f"{error!r}; to repeat it: PYTHONPATH=tests python -m swfsim --domain {seed}"
            )
    assert [name for name in (*FEATURES, *domain.FAULTS) if not totals[name]] == []


def grant_a_task_that_is_held(patch):
    real = rules._grant
    patch(rules, "_grant", lambda broker, holders: real(broker, {}))


def ignore_limits(patch):
    patch(Broker, "limit", lambda broker, resource: 99)


def keep_results_from_waiters(patch):
    patch(evidence, "hear", lambda *news: None)


def hand_over_without_waiting_for_the_old_attempt(patch):
    patch(leftovers, "_longest_life", lambda workflow, activity: -100)


def forget_closed_executions_at_once(patch):
    patch(rules, "MEMORY_SECONDS", -1)


def say_nothing_of_running_attempts_at_a_recall(patch):
    patch(conversation, "_hold", lambda *arguments: None)


def start_from_nothing_after_a_termination(patch):
    patch(recovery, "state_before", lambda *arguments, **more: Broker())


def never_look_at_silent_holders(patch):
    patch(rules, "_awaited", lambda broker, holders: set())


def never_send_a_message_again(patch):
    patch(Line, "tick", lambda line, now: None)


def skip_whatever_is_complete(patch):
    real = RunJob.encode
    patch(RunJob, "encode", lambda job: real(replace(job, evidence="vanished")))


def accept_a_rerun_before_all_have_heeded(patch):
    patch(staleness, "_may_start_a_task", lambda workflow, activity: False)


def tell_newcomers_of_no_rerun(patch):
    patch(reruns, "welcome", lambda broker, member: setattr(member, "heeded", broker.round))


def forget_what_a_closed_rerun_has_left(patch):
    real, nothing = reruns.settle, {"stale": {}}
    patch(
        reruns, "settle", lambda broker, member, left: real(broker, member, left and left | nothing)
    )


def take_the_deployed_release_for_the_workflows(patch):
    patch(Fleet, "objection", lambda fleet, job, release: None)


def never_move(patch):
    patch(moving, "move_if_due", lambda workflow: None)


def believe_a_look_at_external_data(patch):
    for module in (evidence, attempts):
        patch(module, "TROUBLED", ())


# Few seeds show these, so the search begins at one that did.
FIRST_SEEDS = {
    hand_over_without_waiting_for_the_old_attempt: 27,
    never_look_at_silent_holders: 303,
    accept_a_rerun_before_all_have_heeded: 127,
    tell_newcomers_of_no_rerun: 49,
    believe_a_look_at_external_data: 301,
}


@pytest.mark.parametrize(
    ("sabotage", "rule"),
    [
        (grant_a_task_that_is_held, "two attempts at once"),
        (ignore_limits, "resource limit"),
        (keep_results_from_waiters, "run after success"),
        (hand_over_without_waiting_for_the_old_attempt, "two attempts at once"),
        (forget_closed_executions_at_once, "run after success"),
        (say_nothing_of_running_attempts_at_a_recall, "two attempts at once"),
        (start_from_nothing_after_a_termination, "run after success"),
        (never_look_at_silent_holders, "stall"),
        (never_send_a_message_again, "stall"),
        (skip_whatever_is_complete, "partial output"),
        (accept_a_rerun_before_all_have_heeded, "run without clearing"),
        (tell_newcomers_of_no_rerun, "stale input"),
        (forget_what_a_closed_rerun_has_left, "stale input"),
        (take_the_deployed_release_for_the_workflows, "mixed releases"),
        (never_move, "stall"),
        (believe_a_look_at_external_data, "partial output"),
    ],
)
def test_the_simulation_catches(sabotage, rule, monkeypatch):
    sabotage(monkeypatch.setattr)
    broken = set()
    first = FIRST_SEEDS.get(sabotage, 0)
    for seed in range(first, first + 400):
        try:
            domain.build(seed).run()
        except Violation as violation:
            broken.add(violation.rule)
        if rule in broken:
            break
    assert rule in broken
