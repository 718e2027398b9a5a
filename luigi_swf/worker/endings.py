"""The ways in which a job ends at the worker's hand, beside those that its process reports."""

from dataclasses import dataclass

from luigi_swf._protocol.results import Failure
from luigi_swf.worker.host.channel import Failed, Finished, Interrupted, Planned

TIMEOUT_EVENT = "event.core.timeout"
PROCESS_FAILURE_EVENT = "event.core.process_failure"


@dataclass
class Killed(Failed):
    """The worker has ended the process."""

    event: str | None = None  # the Luigi event to fire for it
    is_left_to_swf: bool = False  # we do not report it, so that SWF records a timeout
    why: str = ""  # OVERRAN or CUT_OFF, for the late report that we send instead


@dataclass
class Crashed(Killed):
    status: int | None = None  # None if the host has died too


@dataclass
class HandedBack:
    reason: str
    is_cut_short: bool = False  # the attempt had begun


@dataclass
class Unable:
    """The job cannot run on this machine, so another worker may do better."""

    failure: Failure
    is_cut_short: bool = False
    has_other_code: bool = False  # it could run another release
    is_routine: bool = False  # nothing is wrong with this machine


JobEnd = Finished | Planned | Failed | Interrupted | HandedBack | Unable


def outcome(ending: JobEnd, is_attempt: bool) -> str:
    """Name an ending as `status` does."""
    match ending:
        case Finished() if ending.report.handed_back:
            return "handed-back"
        case Finished() if ending.report.incomplete:
            return "checked"
        case Finished() if ending.report.handle is not None:
            return "submitted"
        case Finished():
            return "skipped" if ending.report.skipped else "succeeded"
        case Planned():
            return "suspended" if is_attempt else "succeeded"
        case Killed() if ending.event != PROCESS_FAILURE_EVENT:
            return "timed-out" if ending.event else "lost"
        case Failed():
            return "failed"
        case Interrupted():
            return "cancelled"
    return "handed-back"
