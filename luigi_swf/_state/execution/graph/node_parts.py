"""What has happened to one task: in planning, in its attempts, to its output, and while it waits.

A checkpoint stores these fields under their names, so the names are part of the format.
"""

from dataclasses import dataclass, replace
from typing import Any

from luigi_swf._protocol.formats import stored_fields, to_json
from luigi_swf._protocol.limits import FREE_LOSSES
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import AFTER_A_LOSS, Evidence
from luigi_swf._protocol.results import Failure
from luigi_swf._protocol.sharing import AttemptEnd
from luigi_swf._protocol.waiting import Answer
from luigi_swf._text import cut_middle

MOST_IN_A_LOOK = 256
_KEPT_TRACEBACK_CHARS = 1_500
UNFINISHED = (Evidence.SPOILED, Evidence.LEFT_OVER, Evidence.CUT_SHORT)
TROUBLED = (*UNFINISHED, Evidence.VANISHED)


@dataclass(slots=True)
class Planning:
    broken: bool = False  # planning it raised, so its attempt plans it again
    replans: int = 0  # times in a row that planning it was lost, or gave a new answer
    reopened_at: float = 0  # it was complete, and was planned again then as its output had gone
    is_left_behind: bool = False  # it is from the plan of an earlier release

    def save(self) -> Json:
        return to_json(self)

    @classmethod
    def restored(cls, row: Json) -> "Planning":
        return cls(**_own_fields(cls, row))


@dataclass(slots=True)
class Tries:
    activities: int = 0  # how many were scheduled for it, which numbers their ids
    attempts: int = 0  # how many have started
    failures: int = 0  # attempts that spent a retry
    losses: int = 0  # attempts whose worker was lost, and that spent none
    lost_activity: str = ""  # the latest of those, until its worker says that it was cut off
    outages: int = 0  # attempts that were killed for want of SWF, which count for nothing
    extra_attempts: int = 0  # granted by `retry` signals
    failure: Failure | None = None  # the latest one, until it succeeds
    due: float | None = None  # when its backoff ends, or its next look is due
    resuming: bool = False  # its next activity continues an attempt, as after a yield
    mark_pending: bool = False  # it was marked done while queued, and is being withdrawn
    waived: bool = False  # it was marked or tolerated a failure, so complete() may still say no
    token: str = ""  # for submitting its outside job, until a job with that token has ended
    has_had_a_token: bool = False  # so what an earlier plan has said of its job is out of date
    meets_a_job: bool = False  # its latest attempt was told that an earlier job may be running

    def give_token(self, token: str, meets_a_job: bool = False) -> None:
        self.token, self.has_had_a_token, self.meets_a_job = token, True, meets_a_job

    def begin(self) -> None:
        self.attempts += not self.resuming
        self.resuming = False

    def succeed(self) -> None:
        self.failure, self.mark_pending = None, False

    def fail(self, failure: Failure) -> None:
        self.failures += 1
        short = cut_middle(failure.traceback, _KEPT_TRACEBACK_CHARS)
        self.failure = replace(failure, traceback=short)

    def lose(self, activity_id: str, was_cut_off: bool) -> bool:
        """Count a lost attempt. Return False if there have been too many to pass over."""
        if was_cut_off:
            self.outages += 1
        elif self.losses < FREE_LOSSES:
            self.losses, self.lost_activity = self.losses + 1, activity_id
        else:
            return False
        return True

    def forgive_loss(self, activity_id: str) -> None:
        """Count it as an outage instead: the worker was not lost, but cut off from SWF."""
        if self.lost_activity == activity_id:
            self.losses, self.outages, self.lost_activity = self.losses - 1, self.outages + 1, ""

    def mark(self) -> None:
        self.waived, self.mark_pending = True, False

    def save(self) -> Json:
        return to_json(self) | ({"failure": to_json(self.failure)} if self.failure else {})

    @classmethod
    def restored(cls, row: Json) -> "Tries":
        made = cls(**_own_fields(cls, row))
        made.failure = Failure(**row["failure"]) if "failure" in row else None
        return made


