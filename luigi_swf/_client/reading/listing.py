"""List and search a domain's executions."""

import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain
from typing import Any

from luigi_swf._client.backend import Backend
from luigi_swf._client.reading.words import is_call_of, is_in_ids
from luigi_swf._protocol import names, tags
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.parts.run import Ending

RUNNING, OPEN = "running", "open"
_PAGE = 1_000
_DAY = re.compile(r"\d{4}-\d\d-\d\d")
_ENDINGS = {
    "COMPLETED": Ending.COMPLETED,
    "FAILED": Ending.FAILED,
    "CANCELED": Ending.CANCELLED,
    "TIMED_OUT": Ending.TIMED_OUT,
    "TERMINATED": Ending.TERMINATED,
    "CONTINUED_AS_NEW": Ending.CONTINUED,
}
_PLAIN_FIELDS = ("workflow_id", "run_id", "family", "version", "status", "started_at", "ended_at")


def shown_status(status: str) -> str:
    """Name a status that was learnt without the history, which alone shows a pause."""
    return OPEN if status == RUNNING else status


@dataclass(frozen=True)
class Root:
    """A workflow's root task, as people know it."""

    family: str
    params: dict[str, str]

    @property
    def is_range(self) -> bool:
        return {"of", "of_params"} <= self.params.keys()

    @property
    def pipeline(self) -> str:
        """The family that does the work."""
        return self.params["of"] if self.is_range else self.family

    @property
    def title(self) -> str:
        return f"{self.family} of {self.pipeline}" if self.is_range else self.family

    @property
    def caption(self) -> str:
        """Its parameters. A Range task has many, of which the dates say most."""
        shown = self.params
        if self.is_range:
            ordered = (
                dict.fromkeys(("start", "stop", "first", "last"), "") | self.params | {"of": ""}
            )
            shown = {k: v for k, v in ordered.items() if v not in ("None", "{}", "")}
        return ", ".join(f"{name}={value}" for name, value in shown.items())

    def spans(self, word: str) -> bool:
        """Tell whether a word is a day of a backfill, or from a Range task's start to its stop."""
        if self.is_range and {"first", "last"} <= self.params.keys() and _DAY.fullmatch(word):
            first, last = self.params["first"][:10], self.params["last"][:10]
            return first <= word[: len(first)] <= last
        start, stop = (self.params.get(name, "") for name in ("start", "stop"))
        has_days = all(_DAY.match(each) for each in (start, stop)) and _DAY.fullmatch(word)
        return self.is_range and bool(has_days) and start[:10] <= word < stop

    def for_people(self) -> Json:
        return {"title": self.title, "caption": self.caption, "pipeline": self.pipeline}


@dataclass(frozen=True)
class Listed:
    workflow_id: str
    run_id: str
    family: str
    version: str
    status: str
    started_at: float
    ended_at: float | None
    tags: tuple[str, ...]

    @classmethod
    def from_swf(cls, info: Any) -> "Listed":
        ending, closed = _ENDINGS.get(info.get("closeStatus")), info.get("closeTimestamp")
        return cls(
            workflow_id=info["execution"]["workflowId"],
            run_id=info["execution"]["runId"],
            family=info["workflowType"]["name"],
            version=info["workflowType"]["version"],
            status=ending.value if ending else RUNNING,
            started_at=info["startTimestamp"].timestamp(),
            ended_at=closed.timestamp() if closed else None,
            tags=tuple(info.get("tagList", ())),
        )

    @cached_property
    def params(self) -> dict[str, str] | None:
        return tags.params_in(self.tags)

    @cached_property
    def root(self) -> Root:
        return Root(self.family, self.params or {})

    @cached_property
    def _text(self) -> str:
        return " ".join([self.root.title, *self.root.params.values()]).lower()

    def has_word(self, word: str) -> bool:
        # A parameter's name is the same in every run, so it counts only as part of `name=value`.
        is_pair = "=" in word and word in self.root.caption.lower()
        if is_pair or word in self._text or is_in_ids(word, (self.workflow_id, self.run_id)):
            return True
        # Without tags there is only the id, in which Luigi has replaced punctuation.
        name = self.workflow_id.lower()
        is_in_id = self.params is None and (word in name or _as_in_id(word) in name)
        return is_in_id or name.startswith(word) or self.root.spans(word)

    def as_json(self) -> Json:
        return {**{name: getattr(self, name) for name in _PLAIN_FIELDS}, "params": self.params}


def _as_in_id(word: str) -> str:
    return re.sub(r"[^a-z0-9]", "_", word.rpartition("=")[2] or word)


@dataclass(frozen=True)
class Search:
    words: list[str] = field(default_factory=list)
    family: str = ""
    status: str = ""
    since: float = 0
    until: float = math.inf

    def matches(self, run: Listed) -> bool:
        return (
            self.status in ("", run.status)
            and self.since <= run.started_at < self.until
            and self.family.lower() in ("", run.family.lower(), run.root.pipeline.lower())
            and (
                all(run.has_word(word.lower()) for word in self.words)
                or is_call_of(" ".join(self.words), run.family, run.root.params)
            )
        )


def executions(backend: Backend, closed_limit: int, search: Search) -> list[Listed]:
    """Return the open executions that match, and then the latest closed ones."""

    def enough_closed() -> Iterator[Listed]:
        count = 0
        for number, run in enumerate(closed_runs(backend, search.since), 1):
            count += run.status != Ending.CONTINUED and search.matches(run)
            yield run
            # The rest of a page is free, and may tell when a chain began.
            if (count >= closed_limit or search.status == RUNNING) and number % _PAGE == 0:
                return

    found = list(filter(search.matches, whole_chains(chain(open_runs(backend), enough_closed()))))
    return found[: sum(each.ended_at is None for each in found) + closed_limit]


def whole_chains(runs: Iterable[Listed]) -> list[Listed]:
    """Return one entry for each chain. Pass open runs and then closed ones, the latest first."""
    found: dict[str, Listed] = {}
    oldest_seen: dict[str, str] = {}
    for run in runs:
        if run.status != Ending.CONTINUED:
            found.pop(run.run_id, None)  # It has closed between the two listings.
            found[run.run_id], oldest_seen[run.workflow_id] = run, run.run_id
        elif last := oldest_seen.get(run.workflow_id):
            found[last] = replace(found[last], started_at=run.started_at)
    return list(found.values())


def open_runs(backend: Backend, since: float = 0, **filters: Any) -> Iterator[Listed]:
    request = {"startTimeFilter": {"oldestDate": since}, **filters}
    return runs(backend, "list_open_workflow_executions", request)


def closed_runs(backend: Backend, since: float = 0, **filters: Any) -> Iterator[Listed]:
    request = {"startTimeFilter": {"oldestDate": since}, **filters}
    return runs(backend, "list_closed_workflow_executions", request)


def runs_of(backend: Backend, workflow_id: str, since: float = 0) -> Iterator[Listed]:
    """Yield the runs that have exactly this id, the latest first."""
    for listed in (open_runs, closed_runs):
        found = listed(backend, since, executionFilter={"workflowId": workflow_id})
        yield from (run for run in found if run.workflow_id == workflow_id)


def runs(backend: Backend, operation: str, request: Json) -> Iterator[Listed]:
    """Yield runs, the latest first."""
    for page in backend.swf.get_paginator(operation).paginate(domain=backend.domain, **request):
        yield from in_page(page)


def in_page(page: Json) -> list[Listed]:
    listed = map(Listed.from_swf, page["executionInfos"])
    return [run for run in listed if run.family not in names.OWN_TYPES]
