"""Attempts by worker, and the time between them. What is too close to tell apart is merged."""

from luigi_swf._client.status import Status
from luigi_swf._client.timings.critical_path import KINDS, Step, longest, shares
from luigi_swf._client.timings.spans import Spans
from luigi_swf._protocol.payload import Json

_MOST_WORKERS = 100
_ROWS_PER_WORKER = 8
_BARS = 2_000
_NEVER_MERGED = 500
_FINEST_STEPS = 400
_STEPS_DRAWN = 300
_STEPS_LISTED = 15
_PHASES = ("planning", "queue", "resource", "execution", "backoff", "data", "job")


def timeline(status: Status) -> Json:
    timings = status.timings
    path = timings.critical_path()
    return {
        "start": timings.start,
        "end": timings.end,
        "totals": [[kind, KINDS[kind], seconds] for kind, seconds in shares(path).items()],
        "path": [_step(status, each) for each in longest(path, _STEPS_DRAWN, least=0)],
        "longest": [_step(status, each) for each in longest(path, _STEPS_LISTED)],
        "phases": _phases(status),
        **_workers(status),
    }


def _step(status: Status, step: Step) -> Json:
    return {**step._asdict(), "label": step.task and _label(status, step.task)}


def _label(status: Status, task_id: str) -> str:
    """A bar has little room, so leave out the values that a task has from the root."""
    graph = status.record.workflow.graph
    if (node := graph.by_id.get(task_id)) is None:
        return task_id
    shared = graph.root.params
    own = ", ".join(f"{k}={v}" for k, v in node.params.items() if shared.get(k) != v)
    return node.options.family + (own and f"({own})")


def _phases(status: Status) -> list[Json]:
    timings = status.timings
    spans = timings.phases()
    closing = (timings.end - timings.start) / _FINEST_STEPS
    return [
        {"kind": kind, "name": KINDS[kind], "spans": Spans(spans[kind], closing).all}
        for kind in _PHASES
        if kind in spans
    ]


def _workers(status: Status) -> Json:
    record, timings = status.record, status.timings
    journal = record.journal
    workers = sorted({each.worker for each in journal}, key=lambda name: (len(name), name))
    lanes = {name: _Lane() for name in workers[:_MOST_WORKERS]}
    step = (timings.end - timings.start) / min(_FINEST_STEPS, _BARS / max(1, len(lanes)))
    if len(journal) <= _NEVER_MERGED:
        step = 0
    for activity, task_id in zip(journal, journal.leaders, strict=True):
        # The last task of a lost group has one bar for itself and those whose times are unknown.
        is_untimed = not activity.is_end_known and activity.ended_at == activity.started_at
        if (lane := lanes.get(activity.worker)) and not is_untimed:
            start, end = activity.started_at or timings.start, record.end_of(activity, status.now)
            entry = record.attempts_of(task_id).index(activity)
            what = {"task": task_id, "entry": entry, "result": status.result(activity)}
            what |= {"attempt": activity.attempt, "is_timed": status.seconds(activity) is not None}
            lane.add({**what, "start": start, "end": end}, step)
    for lane in lanes.values():
        for bar in lane.bars:
            bar["label"] = _label(status, bar["task"])
    return {
        "hidden_workers": len(workers) - len(lanes),
        "lanes": [
            {"worker": name, "rows": len(lane.row_ends), "bars": lane.bars}
            for name, lane in lanes.items()
        ],
    }


class _Lane:
    """Workers may share a name, so attempts that overlap get rows of their own."""

    def __init__(self) -> None:
        self.bars: list[Json] = []
        self.row_ends: list[float] = []
        self._latest: dict[tuple[int, str], Json] = {}

    def add(self, bar: Json, step: float) -> None:
        row = self._free_row(bar["start"])
        self.row_ends[row] = max(self.row_ends[row], bar["end"])
        last = self._latest.get((row, bar["result"]))
        if last and max(bar["start"] - last["start"], bar["end"] - bar["start"]) < step:
            last.update(end=max(last["end"], bar["end"]), count=last["count"] + 1)
        else:
            self.bars.append(bar | {"row": row, "count": 1})
            self._latest[row, bar["result"]] = self.bars[-1]

    def _free_row(self, moment: float) -> int:
        earliest = min(self.row_ends, default=None)
        if earliest is None or (earliest > moment and len(self.row_ends) < _ROWS_PER_WORKER):
            self.row_ends.append(moment)
            return len(self.row_ends) - 1
        free = (row for row, end in enumerate(self.row_ends) if end <= max(moment, earliest))
        return next(free)