@dataclass(slots=True)
class Output:
    """What is known of it, from this execution and from others."""

    planned_at: float = 0  # no later than the call of its complete()
    found_complete: bool = False  # it is complete, unless another execution is still writing it
    evidence: Evidence = Evidence.NONE
    outcome: str = ""  # of its latest attempt here; see `AttemptEnd`
    outcome_at: float = 0
    running_in: str = ""  # the workflow id of the execution that holds it now
    ran_in: str = ""  # likewise, of the one that ran it with success

    def learn(self, outcome: AttemptEnd, ran_in: str, is_external: bool, now: float) -> None:
        """Take in how an attempt has ended, here or elsewhere."""
        if outcome is AttemptEnd.SUCCEEDED:
            self.evidence, self.ran_in = Evidence.ELSEWHERE, ran_in
        elif is_external:
            is_marked, self.outcome_at = outcome is AttemptEnd.MARKED, now
            self.evidence = Evidence.NONE if is_marked else Evidence.SPOILED
            self.found_complete &= is_marked
        elif outcome is not AttemptEnd.MARKED:
            self.found_complete, self.ran_in = False, ""
            spoiled = Evidence.LEFT_OVER if self.evidence in AFTER_A_LOSS else Evidence.SPOILED
            if outcome is AttemptEnd.FAILED:
                self.evidence = spoiled
            elif outcome is AttemptEnd.SUSPENDED:  # It has run up to a yield, and is to go on.
                self.evidence = spoiled if self.evidence in TROUBLED else Evidence.NONE
            elif outcome is AttemptEnd.CUT_SHORT or self.evidence in UNFINISHED:
                self.evidence = Evidence.CUT_SHORT
            else:
                self.evidence = Evidence.VANISHED

    def note_own(self, outcome: AttemptEnd, now: float, has_a_job: bool) -> None:
        """Keep what other executions are to be told. Call `learn` first."""
        is_doubted = outcome is AttemptEnd.VANISHED and self.evidence is Evidence.CUT_SHORT
        if outcome is AttemptEnd.FAILED and not has_a_job:  # They would take that to be running.
            is_doubted = self.evidence is Evidence.LEFT_OVER
        self.outcome = (AttemptEnd.CUT_SHORT if is_doubted else outcome).value
        self.outcome_at = now

    def refute(self, now: float) -> None:
        """Forget that another execution ran it, since `complete()` is false here."""
        self.evidence, self.planned_at, self.ran_in = Evidence.NONE, now + 1e-6, ""

    def settle(self) -> None:
        self.evidence, self.planned_at, self.running_in = Evidence.NONE, 0, ""

    def save(self) -> Json:
        return to_json(self)

    @classmethod
    def restored(cls, row: Json) -> "Output":
        made = cls(**_own_fields(cls, row))
        made.evidence = Evidence(made.evidence)
        made.outcome = made.outcome and AttemptEnd(made.outcome).value  # one string for all
        return made


@dataclass(slots=True)
class Wait:
    """For late data, or for an outside job."""

    since: float
    until: float | None
    answer: str = Answer.NOT_YET  # of the latest look
    text: str = ""  # what that found missing, or its error
    looked_at_with: int = MOST_IN_A_LOOK  # tasks at most; fewer after a look has crashed or hung
    handle: str | None = None  # of the job, as JSON, once it is known
    was_finishing: bool = False  # an attempt may have begun finish()
    is_taken_up: bool = False  # from an earlier plan, and the broker has yet to grant it
    failed_cancels: int = 0

    def is_over(self, now: float) -> bool:
        return self.until is not None and now >= self.until

    @property
    def has_result(self) -> bool:
        return self.answer in (Answer.READY, Answer.JOB_FAILED)


def _own_fields(cls: Any, row: Json) -> Json:
    return {name: row[name] for name in row.keys() & stored_fields(cls).keys()}
