"""Luigi's date and time parameters: what each counts, and the values from one to another."""

from collections.abc import Iterator
from typing import Any

import luigi

# A month and a year are kinds of DateParameter, so they come first.
_UNITS = {
    luigi.YearParameter: "year",
    luigi.MonthParameter: "month",
    luigi.DateParameter: "day",
    luigi.DateHourParameter: "hour",
    luigi.DateMinuteParameter: "minute",
    luigi.DateSecondParameter: "second",
}


def unit_of(param: Any) -> str | None:
    """Return the word for one step of a parameter, or None if it is no date or time."""
    unit = next((word for kind, word in _UNITS.items() if isinstance(param, kind)), None)
    return unit and (unit if param.interval == 1 else "interval")


def between(param: Any, first: Any, last: Any) -> Iterator[Any]:
    """Yield a parameter's values in order, with both ends."""
    value = first
    while value < last:
        yield value
        value = param.next_in_enumeration(value)
    yield last
