"""Show a workflow's progress, and its summary at the end."""

import math
import shlex
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from luigi_swf._cli import exit_status
from luigi_swf._cli.day_text import failed_days
from luigi_swf._client import caller, pauses
from luigi_swf._client.control import stopping
from luigi_swf._client.days import Days
from luigi_swf._client.execution import Execution
from luigi_swf._client.outcome import Outcome
from luigi_swf._client.shown_states import ShownStates
from luigi_swf._protocol.job import JobKind
from luigi_swf._protocol.names import ALERT_LIST, BACKFILL_COMMAND
from luigi_swf._state.execution.graph.node import Node, waiting_text
from luigi_swf._state.execution.graph.task_states import AWAITING, SETTLED, State
from luigi_swf._state.execution.parts.activity import Activity
from luigi_swf._state.execution.parts.membership import FIRST_PING_SECONDS
from luigi_swf._state.execution.parts.run import Ending
from luigi_swf._state.execution.workflow import Workflow
from luigi_swf._state.follower import has_ended
from luigi_swf._swf import aws
from luigi_swf._text import cut, cut_middle, one_line, printable
from luigi_swf.errors import ServiceError

_TRACEBACKS = 10
_TRACEBACK_CHARS = 6_000
_LISTED = 20
_RUNNING_SHOWN = 8
_UNSERVED_SECONDS = 20
_LIVE_SECONDS = 2
_DAYS_SECONDS = 2
_INTERRUPTED = 130


def ids(execution: Execution) -> str:
    return f"Workflow id: {one_line(execution.workflowId)}\nRun id: {execution.runId}"


def tell_region(execution: Execution) -> None:
    print(one_line(f"Domain {execution.domain} in {aws.place(execution.swf)}"), file=sys.stderr)


class Followed(NamedTuple):
    workflow: Workflow | None  # as it ended; None if Ctrl-C came first

    def exit_status(self, retcodes: dict[str, int]) -> int:
        return exit_status.of(self.workflow, retcodes) if self.workflow else _INTERRUPTED


def follow(
    execution: Execution, is_local: bool = False, cancel_grace: float | None = None
) -> Followed:
    """With a `cancel_grace`, Ctrl-C cancels the workflow."""
    print(ids(execution), flush=True)
    progress = _Progress(execution, is_local)
    try:
        return Followed(progress.until())
    except KeyboardInterrupt:
        if cancel_grace is None:
            command = progress.command("cancel")
            print(f"\nStopped following. The workflow goes on. To stop it: {command}")
            return Followed(None)
    by = caller.author("stopped with Ctrl-C")
    try:
        print("\nCancelling. Press Ctrl-C again to stop at once.", flush=True)
        stopping.cancel(execution, by)
        if progress.until(time.monotonic() + cancel_grace + 3) is not None:
            return Followed(None)
    except KeyboardInterrupt:
        pass
    except ServiceError:
        ended = progress.until(time.monotonic())  # It had just ended.
        return Followed(ended if ended and ended.run.ending is Ending.COMPLETED else None)
    stopping.terminate(execution, by)
    print("Workflow terminated.")
    return Followed(None)


