from collections import Counter

import pytest
from swfsim import faults
from swfsim.scenarios import build, simulate

FEATURES = (
    "audited decisions",
    "backoffs",
    "batches",
    "carried attempts",
    "emergency rollovers",
    "final failures",
    "forgiven losses",
    "grouped tasks",
    "groups lost with heartbeats",
    "late reports",
    "like AWS",
    "lost attempts",
    "marker luigi-swf.replan",
    "notices",
    "replans",
    "rollovers",
    "signal luigi-swf.piece",
    "signal luigi-swf.release",
    "signal luigi-swf.withdraw",
    "signal mark-done",
    "signal pause",
    "signal retry",
    "signal luigi-swf.split",
    "skips",
    "surveys",
    "surveys that found outputs",
    "tolerated failures",
    "withdrawals",
    "workflows Canceled",
    "workflows Completed",
    "workflows Failed",
    "yields",
    "ACTIVITY_CREATION_RATE_EXCEEDED",
    "TIMER_CREATION_RATE_EXCEEDED",
    "UNHANDLED_DECISION",
)


def test_no_seed_breaks_a_rule_and_together_they_reach_every_feature():
    totals = Counter()
    for seed in range(400):
        try:
            totals += simulate(seed)
        except Exception as error:
            pytest.fail(f"{error!r}; to repeat it: PYTHONPATH=tests python -m swfsim {seed}")
    assert [name for name in (*FEATURES, *faults.KINDS) if not totals[name]] == []


def test_a_seed_gives_the_same_history_every_time():
    for seed in range(10):
        assert build(seed).run().runs == build(seed).run().runs
