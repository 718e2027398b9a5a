"""The faults that a simulation may inject."""

from collections import Counter

KINDS = (
    "decider-restart",
    "decider-dies",  # between its poll and its answer
    "slow-decision",  # events land meanwhile
    "late-decision",  # so slow that it times out
    "throttled-call",
    "lost-reply",  # SWF acts, and the caller sees an error
    "short-pages",
    "lagging-history",
    "expired-run",
    "vanished-poll",
    "lost-worker",
    "unreported-result",
    "failed-plan",
    "failed-mail",
    "repeated-signal",
    "lost-piece",
    "hand-back",
    "lost-message",
    "repeated-message",
    "late-report",
    "outage",
    "lost-in-rollover",
    "unanswered-heartbeat",  # SWF has it, and the worker does not know
)
# Only the seeds with waits draw these.
OF_WAITS = {"failed-poll": 0.1, "failed-cancel": 0.2, "crashed-look": 0.05, "lost-step": 0.15}
# These add events that no decider can prevent, so a shrunken history has room for only a few.
_COSTLY = {"decider-dies", "late-decision", "lagging-history", "throttled-call", "lost-reply"}
_COSTLY |= {"lost-message", "repeated-message"}
_COSTLY_PER_RUN = 6


class Faults:
    def __init__(self, rng, rates):
        self.injected = Counter()
        self._rng, self._rates = rng, rates
        self._costly = 0

    def strikes(self, kind):
        rate = self._rates.get(kind)
        if not rate or self._rng.random() >= rate:
            return False
        if kind in _COSTLY:
            if self._costly >= _COSTLY_PER_RUN:
                return False
            self._costly += 1
        self.injected[kind] += 1
        return True

    def begin_run(self):
        self._costly = 0
