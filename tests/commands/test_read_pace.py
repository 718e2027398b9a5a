"""Following a run sees its end soon, with no more reads than the fleet's budget counts on."""

import heapq
import math
import random
import statistics

import pytest

from luigi_swf._client.read_pace import ReadPace

OF_THE_FLEET = (50, 60, 3)  # as in benchmarks/fleet.py


def follow(seed, tasks, seconds, slots):
    """Return how long the workflow took, how late its end was seen, and the number of reads."""
    chance, free, ends = random.Random(seed), [0.0] * slots, []
    for _ in range(tasks):
        ends.append(heapq.heappop(free) + seconds * chance.uniform(0.5, 1.5))
        heapq.heappush(free, ends[-1])
    pace, now, reads = ReadPace(0, longest=60), 0, 1
    while now < max(ends):
        now += pace.pause(now, left=1 + sum(end > now for end in ends), is_at_root=False)
        reads += 1
    return max(ends), now - max(ends), reads


@pytest.mark.parametrize(
    ("shape", "most_extra"),
    [(OF_THE_FLEET, 5), ((300, 0.06, 2), 8), ((150, 0.1, 1), 8), ((2000, 5, 20), 8)],
)
def test_steady_work_is_seen_to_end_soon_and_cheaply(shape, most_extra):
    runs = [follow(seed, *shape) for seed in range(30)]
    took, late, reads = map(statistics.mean, zip(*runs, strict=True))
    usual_reads = 10 * math.log(1 + min(took, 590) / 10) + max(0, took - 590) / 60
    assert late < (1 + took / 10) / 6 and reads < usual_reads + most_extra


def test_a_long_last_task_is_read_as_seldom_as_any():
    pace, now, reads = ReadPace(0, longest=60), 600, 0
    while now < 600 + 3600:
        now, reads = now + pace.pause(now, left=1, is_at_root=True), reads + 1
    assert 60 < reads < 70
