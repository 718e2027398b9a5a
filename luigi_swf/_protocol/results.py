"""What a worker answers when a job has ended."""

from dataclasses import dataclass, field

from luigi_swf._protocol import payload
from luigi_swf._protocol.formats import from_json, to_json
from luigi_swf._protocol.limits import PAYLOAD_CHARS, REASON_CHARS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.plan import Entry, pack_entries, unpack_entries
from luigi_swf._protocol.reference import Reference
from luigi_swf._text import cut, cut_middle

DISABLED = "The task is disabled"
# Why a worker killed an attempt, as it says in a late report.
OVERRAN = "overran"
CUT_OFF = "cut-off"


@dataclass
class Report:
    """What an activity returns when it completes, or when it suspends or is cancelled."""

    entries: list[Entry] = field(default_factory=list)
    yielded: list[str] | None = None
    # For a later rerun: by the id of each task that has run and may yield, the references of the
    # tasks that it has yielded without waiting. The graph has the others.
    passed_yields: dict[str, dict[str, Reference]] = field(default_factory=dict)
    settings: Json = field(default_factory=dict)
    defaults: Json = field(default_factory=dict)
    fatal: str | None = None  # ends the whole workflow
    skipped: bool = False  # it was already complete
    incomplete: bool = False  # the answer to `only_check`
    problems: list[str] = field(default_factory=list)  # of notifications and event handlers
    host: str = ""
    log: str | None = None
    parcel: str | None = None  # the real report came ahead, in signals
    # Large values that the entries name by digest.
    values: dict[str, str] = field(default_factory=dict)
    handed_back: str = ""  # why this worker leaves the job to another
    cut_short: str = ""  # the `AttemptEnd` of a handed-back attempt that had begun
    # It cannot run this pipeline: its "worker" name and the "traceback". With "has_other_code", it
    # could run another release. Before format 3 it also named the "others" busy on its task list.
    unable: Json = field(default_factory=dict)
    lacks_address: bool = False  # of a webhook, so it has sent nothing
    group: Json = field(default_factory=dict)  # a GroupProgress
    finished: int = 0  # of a survey: how many of its tasks the outputs show to be done
    release: Json = field(default_factory=dict)  # see `release.py`
    looks: list[tuple[str, str]] = field(default_factory=list)  # each task's `Answer` and text
    handle: str | None = None  # as JSON, of an outside job that goes on
    fired: Json = field(default_factory=dict)  # see `schedule.py`

    @property
    def is_a_success(self) -> bool:
        """If not, its activity closes as cancelled, which CloudWatch does not count."""
        return not (self.incomplete or self.handed_back) and self.handle is None

    def encode(self) -> str:
        data = to_json(self)
        if self.entries:
            data["entries"] = pack_entries(self.entries)
        return payload.encode(data)

    @classmethod
    def decode(cls, text: str | None) -> "Report":
        data = payload.decode(text) if text else {}
        if "entries" in data:
            data["entries"] = unpack_entries(data["entries"])
        return from_json(cls, data)


@dataclass
class Failure:
    """Why an attempt failed. In SWF, `details` is one line of JSON and then the traceback."""

    reason: str
    traceback: str = ""
    error: str = ""  # the exception's class
    final: bool = False  # no retry, whatever the budget
    missing_data: bool = False
    missing_module: bool = False
    never_began: bool = False  # run() was not called, so the output is as it was
    asks_a_person: bool = False  # whether to run it again, which `retry` answers with yes
    gone: list[str] = field(default_factory=list)  # dependencies that are complete no longer
    job_has_ended: bool = False  # its outside job has failed, succeeded or been cancelled
    timed_out: bool = False  # in a local run, whose worker keeps the time
    host: str = ""
    log: str | None = None
    group: Json = field(default_factory=dict)  # a GroupProgress

    @classmethod
    def overran(cls, attribute: str, seconds: int | None) -> "Failure":
        how = "no heartbeat() within" if "heartbeat" in attribute else "it ran past"
        return cls(f"Timed out: {how} {attribute} ({seconds} s)", timed_out=True)

    @property
    def summary(self) -> str:
        return f"{self.error}: {self.reason}" if self.error else self.reason

    def encode(self) -> dict[str, str]:
        facts = {k: v for k, v in to_json(self).items() if k not in ("reason", "traceback")}
        header = payload.encode(facts) + "\n"
        return {
            "reason": cut(self.reason, REASON_CHARS),
            "details": header + cut_middle(self.traceback, PAYLOAD_CHARS - len(header)),
        }

    @classmethod
    def decode(cls, reason: str | None, details: str | None) -> "Failure":
        header, _, traceback = (details or "").partition("\n")
        if not header.startswith(('{"v":', payload.COMPRESSED)):
            return cls(reason or "failed", details or "")
        told = {"reason": reason or "failed", "traceback": traceback}
        return from_json(cls, {**payload.decode(header), **told})
