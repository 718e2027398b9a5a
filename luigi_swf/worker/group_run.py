"""Keep track of a group while its tasks run. `_protocol/groups.py` has the rule."""

import time
from dataclasses import replace

from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.groups import GROUP_SECONDS, GroupProgress
from luigi_swf._protocol.job import RunJob
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.results import Report


class GroupRun:
    def __init__(self, job: RunJob) -> None:
        self._job, self._progress = job, GroupProgress()
        self._began = self._current_began = time.monotonic()
        self._is_split = False
        self._passed_yields: Json = {}

    @property
    def position(self) -> int:
        return self._progress.finished

    @property
    def current(self) -> RunJob:
        return self._job.member(self.position)

    @property
    def current_name(self) -> str:
        return self._job.group[self.position]["name"]

    @property
    def beats_each(self) -> bool:
        return self._job.beats_each

    @property
    def progress(self) -> Json:
        return to_json(self._progress) | {"finished": self.position}

    @property
    def has_more(self) -> bool:
        return self.position + 1 < len(self._job.group)

    def may_go_on(self, report: Report) -> bool:
        is_plain = replace(report, passed_yields={}) == Report()
        is_in_time = time.monotonic() < self._began + 2 * GROUP_SECONDS
        return is_plain and is_in_time and self.has_more and not self._is_split

    def whole(self, last: Report) -> Report:
        """Add what the earlier tasks have reported."""
        return replace(last, passed_yields=self._passed_yields | last.passed_yields)

    def go_on(self, report: Report, ended_at: float, log: str | None) -> None:
        self._passed_yields |= report.passed_yields
        self._current_began = time.monotonic()
        self._progress.finished += 1
        self._progress.times += [
            round(1000 * (t - self._began)) for t in (ended_at, self._current_began)
        ]
        self._progress.logs.append(log)

    def should_split(self) -> bool:
        """Say yes once, when the current task begins to hold up the others. It is then the last."""
        is_due = not self._is_split and time.monotonic() > self._current_began + GROUP_SECONDS
        self._is_split |= is_due
        return is_due
