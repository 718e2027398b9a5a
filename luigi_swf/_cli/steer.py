"""`luigi-swf retry`, `mark-done`, `pause`, `resume`, `cancel` and `terminate`."""

import argparse
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING

from luigi_swf._cli import options, selecting
from luigi_swf._cli.layout import first_few
from luigi_swf._cli.local_signals import local_signals
from luigi_swf._text import one_line
from luigi_swf.errors import FormatError, LuigiSwfError

if TYPE_CHECKING:
    from luigi_swf._client.backend import Backend
    from luigi_swf._client.control.steering import Restart
    from luigi_swf._client.execution import Execution
    from luigi_swf._client.reading.record import Record

_LISTED = 20


def add_commands(commands: options.Commands) -> None:
    def add(
        name: str, handler: options.Handler, summary: str, is_optional: bool = False
    ) -> argparse.ArgumentParser:
        parser = selecting.add_command(commands, name, handler, summary, is_optional)
        options.add_reason(parser)
        return parser

    summary = "retry failed tasks, or start a closed workflow again"
    parser = add("retry", _retry, summary)
    tasks_help = f"{selecting.TASK_HELP} (default: every failed task)"
    # With "*", older Pythons refuse a flag between WORKFLOW and TASK.
    tasks = parser.add_argument("tasks", metavar="TASK", nargs="+", default=[], help=tasks_help)
    tasks.required = False
    parser.add_argument(
        "--attempt",
        type=options.number(int, 1, 1_000_000),
        metavar="N",
        help="only if this attempt's failure is the latest, and has not been retried",
    )
    parser.usage = "%(prog)s [options] WORKFLOW [TASK ...]"

    summary = "count tasks as done without running them"
    parser = add("mark-done", _mark_done, summary)
    parser.add_argument("tasks", metavar="TASK", nargs="+", help=selecting.TASK_HELP)
    parser.add_argument(
        "--start-again",
        action="store_true",
        help="if the workflow has closed, start it again with these marks and its earlier ones",
    )

    for name, summary in (
        ("pause", "withdraw queued tasks and start no more, letting running ones finish"),
        ("resume", "let a paused workflow go on"),
    ):
        parser = add(name, _pause, summary, is_optional=True)
        parser.add_argument(
            "--all", action="store_true", help="the whole domain, later launches too"
        )
        parser.set_defaults(pauses=name == "pause")

    add("cancel", _cancel, "stop a workflow, letting tasks clean up")
    add("terminate", _terminate, "close a workflow at once")


def _retry(args: argparse.Namespace) -> int:
    from luigi_swf._client.control import steering
    from luigi_swf._client.shown_states import ShownStates

    with selecting.selected(args) as record:
        if not (args.tasks or record.has_ended or record.workflow.failed_ids()):
            steering.catch_up_if_closed(record)  # as just after `terminate`
        result = steering.retry(record, args.tasks, args.by, args.attempt)
        if isinstance(result, steering.Restart):
            left = "still stale" if result.launch.context.rerun else "not complete"
            again = f"Starting it again, for every task that is {left}."
            _tell([f"{record.workflow_id} has closed. {again}"])
            return start_again(args, record, result)
    states = ShownStates(record.workflow)
    _tell(
        [
            f"Retrying {node.id}"
            if node.state in steering.RETRIABLE
            else f"{node.id} is {states.of(node)}: it gets one more attempt should it fail"
            for node in result
        ]
        or [f"Letting {record.workflow_id} move to the code that is deployed"]
    )
    return 0


def start_again(args: argparse.Namespace, record: "Record", restart: "Restart") -> int:
    from luigi_swf._cli import exit_status, following
    from luigi_swf._cli.run import run_locally
    from luigi_swf._pipeline.launch.launching import Prepared
    from luigi_swf._standalone.backend import LocalBackend
    from luigi_swf.worker.host_pool import HostPool

    sys.stdout.flush()
    restart = restart.signed(args.by)
    if not isinstance(record.backend, LocalBackend):
        execution = restart.start(record.backend)
        following.tell_region(execution)
        print(following.ids(execution))
        return 0
    prepared, slots = Prepared(restart.launch, {}, {}, []), restart.launch.slots or 1
    retcodes = exit_status.configured()
    with local_signals() as drain, HostPool(args.environment, args.cwd, warm=True) as hosts:
        folder = record.backend.folder
        return run_locally(folder, prepared, restart.version, slots, hosts, drain).exit_status(
            retcodes
        )


def _mark_done(args: argparse.Namespace) -> int:
    from luigi_swf._client.control import stale_tasks, steering

    with selecting.selected(args) as record:
        if record.has_ended and args.start_again:
            restart = steering.restart_marked(record, args.tasks, args.by)
            marked = restart.launch.context.marked
            _tell(
                [f"{record.workflow_id} has closed. Starting it again with these marked:", *marked]
            )
            return start_again(args, record, restart)
        if record.has_ended and (fresh := stale_tasks.mark(record, args.tasks, args.by)):
            _tell([f"{task_id} no longer counts as stale" for task_id in fresh])
            return 0
        nodes = steering.mark_done(record, args.tasks, args.by)
        _tell([f"Marking {node.id} done" for node in nodes])
    return 0


def _pause(args: argparse.Namespace) -> int:
    from luigi_swf._client.control import pausing

    if args.all == bool(args.workflow):
        raise LuigiSwfError("name one workflow, or pass --all")
    if args.all:
        with selecting.visit(args, create=args.pauses) as backend:
            _tell(pausing.of_domain(backend, args.pauses, args.by))
    else:
        with selecting.selected(args, is_open=True) as record:
            _tell(pausing.of_workflow(record, args.pauses, args.by))
    return 0


def _cancel(args: argparse.Namespace) -> int:
    from luigi_swf._client.control import stopping
    from luigi_swf._client.reading.record import beginning
    from luigi_swf._swf.history import patiently

    with _open_execution(args) as (backend, execution):
        by = args.by
        try:
            patiently(partial(beginning, backend, execution.workflowId, execution.runId))
        except FormatError:  # Its decider may not put up with a signal of ours.
            by = {}
            _tell(["Another program has started it, so your name and reason are not recorded."])
        stopping.cancel(execution, by)
    _tell([f"Asked {execution.workflowId} to cancel. It closes once its tasks have stopped."])
    return 0


def _terminate(args: argparse.Namespace) -> int:
    from luigi_swf._client.control import stopping

    with _open_execution(args) as (_, execution):
        stopping.terminate(execution, args.by)
    _tell([f"Terminated {execution.workflowId}."])
    return 0


@contextmanager
def _open_execution(args: argparse.Namespace) -> Iterator[tuple["Backend", "Execution"]]:
    """No history is folded, so this also reaches executions that we cannot read."""
    from luigi_swf._client.execution import Execution
    from luigi_swf._client.reading.finding import find

    with selecting.visit(args) as backend:
        found = find(backend, args.workflow, args.run_id, is_open=True)
        yield backend, Execution(backend.swf, backend.domain, found.workflow_id, found.run_id)


def _tell(lines: list[str]) -> None:
    for line in first_few(lines, _LISTED):
        print(one_line(line))
