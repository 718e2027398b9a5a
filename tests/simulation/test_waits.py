"""Run seeds with late data, outside jobs and deadlines, and see that breaks of those are caught."""

from collections import Counter

import pytest
from swfsim import domain, faults, scenarios
from swfsim.referee import Violation

from luigi_swf._pipeline.run import outside_job
from luigi_swf._state.execution import notices
from luigi_swf._state.execution.graph.node_parts import Wait
from luigi_swf._state.execution.parts.open_activities import OpenActivities
from luigi_swf._state.execution.sharing import conversation
from luigi_swf._state.execution.tasks import late_data, outside_jobs

FEATURES = (
    "cancelled jobs",
    "jobs left to a person",
    "repeated submits",
    "second jobs refused",
    "steps of jobs taken up",
    "waits for data that came",
    "waits that timed out",
    "workflows TimedOut",
)
# In 145, the attempt that refuses a second job is lost. In 160 and 250, another workflow meets a
# job that is taken up. In 243, reruns wait for each other's failed tasks. In 247, a finish()
# outlives its workflow.
DOMAIN_SEEDS = (*range(3), 145, 160, 243, 247, 250)


def test_no_seed_breaks_a_rule_and_together_they_reach_every_feature():
    totals = Counter()
    for kind, flag, seeds in ((scenarios, "", range(25)), (domain, "--domain ", DOMAIN_SEEDS)):
        for seed in seeds:
            try:
                totals += kind.simulate(seed, waits=True)
            except Exception as error:
                command = f"PYTHONPATH=tests python -m swfsim --waits {flag}{seed}"
                pytest.fail(f"{error!r}; to repeat it: {command}")
    assert [name for name in (*FEATURES, *faults.OF_WAITS) if not totals[name]] == []


def give_each_try_its_own_token(patch):
    patch(outside_jobs, "token_for", lambda workflow, node: f"{node.id} {node.tries.activities}")


def let_a_job_hold_nothing(patch):
    patch(OpenActivities, "begin_outside_job", lambda ours, n: ours.outside_jobs.setdefault(n))
    patch(OpenActivities, "end_outside_job", lambda ours, n: ours.outside_jobs.pop(n))


def leave_jobs_running_at_a_cancel(patch):
    patch(outside_jobs, "_is_out_of_reach", lambda workflow, node: True)


def wait_too_long(patch):
    patch(late_data, "Wait", lambda since, until: Wait(since, until + 100))


def keep_the_deadline_quiet(patch):
    patch(notices, "of_deadline", lambda workflow: None)


def submit_beside_a_job_that_was_left(patch):
    patch(outside_job, "refuse_a_second_job", lambda *arguments: None)


def release_a_claim_between_polls(patch):
    patch(conversation, "_UNDER_WAY", conversation._UNDER_WAY[:2])


@pytest.mark.parametrize(
    ("sabotage", "kind", "first", "rule"),
    [
        (give_each_try_its_own_token, scenarios, 0, "two tokens"),
        (let_a_job_hold_nothing, scenarios, 0, "resource limit"),
        (leave_jobs_running_at_a_cancel, scenarios, 24, "job left running"),
        (wait_too_long, scenarios, 0, "endless wait"),
        (keep_the_deadline_quiet, scenarios, 16, "missing notification"),
        (submit_beside_a_job_that_was_left, domain, 3, "two jobs at once"),
        (release_a_claim_between_polls, domain, 0, "two jobs at once"),
    ],
)
def test_the_simulation_catches(sabotage, kind, first, rule, monkeypatch):
    sabotage(monkeypatch.setattr)
    broken = set()
    for seed in range(first, first + 40):
        try:
            kind.build(seed, waits=True).run(3_000)
        except Violation as violation:
            broken.add(violation.rule)
        if rule in broken:
            break
    assert rule in broken
