"""A clock that skips from one event to the next."""

import heapq
import itertools
import math
from contextlib import contextmanager
from types import SimpleNamespace

from luigi_swf._protocol import names
from luigi_swf._swf import retry
from luigi_swf.decider import cache, loop
from luigi_swf.decider.broker import serving
from swfsim.service import DOMAIN

EPOCH = 1_700_000_000


class Clockwork:
    """A subclass has an `engine`, `workers` and an `rng`."""

    end = None  # Once this is set, time stands still.

    def __init__(self):
        self.now = EPOCH
        self._agenda, self._order = [], itertools.count()

    @property
    def elapsed(self):
        return self.now - EPOCH

    def after(self, seconds, action):
        heapq.heappush(self._agenda, (self.now + seconds, next(self._order), action))

    def pass_time(self, seconds):
        """Let everything but the deciders go on."""
        until = self.now + seconds
        while not self.end and self._step(until):
            pass

    @contextmanager
    def in_charge(self):
        """Have the product's waits pass on this clock."""
        real = loop.time, retry.time, serving.time, cache.time, retry.random
        time = SimpleNamespace(monotonic=lambda: self.now, sleep=self.pass_time)
        loop.time = retry.time = serving.time = cache.time = time
        retry.random = self.rng
        try:
            yield
        finally:
            loop.time, retry.time, serving.time, cache.time, retry.random = real

    def is_decision_due(self, task_list=names.DECISION_TASK_LIST):
        return self.engine.has_task("PollForDecisionTask", DOMAIN, task_list)

    def _step(self, until):
        self.workers.poll()
        planned = self._agenda[0][0] if self._agenda else math.inf
        due = min(planned, self.engine.next_deadline() or math.inf)
        self.now = max(self.now, min(due, until))
        if due > until:
            return False
        self.engine.fire_due()
        while self._agenda and self._agenda[0][0] <= self.now and not self.end:
            heapq.heappop(self._agenda)[2]()
        return True
