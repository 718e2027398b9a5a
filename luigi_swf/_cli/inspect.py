"""`luigi-swf list`, `status` and `logs`."""

import argparse
import dataclasses
import json

from luigi_swf._cli import options, selecting
from luigi_swf._text import one_line, printable
from luigi_swf.errors import LuigiSwfError


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "list",
        help="list workflow executions",
        description="List the open executions, and then the latest closed ones.",
        allow_abbrev=False,
    )
    options.add_backend(parser, selecting.LOCAL_HELP)
    parser.add_argument(
        "--limit",
        type=options.number(int, 0, 100_000),
        default=50,
        metavar="N",
        help="how many closed executions to list (default: 50)",
    )
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.set_defaults(handler=_list)

    parser = selecting.add_command(commands, "status", "show what runs, waits and failed", _status)
    parser.add_argument("--watch", action="store_true", help="keep showing it until it closes")
    parser.add_argument("--json", action="store_true", help="print JSON, with every task")

    parser = selecting.add_command(commands, "logs", "print the logs of a task's attempts", _logs)
    parser.add_argument("task", metavar="TASK", help=selecting.TASK_HELP)
    parser.add_argument(
        "--attempt",
        type=options.number(int, 1, 1_000_000),
        metavar="N",
        help="only this attempt (default: all, oldest first)",
    )


def _list(args: argparse.Namespace) -> int:
    from luigi_swf._cli.status_text import listing
    from luigi_swf._client.finding import executions

    with selecting.visit(args) as backend:
        found = executions(backend, args.limit)
    if args.json:
        print(json.dumps([dataclasses.asdict(each) for each in found], indent=2))
    else:
        print(listing(found) if found else f"No executions in {one_line(backend.domain)}.")
    return 0


def _status(args: argparse.Namespace) -> int:
    from luigi_swf._cli import watching

    with selecting.selected(args) as record:
        if args.watch:
            return watching.watch(record, args.json)
        print(watching.rendered(record, args.json, indent=2))
    return 0


def _logs(args: argparse.Namespace) -> int:
    from luigi_swf._cli.status_text import clock
    from luigi_swf._client.attempt_logs import read_log
    from luigi_swf._client.status import Status
    from luigi_swf._client.task_names import find_tasks

    with selecting.selected(args) as record:
        status = Status(record, record.workflow.now)
        (node,) = find_tasks(record.workflow.graph, [args.task])
        attempts = [a for a in record.attempts_of(node.id) if args.attempt in (None, a.attempt)]
        if not attempts:
            which = f"attempt {args.attempt}" if args.attempt else "attempt"
            state = status.state(node)
            raise LuigiSwfError(f"{node.id} ({state}) has had no {which} in this execution")
        is_whole = True
        for each in attempts:
            where = f"{one_line(each.where)} at {clock(each.started_at or 0)}"
            print(f"--- attempt {each.attempt}, {status.result(each)}, on {where}")
            log = read_log(record, each)
            is_whole &= not log.is_missing
            if log.remark:
                print(f"({one_line(log.remark)})")
            # Without its log, the history still has the traceback.
            fallback = (each.failure.traceback or each.failure.summary) if each.failure else ""
            piece = "\n"
            for piece in log.pieces or filter(None, [fallback]):
                print(printable(piece), end="")
            print(end="" if piece.endswith("\n") else "\n", flush=True)
    return 0 if is_whole else 1
