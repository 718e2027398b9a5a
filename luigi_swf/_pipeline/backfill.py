"""The root of a backfill: a wrapper that requires one task for each day of a range.

It travels as the two ends of the range and the first day's task, so its size is the same for any
number of days. A "day" is one step of the task's parameter, which may also be an hour or a month.
"""

from functools import cached_property
from typing import Any

import luigi
from luigi.parameter import ParameterVisibility

from luigi_swf._pipeline import dates
from luigi_swf._pipeline.build_wrapper import Build
from luigi_swf._pipeline.settings import attributes
from luigi_swf._pipeline.transport import instances, parameters

# Far enough down that its urgent tasks, too, come after other workflows' ordinary ones.
_PRIORITY = -1000
_HIDDEN: Any = {"significant": False, "visibility": ParameterVisibility.HIDDEN}


class Backfill(Build):
    """Its one member is the first day, which has the `swf_wf_*` attributes for all."""

    tasks = None
    # These two have the names of a Range task's, so that listings treat it as one.
    of: Any = luigi.Parameter()
    of_params: Any = luigi.Parameter()
    first: Any = luigi.Parameter()
    last: Any = luigi.Parameter()
    param: Any = luigi.Parameter()
    newest_first: Any = luigi.BoolParameter(**_HIDDEN)
    copied: Any = luigi.ListParameter(**_HIDDEN)  # the parameters that each day has from the first

    @cached_property
    def days(self) -> list[luigi.Task]:
        (sample,) = self.members
        cls, given = type(sample), instances.arguments(sample)
        same = {name: value for name, value in given.items() if name in self.copied}
        param = parameters.of_class(cls)[self.param]
        values = dates.between(param, param.parse(self.first), param.parse(self.last))
        days = [cls(**same, **{self.param: value}) for value in values]
        return days[::-1] if self.newest_first else days

    def requires(self) -> list[luigi.Task]:
        return self.days

    @property
    def swf_wf_priority(self) -> float:
        return min(0, attributes.wf_priority(self.members[0])) + _PRIORITY

    # The task's own two limits are meant for a workflow of one day.

    @property
    def swf_wf_start_to_close_timeout(self) -> float:
        return float("inf")

    @property
    def swf_wf_late_after(self) -> None:
        return None
