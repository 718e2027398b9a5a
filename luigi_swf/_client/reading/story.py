"""An execution's story as plain data. `events` prints it and the dashboard draws it."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import NamedTuple

from luigi_swf._client.outcome import Outcome
from luigi_swf._client.reading.happenings import some
from luigi_swf._client.reading.record import Record
from luigi_swf._protocol import authors
from luigi_swf._protocol.authors import change
from luigi_swf._protocol.payload import Json
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._text import cut

_ENTRIES = 2_000
# Setbacks that get an entry each: of one kind between two other entries, and roughly in all.
_IN_A_ROW = 20
_SETBACKS = 200
_FAMILIES = 3
_ERROR_CHARS = 400
_KINDS = {"failed": "failure", "timed-out": "failure", "lost": "lost-worker"}
_time = itemgetter("time")


class _Setback(NamedTuple):
    time: float
    kind: str
    task: str
    attempt: Activity


def of(record: Record, domain_changes: Callable[[], list[Json]]) -> list[Json]:
    """Return the entries in order. Only the broker can record a mark after the end."""
    workflow = record.workflow
    told = list(record.happenings)
    told += [change(time, "release", text) for time, text in workflow.release.story]
    for lost in workflow.activities.lost_groups.values():
        text = f"The worker {lost.where} was lost in a group of {len(lost.members):,} tasks"
        told.append(change(record.end_of(lost, record.read_at), "lost-worker", text))
    if record.earliest_run_id != workflow.chain.first_run_id:
        text = "The first runs have expired, so what happened in them is not shown"
        told.append(change(workflow.chain.started_at, "note", text))
    told.sort(key=_time)
    middle = sorted([*_setbacks(record, [*map(_time, told)]), *told], key=_time)
    if (extra := len(middle) - _ENTRIES) > 0:
        gap = slice(_ENTRIES // 2, -_ENTRIES // 2)
        middle[gap] = [change(middle[gap.start]["time"], "note", f"{extra:,} entries are left out")]
    entries = [_launch(workflow), *middle]
    if record.has_ended:
        entries.append(_end(workflow))
        entries += [
            each for each in domain_changes() if each.get("run") == workflow.chain.first_run_id
        ]
    return [shown(each) for each in entries]


def shown(entry: Json) -> Json:
    """Give a stored change the fields that we document."""
    by = {name: entry["by"].get(name) for name in ("user", "machine", "via", "reason")}
    return {"time": entry["time"], "kind": entry["kind"], "text": entry["text"], **by}


def _launch(workflow: Workflow) -> Json:
    origin, text = workflow.launch.origin, "Launched"
    if "schedule" in origin:
        how = "a trigger of the schedule" if origin.get("is_manual") else "the schedule"
        text += f" by {how} {origin['schedule']}, for {origin['due']}"
    elif "after" in origin:
        text = f"Started again after the run {origin['after']}"
    if rerun := workflow.context.rerun:
        text += f", to rerun {some(workflow, rerun.names)}"
        text += " and all that depends on that" * rerun.is_downstream
    if marked := workflow.context.whole.get("marked"):
        text += f", with {some(workflow, marked)} marked done"
    return change(workflow.chain.started_at, "launch", text, workflow.launch.by)


def _end(workflow: Workflow) -> Json:
    assert workflow.run.end
    outcome, facts = Outcome.of(workflow), workflow.run.end.attributes
    text, by = outcome.status.replace("-", " ").capitalize(), {}
    if workflow.run.ending is Ending.TERMINATED and (facts.get("reason") or facts.get("details")):
        by = authors.split(facts.get("details", ""))[0] or {"reason": facts.get("reason", "")}
    elif outcome.reason:
        text += f": {cut(outcome.reason, _ERROR_CHARS)}"
    elif outcome.skipped_tasks:
        text += f" without {some(workflow, outcome.skipped_tasks)}"
    return change(workflow.run.end.time, "end", text, by)


def _setbacks(record: Record, breaks: list[float]) -> Iterator[Json]:
    """Of a long row of them, tell the first ones and the last, and count the others."""
    found = (
        _Setback(record.end_of(attempt, record.read_at), _KINDS[attempt.result], task, attempt)
        for attempt, task in zip(record.journal, record.journal.leaders, strict=True)
        if attempt.result in _KINDS
    )
    rows: dict[tuple[int, str], list[_Setback]] = {}
    for each in sorted(found, key=lambda each: each.time):
        rows.setdefault((bisect_left(breaks, each.time), each.kind), []).append(each)
    for row in rows.values():
        first = min(_IN_A_ROW, max(1, _SETBACKS // len(rows)))
        if len(row) > first + 2:
            yield from (_setback(record.workflow, each) for each in row[:first])
            yield _counted(record.workflow, row[first:-1])
            del row[:-1]
        yield from (_setback(record.workflow, each) for each in row)


def _setback(workflow: Workflow, setback: _Setback) -> Json:
    attempt = setback.attempt
    text = f"Attempt {attempt.attempt} of {some(workflow, [setback.task])}"
    text += f" failed on {attempt.where}" if setback.kind == "failure" else ""
    why = attempt.failure.summary if attempt.failure else attempt.result
    return change(setback.time, setback.kind, f"{text}: {cut(why, _ERROR_CHARS)}")


def _counted(workflow: Workflow, row: list[_Setback]) -> Json:
    nodes = workflow.graph.by_id
    families = Counter(nodes[each.task].options.family for each in row if each.task in nodes)
    most = [f"{count:,} of {family}" for family, count in families.most_common(_FAMILIES)]
    most += ["..."] * (len(families) > _FAMILIES)
    what = "failed" if row[0].kind == "failure" else "lost their worker"
    text = f"{len(row):,} more attempts {what}" + f": {', '.join(most)}" * bool(most)
    return change(row[0].time, row[0].kind, text)
