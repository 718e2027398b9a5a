"""Keep track of a group while its tasks run. `_protocol/groups.py` has the rule."""

import time
from dataclasses import replace

from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.groups import GROUP_SECONDS, GroupProgress
from luigi_swf._protocol.job import RunJob
from luigi_swf._protocol.limits import REASON_CHARS
from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.results import Report
from luigi_swf._text import cut, cut_middle
from luigi_swf.worker.endings import JobEnd
from luigi_swf.worker.host.channel import Failed, Finished

_TRACEBACK_CHARS = 1_500


def is_plain_success(ending: JobEnd) -> bool:
    return isinstance(ending, Finished) and replace(ending.report, passed_yields={}) == Report()


class GroupRun:
    def __init__(self, job: RunJob) -> None:
        self._job, self._progress = job, GroupProgress()
        self._began = self._current_began = time.monotonic()
        self.beats_each = job.beats_each  # also from the first task that leaves no record
        self._is_split = False
        self._passed_yields: Json = {}

    @property
    def position(self) -> int:
        return self._progress.finished

    def member(self, position: int) -> tuple[RunJob, str]:
        """Return a task's job, and the name of its log."""
        return self._job.member(position), self._job.group[position]["name"]

    @property
    def progress(self) -> Json:
        return to_json(self._progress) | {"finished": self.position}

    @property
    def has_more(self) -> bool:
        return self.position + 1 < len(self._job.group)

    @property
    def is_whole(self) -> bool:
        """Whether all the tasks before the current one have succeeded."""
        return self._progress.unconfirmed is None

    @property
    def may_go_on(self) -> bool:
        is_in_time = time.monotonic() < self._began + 2 * GROUP_SECONDS
        return is_in_time and self.has_more and self.is_whole and not self._is_split

    def whole(self, last: Report) -> Report:
        """Add what the earlier tasks have reported."""
        return replace(last, passed_yields=self._passed_yields | last.passed_yields)

    def go_on(self, ending: JobEnd, ended_at: float, log: str | None, next_began: float) -> None:
        """Move to the next task. That must have begun already unless the ending is a success."""
        if isinstance(ending, Finished) and is_plain_success(ending):
            self._passed_yields |= ending.report.passed_yields
        elif type(ending) is Failed:
            traceback = cut_middle(ending.failure.traceback, _TRACEBACK_CHARS)
            reason = cut(ending.failure.reason, REASON_CHARS)
            failure = replace(ending.failure, reason=reason, traceback=traceback)
            self._progress.unconfirmed = to_json(failure)
        else:
            self._progress.unconfirmed = {}
        self._current_began = next_began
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
