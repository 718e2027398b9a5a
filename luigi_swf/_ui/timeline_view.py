"""Attempts by worker. Those too close to tell apart are merged, so the size is bounded."""

from luigi_swf._client.finding import RUNNING
from luigi_swf._client.status import Status
from luigi_swf._protocol.payload import Json

_MOST_WORKERS = 100
_ROWS_PER_WORKER = 8
_BARS = 2_000
_NEVER_MERGED = 500
_FINEST_STEPS = 400


def timeline(status: Status) -> Json:
    journal, workflow = status.record.journal, status.record.workflow
    begin = workflow.started_at
    end = workflow.now if status.record.has_ended else max(status.now, workflow.now)
    workers = sorted({each.worker for each in journal}, key=lambda name: (len(name), name))
    lanes = {name: _Lane() for name in workers[:_MOST_WORKERS]}
    step = (end - begin) / min(_FINEST_STEPS, _BARS / max(1, len(lanes)))
    if len(journal) <= _NEVER_MERGED:
        step = 0
    for activity, task_id in zip(journal, journal.leaders, strict=True):
        if lane := lanes.get(activity.worker):
            result, start = status.result(activity), activity.started_at or begin
            stop = activity.ended_at or (end if result == RUNNING else max(start, workflow.now))
            lane.add({"task": task_id, "result": result, "start": start, "end": stop}, step)
    return {
        "start": begin,
        "end": end,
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
