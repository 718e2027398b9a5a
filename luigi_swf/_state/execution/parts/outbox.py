"""Notifications that wait to be sent.

The first of a kind goes at once. Later ones gather for a while, so that a thousand failures
make a few digests.
"""

from collections import Counter
from dataclasses import dataclass, field

from luigi_swf._protocol.formats import to_json
from luigi_swf._protocol.job import Notice
from luigi_swf._protocol.payload import Json
from luigi_swf._text import cut_middle

QUEUE_SECONDS = 120
_FIRST_PAUSE = 30
_LONGEST_PAUSE = 600
_FULL_TRACEBACKS = 10
_BACKLOG = 1_000
_SHORT_TRACEBACK_CHARS = 1_500


@dataclass
class Channel:
    """The notices of one event on one task list. One activity at a time carries them."""

    task_list: str
    notices: list[Notice] = field(default_factory=list)
    quiet_until: float = 0
    pause: float = 0
    misses: int = 0  # offers in a row that no worker took
    strikes: int = 0  # tries in a row that count against giving up
    declines: int = 0  # by workers that lack a webhook's address
    is_bare: bool = False  # no worker could load the pipeline, so go on without it


class Outbox:
    def __init__(self) -> None:
        self.channels: dict[str, Channel] = {}
        self._waiting: Counter[tuple[str, str]] = Counter()  # by channel and task

    def __bool__(self) -> bool:
        return any(channel.notices for channel in self.channels.values())

    def add(self, task_list: str, notice: Notice) -> None:
        name = f"{notice.event} {notice.of_workflow:d} {task_list}"
        channel = self.channels.setdefault(name, Channel(task_list))
        # Endless retries can outrun the mail. In a long backlog, keep one notice for each task.
        if len(channel.notices) >= _BACKLOG and self._waiting[name, notice.task]:
            return
        if len(channel.notices) >= _FULL_TRACEBACKS:
            notice.traceback = cut_middle(notice.traceback, _SHORT_TRACEBACK_CHARS)
        channel.notices.append(notice)
        self._waiting[name, notice.task] += 1

    def take(self, name: str, count: int) -> list[Notice]:
        notices = self.channels[name].notices
        taken, notices[:count] = notices[:count], []
        self._waiting.subtract((name, notice.task) for notice in taken)
        return taken

    def finish(self, name: str, count: int, now: float) -> None:
        """Take off the notices that were sent, or given up."""
        channel = self.channels[name]
        self.take(name, count)
        keeps_coming = now < channel.quiet_until + _LONGEST_PAUSE and channel.pause
        channel.pause = min(2 * channel.pause, _LONGEST_PAUSE) if keeps_coming else _FIRST_PAUSE
        channel.quiet_until = now + channel.pause
        channel.misses = channel.strikes = channel.declines = 0
        channel.is_bare = False

    def save(self) -> Json:
        channels = {
            name: to_json(channel) | {"notices": [*map(to_json, channel.notices)]}
            for name, channel in self.channels.items()
        }
        return {"channels": channels}

    def restore(self, saved: Json) -> None:
        for name, fields in saved["channels"].items():
            fields.pop("busy", None)  # Formats 1 and 2 have it, and it is always false.
            notices = [Notice(**notice) for notice in fields["notices"]]
            self.channels[name] = Channel(**{**fields, "notices": notices})
            self._waiting.update((name, notice.task) for notice in notices)
