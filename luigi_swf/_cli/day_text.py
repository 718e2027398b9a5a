"""The days of a backfill as text, for `status` and for following a workflow."""

from collections.abc import Iterator

from luigi_swf._client.days import Days
from luigi_swf._text import cut, one_line

_EXPLAINED = 20
_NAMED = 200
_LINE_CHARS = 300


def failed_days(days: Days) -> Iterator[str]:
    """Name the failed days, and the first of them with their errors."""
    if failed := days.failed:
        yield f"Failed {days.unit}s ({len(failed):,}):"
    for day in failed[:_EXPLAINED]:
        task = "" if day.cause is day.node else f"{day.cause.label}: "
        yield "  " + one_line(cut(f"{day.value}: {task}{day.error}", _LINE_CHARS))
    if rest := [day.value for day in failed[_EXPLAINED:_NAMED]]:
        more = len(failed) - _NAMED
        end = f" and {more:,} more; `status --json` has them all" if more > 0 else ""
        yield "  " + one_line(f"also {', '.join(rest)}{end}")
