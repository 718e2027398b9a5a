"""Listings and statuses as text for a terminal."""

import shlex
import time
from collections.abc import Callable, Iterable, Iterator

from luigi_swf._cli.day_text import failed_days
from luigi_swf._cli.layout import clock, table
from luigi_swf._client.control import steering
from luigi_swf._client.reading import successors
from luigi_swf._client.reading.attempt_logs import read_progress
from luigi_swf._client.reading.listing import Listed, shown_status
from luigi_swf._client.shown_states import INTERRUPTED, UNKNOWN, WORDS
from luigi_swf._client.status import Status
from luigi_swf._client.waits import Wait
from luigi_swf._state.execution.graph.node import Node
from luigi_swf._state.execution.graph.task_states import GOOD, State
from luigi_swf._text import cut, cut_middle, duration, one_line, printable

_LISTED = 20
_TRACEBACKS = 5
_TRACEBACK_CHARS = 6_000
_LINE_CHARS = 400
_ROOT_CHARS = 160
# The waits that someone may have to act on come first.
_WAIT_ORDER = (
    "data",
    "job",
    "backoff",
    "paused",
    "execution",
    "mutex",
    "resource",
    "task-list",
    "planning",
    "scheduling",
    "dependency",
)


def listing(executions: list[Listed]) -> str:
    rows = [("WORKFLOW", "STATUS", "STARTED", "DURATION", "RUN ID", "ROOT")]
    for each in executions:
        took = duration((each.ended_at or time.time()) - each.started_at)
        root = each.root.title + (f"({each.root.caption})" if each.params else "")
        facts = (each.workflow_id, shown_status(each.status), clock(each.started_at), took)
        rows.append((*facts, each.run_id, cut(root, _ROOT_CHARS)))
    return table(rows)


def report(status: Status) -> str:
    """Failures come last, where a terminal leaves them in view."""
    return _joined(
        status, heading, _elsewhere, _lost, _running, _unknown, _waiting, _failures, _days, _advice
    )


def live_report(status: Status) -> str:
    """For a screen that shows only the top."""
    return _joined(status, heading, _days, _running, _failures, _waiting)


def _joined(status: Status, *parts: Callable[[Status], Iterator[str]]) -> str:
    return printable("\n".join(line for part in parts for line in part(status)))


def heading(status: Status) -> Iterator[str]:
    summary, workflow = status.summary(), status.record.workflow
    took = duration((summary["ended_at"] or status.now) - summary["started_at"])
    counts = (f"{n:,} {WORDS.get(state, state)}" for state, n in summary["counts"].items())
    yield f"Workflow  {_short(summary['workflow_id'])}"
    yield f"Root      {_short(workflow.graph.root.label)}"
    yield f"Run id    {summary['run_id']}"
    if summary["release"]:
        yield f"Release   {_short(summary['release'])}"
    yield f"Started   {clock(summary['started_at'])}"
    if (word := summary["shown_status"]) == summary["status"]:
        yield f"Status    {word} {'after' if summary['ended_at'] else 'for'} {took}"
    else:
        yield f"Status    {word}, started {took} ago"
    if summary["reason"]:
        yield f"Reason    {one_line(summary['reason'])}"
    if (days := status.days).all:
        yield one_line(f"{days.unit.capitalize() + 's':<9} {len(days.all):,}: {days.tally}")
    yield f"Tasks     {summary['total']:,}: {', '.join(counts)}"
    if until := summary["retry_until"]:
        yield f"Note      Nothing can run. Waiting until {clock(until)} for retry or mark-done."
    yield from (f"Note      {one_line(note)}" for note in summary["notes"])


def _running(status: Status) -> Iterator[str]:
    def describe(node: Node) -> Iterator[str]:
        row = status.row(node)
        took = duration(status.now - row["started_at"]) if row["started_at"] else "an unknown time"
        yield _short(
            f"on {row['worker']} for {took}, attempt {node.tries.attempts}{_of(row['release'])}"
        )
        for attempt in status.record.attempts_of(node.id)[-1:]:
            for kind, text in read_progress(status.record, attempt).items():
                yield _short(f"{kind.replace('_', ' ')}: {text}")

    if status.record.has_ended:
        return _section("Interrupted", _shown_as(status, INTERRUPTED))
    return _section("Running", _shown_as(status, State.RUNNING), describe)


