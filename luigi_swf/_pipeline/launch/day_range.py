"""Check the range of a backfill against its task, and make the root."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from typing import Any

import luigi
from luigi.parameter import ParameterVisibility

from luigi_swf._pipeline import dates, luigi_internals
from luigi_swf._pipeline.backfill import Backfill
from luigi_swf._pipeline.launch.command_line import parsed_task
from luigi_swf._pipeline.settings import options
from luigi_swf._pipeline.transport import naming, parameters
from luigi_swf._protocol.payload import compact
from luigi_swf._protocol.reference import Reference
from luigi_swf.errors import PipelineError

_MOST_DAYS = 50_000
# The ways to write an end, each with the last second of the time that it names.
_ENDS: dict[str, Any] = {
    "%Y": lambda at: at.replace(month=12, day=31, hour=23, minute=59, second=59),
    "%Y-%m": lambda at: (at + timedelta(days=31)).replace(day=1) - timedelta(seconds=1),
    "%Y-%m-%d": lambda at: at.replace(hour=23, minute=59, second=59),
    "%Y-%m-%dT%H": lambda at: at.replace(minute=59, second=59),
}


@dataclass
class DayRange:
    """It begins with what the user typed. `parsed` corrects that, and fills in the rest."""

    first: str
    last: str
    param: str
    newest_first: bool
    unit: str = ""
    count: int = 0
    _copied: Sequence[str] = ()

    @contextmanager
    def parsed(self, task_args: Sequence[str]) -> Iterator[luigi.Task]:
        """Yield the first day's task. Flags such as `--Other-param` hold inside the block."""
        with parsed_task(task_args, amend=self._fit) as task:
            yield task

    def root(self, members: list[luigi.Task], refs: list[Reference]) -> Backfill:
        """Wrap the first day. Without its reference, the root serves only in this process."""
        (sample,) = members
        texts = sample.to_str_params(only_significant=True, only_public=True)
        root: Backfill = Backfill(
            of=sample.get_task_family(),
            of_params=json.dumps({name: texts[name] for name in self._copied if name in texts}),
            first=self.first,
            last=self.last,
            param=self.param,
            newest_first=self.newest_first,
            copied=self._copied,
            refs=compact({naming.identity(sample): ref for ref in refs}),
        )
        root.members = members
        return root

    def _fit(self, parser: Any) -> None:
        """Find the parameter and the ends, and give the command line the first day."""
        cls, typed = luigi_internals.root_class(parser), parser.known_args
        family, params = cls.get_task_family(), parameters.of_class(cls)
        self.param = name = _choose(family, params, self.param.replace("-", "_"))
        param = params[name]
        for flag in (name, f"{family}_{name}"):
            if getattr(typed, flag, None):
                raise PipelineError(
                    f"--{flag.replace('_', '-')} cannot be given: --from and --to set it"
                )
        self.unit = dates.unit_of(param) or ""
        self._set_ends(param)
        # The others are left to each day's constructor, which may work them out from the date.
        self._copied = [
            other
            for other, each in params.items()
            if other != name
            and (getattr(typed, other) or not luigi_internals.falls_to_default(each, family, other))
        ]
        setattr(typed, name, self.first)

    def _set_ends(self, param: Any) -> None:
        start, end = _span("--from", self.first, param)[0], _span("--to", self.last, param)[1]
        if start > end:
            raise PipelineError(
                f"--from {self.first} is after --to {self.last}: swap them, and add "
                "--newest-first to begin with the latest"
            )
        first, last = param.normalize(start), param.normalize(end)
        most = min(_MOST_DAYS, options.task_limit() - 1)
        values = list(islice(dates.between(param, first, last), most + 1))
        if len(values) > most:
            raise PipelineError(
                f"{self.first} to {self.last} is more than the {most:,} {self.unit}s that one "
                "backfill can have: check the years, or split the range"
            )
        self.count = len(set(map(param.normalize, values)))
        self.first, self.last = param.serialize(first), param.serialize(last)


def _choose(family: str, params: dict[str, Any], named: str) -> str:
    fit = [name for name, param in params.items() if dates.unit_of(param)]
    if not fit:
        raise PipelineError(
            f"{family} has no DateParameter, DateHourParameter, MonthParameter or the like"
        )
    if named and named not in fit:
        raise PipelineError(
            f"--param {named}: the date parameters of {family} are {', '.join(fit)}"
        )
    if not named and fit[1:]:
        raise PipelineError(
            f"{family} has several date parameters ({', '.join(fit)}): name one with --param"
        )
    param = params[name := named or fit[0]]
    if not param.significant or param.visibility != ParameterVisibility.PUBLIC:
        raise PipelineError(
            f"the parameter {name} of {family} must be significant and public, or all days would "
            "have one task id"
        )
    return name


def _span(flag: str, text: str, param: Any) -> tuple[datetime, datetime]:
    """Return the first and the last second that a text names. So a date has all its hours."""
    with suppress(ValueError):
        value = param.parse(text)
        at = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
        return at, at
    for form, end_of in _ENDS.items():
        with suppress(ValueError, OverflowError):
            at = datetime.strptime(text, form)
            return at, end_of(at)
    example = param.serialize(param.normalize(datetime(2026, 12, 31, 18)))
    raise PipelineError(f"{flag} must be a date like {example}, not {text!r}")