class _Progress:
    def __init__(self, execution: Execution, is_local: bool) -> None:
        self._execution = execution
        self._is_local = is_local
        self._told: set[object] = set()
        self._tracebacks = 0
        self._began = time.monotonic()
        self._days, self._days_due = "", 0.0

    def until(self, deadline: float = math.inf) -> Workflow | None:
        journal: list[Activity] = []
        with _live_view() as show:
            pause = _LIVE_SECONDS if show else math.inf
            for workflow in self._execution.watch(journal, deadline, pause):
                finished = [activity for activity in journal if activity.result]
                journal[:] = [activity for activity in journal if not activity.result]
                lines = [line for each in finished for line in self._attempt_lines(each, show)]
                lines += self._remarks(workflow, show)
                if self._count_days(workflow) and not show:
                    lines.append(self._days)
                if lines:
                    print("\n".join(lines), flush=True)
                if show:
                    show(workflow, self._days)
                if has_ended(workflow):
                    break
            else:
                return None
        print("\n".join(self._summary(workflow, Outcome.of(workflow))), flush=True)
        return workflow

    def _count_days(self, workflow: Workflow) -> bool:
        """Tell whether a backfill's counts have changed. Counting reads the whole graph."""
        if time.monotonic() < self._days_due or has_ended(workflow):
            return False
        if not (days := Days(workflow)).all:
            return False
        before, self._days = self._days, one_line(str(days))
        self._days_due = time.monotonic() + _DAYS_SECONDS
        return self._days != before

    def _attempt_lines(self, activity: Activity, is_live: object) -> Iterator[str]:
        failure = activity.failure
        # After Ctrl-C the history is read again from its start.
        key = hash((activity.run_id, activity.id))
        if key in self._told or (is_live and not failure):
            return
        self._told.add(key)
        seconds = (activity.ended_at or 0) - (activity.started_at or 0)
        attempt = f", attempt {activity.attempt}" if activity.attempt > 1 else ""
        batch = f" and {len(activity.nodes) - 1} more" if len(activity.nodes) > 1 else ""
        is_timed = activity.is_start_known and activity.is_end_known and activity.result != "lost"
        took = f"{seconds:.1f} s" if is_timed else "time unknown"
        line = f"{activity.result:<9} {_short(activity.nodes[0].label)}{batch} ({took}{attempt})"
        if activity.result == "skipped" and activity.nodes[0].output.ran_in:
            line += f": run by {_short(activity.nodes[0].output.ran_in)}"
        if failure and not self._is_local and activity.host not in failure.summary:
            line += f" on {_short(activity.host)}"
        yield f"{line}: {_short(failure.summary)}" if failure else line
        if failure and failure.traceback and self._tracebacks < _TRACEBACKS:
            self._tracebacks += 1
            text = printable(cut_middle(failure.traceback, _TRACEBACK_CHARS))
            yield from (f"    {line}" for line in text.splitlines())

    def _remarks(self, workflow: Workflow, is_live: object) -> list[str]:
        remarks = [one_line(note) for note in workflow.notes.latest]
        remarks += [] if is_live else _planning(workflow)
        if any(workflow.graph.counts[state] for state in AWAITING) and not workflow.run.ending:
            awaiting = [n for n in workflow.graph.in_state(*AWAITING) if n.wait and n.wait.text]
            remarks += [one_line(f"{n.id} {waiting_text(n)}") for n in awaiting[:_LISTED]]
        ours = workflow.membership
        holders = {node.output.running_in for node in (*ours.claims, *ours.watched)}
        remarks += [f"Waiting for the workflow {_short(name)}." for name in holders if name]
        if ours.unanswered and ours.ping_seconds > 2 * FIRST_PING_SECONDS:
            remarks.append(
                "Another open workflow does not answer: is its decider or `run --local` stopped?"
            )
        if workflow.is_paused and not workflow.run.ending:
            remarks.append(pauses.remark(workflow))
        if workflow.course.window_ends and not workflow.course.verdict and not workflow.run.ending:
            until = time.strftime("%H:%M:%S", time.localtime(workflow.course.window_ends))
            remarks.append(f"Nothing more can run. Waiting until {until} for retry or mark-done.")
        if not self._is_local and time.monotonic() > self._began + _UNSERVED_SECONDS:
            if workflow.run.last_event_id <= 2:
                remarks.append("No decider has answered yet: is `luigi-swf decider` running?")
            is_stuck = time.time() > workflow.activities.progress_at + _UNSERVED_SECONDS
            remarks += [
                f"Waiting for a worker on the task list {one_line(name)}."
                for name, queued in workflow.activities.queued_by_list.items()
                if is_stuck
                and name != ALERT_LIST
                and queued
                and queued == workflow.activities.by_list[name]
            ]
        fresh = [remark for remark in remarks if remark not in self._told]
        self._told.update(fresh)
        return fresh

    def _summary(self, workflow: Workflow, outcome: Outcome) -> Iterator[str]:
        seconds = workflow.now - workflow.chain.started_at
        yield f"\nWorkflow {outcome.status} after {seconds:.1f} s: {_counts(workflow)}."
        if outcome.reason and (
            workflow.course.fatal or outcome.status != "failed" or not outcome.errors
        ):
            yield one_line(outcome.reason)
        graph, days = workflow.graph, Days(workflow)
        if days.all:
            yield one_line(f"{days}.")
        # Said again, since "completed" would otherwise be the last word.
        yield from (one_line(note) for note in workflow.notes.latest if BACKFILL_COMMAND in note)
        if outcome.skipped_tasks:
            yield from _listing("Skipped:", [graph.by_id[each] for each in outcome.skipped_tasks])
        elif outcome.failed_tasks:
            yield from _listing("Failed:", graph.in_state(State.FAILED))
            yield from failed_days(days)
            if any(node.tries.attempts for node in graph.in_state(State.FAILED)):
                yield f"To try again: {self.command('retry')}"

    def command(self, verb: str) -> str:
        place = ["--local"] if self._is_local else ["--domain", self._execution.domain]
        return one_line(shlex.join(["luigi-swf", verb, *place, self._execution.workflowId]))


