"""`luigi-swf status --timings` as text for a terminal."""

import heapq
from collections.abc import Iterator

from luigi_swf._cli.status_text import heading, table
from luigi_swf._client.status import Status
from luigi_swf._client.timings import KINDS, Step, longest, totals
from luigi_swf._text import cut, duration, printable

_STEPS = 25
_TASKS = 10
_LABEL_CHARS = 70


def report(status: Status) -> str:
    path = status.timings.critical_path()
    parts = {
        "Where the time went, along the critical path": _shares(path),
        "Critical path": _path(status, path),
        "Longest tasks, over all their attempts": _slowest(status),
        "Longest waits": _waits(status),
    }
    lines = list(heading(status))
    for title, rows in parts.items():
        if text := table(list(rows)):
            lines += [f"\n{title}", *(f"  {line}" for line in text.split("\n"))]
    return printable("\n".join(lines))


def _shares(path: list[Step]) -> Iterator[tuple[str, ...]]:
    whole = sum(step.seconds for step in path)
    for kind, seconds in totals(path).items():
        if seconds >= 0.05:
            yield duration(seconds), f"{seconds / whole:.0%}", KINDS[kind]


def _path(status: Status, path: list[Step]) -> Iterator[tuple[str, ...]]:
    shown = longest(path, _STEPS)
    for step in shown:
        at = f"+{duration(step.start - status.timings.start)}"
        yield at, duration(step.seconds), _label(status, step.task), step.text
    if left := len(path) - len(shown):
        seconds = sum(step.seconds for step in path) - sum(step.seconds for step in shown)
        yield "", duration(seconds), "", f"in {left:,} shorter step{'s' * (left > 1)}"


def _slowest(status: Status) -> Iterator[tuple[str, ...]]:
    for node in heapq.nlargest(_TASKS, status.nodes, lambda node: status.duration(node) or 0):
        if seconds := status.duration(node):
            yield duration(seconds), _label(status, node.id)


def _waits(status: Status) -> Iterator[tuple[str, ...]]:
    waits = (step for node in status.nodes for step in status.timings.waits(node))
    for step in sorted(longest(waits, _TASKS), key=lambda step: -step.seconds):
        yield duration(step.seconds), _label(status, step.task), step.text


def _label(status: Status, task_id: str | None) -> str:
    return cut(status.record.workflow.graph.by_id[task_id].label, _LABEL_CHARS) if task_id else "-"
