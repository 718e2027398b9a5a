"""Times, tables and long lists for a terminal. Importing this costs no start-up time."""

import time
from collections.abc import Sequence

from luigi_swf._text import one_line


def clock(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(moment))


def table(cells: Sequence[Sequence[str]]) -> str:
    rows = [list(map(one_line, row)) for row in cells]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


def first_few(items: list[str], most: int) -> list[str]:
    """Keep the first items, and count the others in one more."""
    return items if len(items) <= most else [*items[:most], f"and {len(items) - most:,} more"]