def _listing(title: str, nodes: list[Node]) -> Iterator[str]:
    yield title
    for node in nodes[:_LISTED]:
        failure = node.tries.failure if node.state is State.FAILED else None
        why = _short(failure.summary, 600) if failure else node.state.value
        yield f"  {one_line(node.id)}: {why}"
    if len(nodes) > _LISTED:
        yield f"  and {len(nodes) - _LISTED} more"


def _counts(workflow: Workflow) -> str:
    words = {"complete": "already complete", "marked": "marked done", "backoff": "to be retried"}
    counts = ShownStates(workflow).counts().items()
    return ", ".join(f"{n} {words.get(state, state.replace('-', ' '))}" for state, n in counts)


def _planning(workflow: Workflow) -> list[str]:
    planned = sum(each.planned for each in workflow.activities.open.values())
    return [f"Planning: {planned:,} tasks so far."] if planned else []


def _short(text: str, limit: int = 200) -> str:
    return one_line(cut(text, limit))


@contextmanager
def _live_view() -> Iterator[Callable[[Workflow, str], None] | None]:
    """On a terminal, keep a progress bar and the running tasks below whatever is printed."""
    if not sys.stdout.isatty():
        yield None
        return
    from rich.console import Console, Group
    from rich.live import Live
    from rich.progress_bar import ProgressBar
    from rich.text import Text

    def show(workflow: Workflow, days: str) -> None:
        graph = workflow.graph
        settled = sum(graph.counts[state] for state in SETTLED)
        running = [
            f"  {_short(each.nodes[0].label)}  {max(0, time.time() - each.started_at):.0f} s"
            for each in workflow.activities.open.values()
            if each.kind is JobKind.RUN and each.started_at is not None
        ]
        lines = [f"{settled} of {len(graph.nodes)}: {_counts(workflow)}", *_planning(workflow)]
        lines = [days, *lines] if days else lines
        lines += running[:_RUNNING_SHOWN]
        bar = ProgressBar(total=len(graph.nodes), completed=settled, width=40)
        text = Text("\n".join(["", *lines]), no_wrap=True, overflow="ellipsis")
        live.update(Group(bar, text), refresh=True)

    console = Console(soft_wrap=True, markup=False, highlight=False, emoji=False)
    is_shared = sys.stderr.isatty()
    with Live(
        console=console, auto_refresh=False, transient=True, redirect_stderr=is_shared
    ) as live:
        yield show
