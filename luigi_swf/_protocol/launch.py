"""What a launcher sends to start a workflow."""

import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from luigi_swf._protocol import names, payload, tags
from luigi_swf._protocol.formats import NEWEST_FORMAT, from_json, to_json
from luigi_swf._protocol.limits import (
    DEADLINE_GRACE_SECONDS,
    DECISION_SECONDS,
    PAYLOAD_CHARS,
    YEAR_SECONDS,
    Limits,
)
from luigi_swf._protocol.names import digest
from luigi_swf._protocol.pieces import Parcel
from luigi_swf._protocol.plan import Entry, pack_entries, unpack_entries
from luigi_swf.errors import FormatError

# Room for what a continued run adds to the input.
_SPARE_CHARS = 1_000
# These steer the launcher or the logs, so a second launch may differ in them.
_INCIDENTAL_FLAGS = ("core_", "retcode_")


@dataclass
class Settings:
    """Workflow-wide values that decisions need. The launcher sets them and planning amends them."""

    lost_timeout: int = 120
    retry_window: float = 0
    notify: list[str] = field(default_factory=list)
    resources: dict[str, float] = field(default_factory=dict)  # by `lock_key`
    late_after: float | None = None
    stalled_after: float = 900
    keeps_release: bool = False
    reuses_process: bool = False


@dataclass
class RunContext:
    """What makes the pipeline's code behave on a worker as it did at launch."""

    modules: list[str] = field(default_factory=list)
    script: list[str] = field(default_factory=list)  # names under which `__main__` may import
    flags: dict[str, Any] = field(default_factory=dict)
    defaults: dict[str, Any] = field(default_factory=dict)  # see `pins`
    # Luigi's event handlers in a launching script.
    handlers: list[dict[str, str]] = field(default_factory=list)
    # Tasks that were begun and not finished before a `retry` started the workflow again, by id.
    # Each has its "ref", its "parents", its "evidence", and "must_run" if someone has said so.
    # One with an outside "job" has that job's token and handle.
    # The tasks above them are here too, with "is_above" in place of those two.
    unfinished: dict[str, Any] = field(default_factory=dict)
    rerun: dict[str, Any] = field(default_factory=dict)  # a Rerun
    preview: dict[str, Any] = field(default_factory=dict)  # a Preview
    # The ids of tasks that count as done without running.
    marked: list[str] = field(default_factory=list)


@dataclass
class Continued:
    """What a run needs to know of the one before it, even if that one has expired."""

    first_run_id: str
    last_event_id: int
    started_at: float
    deadline: float
    cancel_requested: bool = False
    has_attempts: bool = False  # some were running, and go on in this run
    is_overdue: bool = False  # this run is only there for SWF to time it out


@dataclass
class BackfillSettings:
    """The tasks that the root of such a workflow requires are its days."""

    param: str  # the parameter in which they differ
    unit: str  # what to call one, such as "day" or "hour"
    newest_first: bool = False
    at_once: int | None = None


