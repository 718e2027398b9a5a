"""Timings of simulated workflows, with their yields, lost workers, refusals and rollovers."""

from itertools import pairwise

import pytest
from harness import every
from swfsim import scenarios
from swfsim.service import DOMAIN

from luigi_swf._client.backend import Backend
from luigi_swf._client.reading.record import Record
from luigi_swf._client.timings.critical_path import KINDS, Timings
from luigi_swf._task_logs import LogStore


def check(record, now):
    timings = Timings(record, now)
    path = timings.critical_path()
    edges = [
        timings.start,
        *(time for step in path for time in (step.start, step.end)),
        timings.end,
    ]
    assert edges[::2] == pytest.approx(edges[1::2], abs=1e-4)
    assert every(before <= after + 1e-4 for before, after in pairwise(edges))
    assert timings.phases().keys() <= KINDS.keys()
    assert record.workflow.graph.nodes
    for node in record.workflow.graph.nodes:
        waits = [seconds for _, seconds in timings.waits(node)]
        assert min(waits, default=0) > -1e-4 and sum(waits) < timings.end - timings.start + 1e-4


@pytest.mark.parametrize("seed", [*range(6), 102])
def test_the_critical_path_has_no_gap_and_no_overlap(seed):
    world = scenarios.build(seed)
    backend = Backend(world.swf, DOMAIN, LogStore())
    for seconds in (5, 30, 200, 10**6):
        world.run(seconds)
        check(Record(backend, world.workflow_id, world.execution.runId), world.now)