def _unknown(status: Status) -> Iterator[str]:
    title = "May have run, in a group whose worker did not report"
    return _section(title, _shown_as(status, UNKNOWN))


def _shown_as(status: Status, state: str) -> list[Node]:
    return [node for node in status.nodes if status.state(node) == state]


def _elsewhere(status: Status) -> Iterator[str]:
    nodes = [node for node in status.nodes if node.output.ran_in and node.state in GOOD]
    return _section("Run by another workflow", nodes, lambda node: [_short(node.output.ran_in)])


def _lost(status: Status) -> Iterator[str]:
    def describe(node: Node) -> Iterator[str]:
        lost, last = status.losses(node)[-1], status.record.attempts_of(node.id)[-1]
        if last is lost or (last.failure and last.failure.never_began):
            sequel = "it has not run again"
        elif last.result == "skipped":
            sequel = "it had finished"
        else:
            sequel = f"it was repeated on {last.where}"
        yield _short(f"attempt {lost.attempt} was lost on {lost.where}; {sequel}")

    return _section("Lost attempts", [n for n in status.nodes if status.losses(n)], describe)


def _waiting(status: Status) -> Iterator[str]:
    waits: dict[Node, Wait] = {n: wait for n in status.nodes if (wait := status.waits.of(n))}

    def describe(node: Node) -> Iterator[str]:
        wait = waits[node]
        until = f", until {clock(wait.until)}" if wait.until else ""
        yield _short(wait.text + ("" if wait.since else until))
        if wait.since:
            yield f"since {clock(wait.since)}{until}"

    nodes = sorted(waits, key=lambda node: _WAIT_ORDER.index(waits[node].kind))
    yield from _section("Waiting", [n for n in nodes if n.state is not State.BLOCKED], describe)
    yield from _section("Blocked", [n for n in nodes if n.state is State.BLOCKED], describe)


def _failures(status: Status) -> Iterator[str]:
    failed = status.record.workflow.graph.in_state(State.FAILED)
    retrying = [n for n in status.nodes if n.state is not State.FAILED and status.failure(n)]
    told: set[str] = set()

    def describe(node: Node) -> Iterator[str]:
        failure = status.failure(node)
        yield _short(node.label)
        attempts = reversed(status.record.attempts_of(node.id))
        if last := next((each for each in attempts if each.failure), None):
            yield _short(f"attempt {last.attempt} on {last.where}{_of(last.release)}")
        if failure is None:
            return
        if failure.traceback and failure.traceback not in told and len(told) < _TRACEBACKS:
            told.add(failure.traceback)
            text = printable(cut_middle(failure.traceback, _TRACEBACK_CHARS))
            yield from text.rstrip("\n").split("\n")
        else:
            yield _short(failure.summary)

    yield from _section("Failed", failed, describe)
    yield from _section("Failed earlier", retrying, describe)


def _days(status: Status) -> Iterator[str]:
    if status.days.failed:
        yield ""
        yield from failed_days(status.days)


def _advice(status: Status) -> Iterator[str]:
    record = status.record
    failed = record.workflow.graph.in_state(State.FAILED)

    def command(name: str, *words: str) -> str:
        return one_line(shlex.join(["luigi-swf", name, *record.backend.flags, *words]))

    later, gap = successors.latest(record), "" if failed else "\n"
    if failed:
        this_run = [f"--run-id={record.run_id}"] if later else []
        yield f"\nTo read a log: {command('logs', record.workflow_id, failed[0].id, *this_run)}"
    if later:
        latest = command("status", later.workflow_id)
        yield f"{gap}It has been started again ({shown_status(later.status)}): {latest}"
    elif steering.can_restart(record) or (failed and not record.has_ended):
        yield f"{gap}To try again:  {command('retry', record.workflow_id)}"


def _section(
    title: str, nodes: list[Node], describe: Callable[[Node], Iterable[str]] = lambda _: ()
) -> Iterator[str]:
    if nodes:
        yield f"\n{title} ({len(nodes):,})"
    for node in nodes[:_LISTED]:
        yield f"  {_short(node.id)}"
        yield from (f"      {line}" for line in describe(node))
    if len(nodes) > _LISTED:
        yield f"  and {len(nodes) - _LISTED:,} more; --json has them all"


def _of(release: str | None) -> str:
    return f", release {release}" if release else ""


def _short(text: str) -> str:
    return one_line(cut(text, _LINE_CHARS))
