"""`luigi-swf status --timings` as text for a terminal."""

from collections import Counter, defaultdict
from collections.abc import Iterator

from luigi_swf._cli.layout import table
from luigi_swf._cli.status_text import heading
from luigi_swf._client.status import Status
from luigi_swf._client.timings.critical_path import KINDS, Step, longest, shares
from luigi_swf._text import cut, duration, plural, printable

_STEPS = 25
_TASKS = 10
_LEAST_SECONDS = 0.05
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
    for kind, seconds in shares(path).items():
        if seconds >= _LEAST_SECONDS:
            yield duration(seconds), f"{seconds / whole:.0%}", KINDS[kind]


def _path(status: Status, path: list[Step]) -> Iterator[tuple[str, ...]]:
    shown = longest(path, _STEPS)
    for step in shown:
        at = f"+{duration(step.start - status.timings.start)}"
        yield at, duration(step.seconds), _label(status, step.task), step.text
    if left := len(path) - len(shown):
        seconds = sum(step.seconds for step in path) - sum(step.seconds for step in shown)
        yield "", duration(seconds), "", f"in {plural(left, 'shorter step')}"


def _slowest(status: Status) -> Iterator[tuple[str, ...]]:
    spent = Counter({node.id: status.duration(node) or 0 for node in status.nodes})
    for task_id, seconds in spent.most_common(_TASKS):
        if seconds >= _LEAST_SECONDS:
            yield duration(seconds), _label(status, task_id)


def _waits(status: Status) -> Iterator[tuple[str, ...]]:
    waited: dict[tuple[str, str], float] = defaultdict(float)
    for node in status.nodes:
        for cause, seconds in status.timings.waits(node):
            waited[node.id, cause.text] += seconds
    for (task_id, text), seconds in Counter(waited).most_common(_TASKS):
        if seconds >= _LEAST_SECONDS:
            yield duration(seconds), _label(status, task_id), text


def _label(status: Status, task_id: str | None) -> str:
    return cut(status.record.workflow.graph.by_id[task_id].label, _LABEL_CHARS) if task_id else "-"
