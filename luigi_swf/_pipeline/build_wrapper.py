"""A wrapper of our own, which takes one place in the graph for the tasks that belong there.

It is the root when several tasks are launched together. And it replaces a task that a corrected
default has turned into another.
"""

import json
import math
from functools import cached_property
from typing import Any

import luigi
from luigi.parameter import ParameterVisibility

from luigi_swf._pipeline import luigi_internals
from luigi_swf._pipeline.settings import attributes
from luigi_swf._pipeline.settings.declared_notifications import declared
from luigi_swf._pipeline.transport import building, naming
from luigi_swf._protocol.names import digest
from luigi_swf._protocol.payload import compact
from luigi_swf._protocol.reference import Reference


class Build(luigi_internals.UnlistedWrapper):
    tasks: Any = luigi.Parameter()  # names them, for people and for the workflow's id
    refs: Any = luigi.Parameter(significant=False, visibility=ParameterVisibility.HIDDEN)
    is_replacement = False

    @classmethod
    def of(cls, members: list[luigi.Task], refs: list[Reference]) -> "Build":
        ids = [naming.identity(each) for each in members]
        families = "+".join(sorted({each.get_task_family() for each in members}))
        build: Build = cls(
            tasks=f"{families} {digest(ids)}", refs=compact(dict(zip(ids, refs, strict=True)))
        )
        build.members = members
        return build

    @classmethod
    def replacing(cls, task_id: str, members: list[luigi.Task]) -> "Build":
        build: Build = cls(tasks=task_id, refs="{}")
        build.members, build.is_replacement = members, True
        return build

    @cached_property
    def members(self) -> list[luigi.Task]:
        refs = json.loads(self.refs).items()
        return [building.corrected(r, {}) or building.by_value(id, r, {}) for id, r in refs]

    def requires(self) -> list[luigi.Task]:
        return self.members

    def trigger_event(self, event: str, *args: Any, **kwargs: Any) -> None:
        """Fire nothing: the pipeline's handlers are for its own tasks."""

    @property
    def swf_wf_start_to_close_timeout(self) -> float:
        limits = [attributes.timeout(m, "swf_wf_start_to_close_timeout") for m in self.members]
        return max((limit or math.inf for limit in limits), default=math.inf)

    @property
    def swf_wf_retry_window(self) -> float:
        windows = (attributes.seconds(each, "swf_wf_retry_window") or 0 for each in self.members)
        return max(windows, default=0)

    @property
    def swf_wf_late_after(self) -> float | None:
        limits = (attributes.seconds(each, "swf_wf_late_after") for each in self.members)
        return max(filter(None, limits), default=None)

    @property
    def swf_wf_notifications(self) -> list[Any]:
        wanted = [n for each in self.members for n in declared(each, "swf_wf_notifications")]
        return [each for number, each in enumerate(wanted) if each not in wanted[:number]]

    @property
    def swf_wf_fork(self) -> bool | None:
        choices = {attributes.fork(each) for each in self.members} - {None}
        return all(choices) if choices else None

    @property
    def swf_wf_reuse_process(self) -> bool:
        choices = [attributes.switch(each, "swf_wf_reuse_process") for each in self.members]
        return bool(choices) and all(choices)

    @property
    def swf_wf_keep_release(self) -> bool:
        return any(attributes.switch(each, "swf_wf_keep_release") for each in self.members)

    @property
    def swf_wf_priority(self) -> float:
        return max(map(attributes.wf_priority, self.members), default=0)

    @property
    def swf_wf_max_running(self) -> int | None:
        return min(filter(None, map(attributes.max_running, self.members)), default=None)