@dataclass
class Launch:
    """A workflow's input."""

    root: Entry
    context: RunContext = field(default_factory=RunContext)
    settings: Settings = field(default_factory=Settings)
    timeout: int | None = None  # the root's swf_wf_start_to_close_timeout
    only_list: str | None = None  # a local run maps every task list to this one
    slots: int | None = None
    withheld: list[str] = field(default_factory=list)  # private flags that only that run knows
    by: dict[str, str] = field(default_factory=dict)  # see `authors`
    # The run that it comes "after", or its "schedule", when that was "due", and if it "is_manual".
    origin: dict[str, Any] = field(default_factory=dict)
    wf_run_id: str | None = None  # set when a failed workflow is started again
    limits: Limits = field(default_factory=Limits)
    continued: Continued | None = None
    # Besides its own, those that can plan a wrapper root.
    other_lists: list[str] = field(default_factory=list)
    priority: float = 0  # added to that of every task
    max_running: int | None = None
    backfill: BackfillSettings | None = None
    values: dict[str, str] = field(default_factory=dict)  # the root's large values, by digest
    parcel: str = ""  # the context and the values follow as signals, under this name
    flags_digest: str = ""  # stands in for the flags that are in the parcel
    nonce: str = ""  # lets a launcher know its own start if the reply was lost
    is_solitary: bool = False  # it shares nothing, and leaves the broker alone
    code: dict[str, str] = field(default_factory=dict)  # the launcher's; see `release.py`
    is_preview: bool = False  # it only plans, for a rerun
    format: int = NEWEST_FORMAT  # as read; the fold of an old run keeps a few rules of its own

    def fitted(self) -> tuple["Launch", list[str]]:
        """Return an input that SWF takes, and the pieces that must follow it as signals."""
        if len(self.encode()) <= PAYLOAD_CHARS - _SPARE_CHARS:
            return self, []
        parcel = Parcel(payload.encode({"context": to_json(self.context), "values": self.values}))
        stub = replace(self, context=RunContext(), values={}, parcel=parcel.name)
        return replace(stub, flags_digest=self._digest_of_flags()), parcel.pieces

    @property
    def type_name(self) -> str:
        return names.PREVIEW if self.is_preview else names.swf_name(self.root.options.family)

    def attributes(self, version: str, decision_list: str) -> dict[str, Any]:
        """Return what starts it, as a call or as a decision."""
        lifetime = (self.timeout or YEAR_SECONDS) + DEADLINE_GRACE_SECONDS
        return {
            "workflowType": {"name": self.type_name, "version": version},
            "taskList": {"name": decision_list},
            "input": self.encode(),
            "executionStartToCloseTimeout": str(min(lifetime, YEAR_SECONDS)),
            "taskStartToCloseTimeout": str(DECISION_SECONDS),
            "childPolicy": "TERMINATE",
            "tagList": self._tags(),
        }

    def _tags(self) -> list[str]:
        found = [] if self.is_solitary else [names.TAG]
        found += [tags.again(self.wf_run_id)] if self.wf_run_id else []
        return found + tags.of_params(json.loads(payload.as_text(self.root.params)))

    def asks_the_same_as(self, other: "Launch") -> bool:
        ours, theirs = ({**each.root.ref, "defaulted": None} for each in (self, other))
        is_paced_alike = (self.priority, self.max_running) == (other.priority, other.max_running)
        return (
            ours == theirs
            and is_paced_alike
            and self.backfill == other.backfill
            and self.context.rerun == other.context.rerun
            and self._digest_of_flags() == other._digest_of_flags()
        )

    def _digest_of_flags(self) -> str:
        flags = self.context.flags.items()
        kept = (
            payload.compact(flag) for flag in flags if not flag[0].startswith(_INCIDENTAL_FLAGS)
        )
        return self.flags_digest or digest(kept)

    def encode(self) -> str:
        data = to_json(self)
        for name in {"context", "settings", "limits", "continued", "backfill"} & data.keys():
            data[name] = to_json(data[name])
        return payload.encode({**data, "root": pack_entries([self.root])})

    @classmethod
    def decode(cls, text: str | None) -> "Launch":
        data, format = payload.decode_with_format(text)
        parts: dict[str, Callable[[Any], Any]] = {
            "root": lambda part: unpack_entries(part)[0],
            "context": lambda part: from_json(RunContext, part),
            "settings": lambda part: from_json(Settings, part),
            "limits": lambda part: from_json(Limits, part),
            "continued": lambda part: from_json(Continued, part),
            "backfill": lambda part: from_json(BackfillSettings, part),
        }
        try:
            given = {k: parts[k](v) if k in parts else v for k, v in data.items()}
            return from_json(cls, {**given, "format": format})
        except (FormatError, KeyError, IndexError, TypeError, ValueError) as error:
            raise FormatError(f"not the input of a luigi-swf workflow: {error}") from error
