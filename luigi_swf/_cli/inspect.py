"""`luigi-swf list`, `status`, `events` and `logs`."""

import argparse
import json
import math
import sys

from luigi_swf._cli import options, selecting, story_text
from luigi_swf._cli.layout import clock
from luigi_swf._text import as_last_drawn, one_line, printable
from luigi_swf.errors import LuigiSwfError

_STATUSES = ("open", "running", "completed", "failed", "cancelled", "timed-out", "terminated")


def add_commands(commands: options.Commands) -> None:
    summary = "list workflow executions"
    details = "List the open executions, and then the latest closed ones."
    parser = options.add_command(commands, "list", _list, summary, details)
    options.add_backend(parser)
    parser.add_argument(
        "words", metavar="WORD", nargs="*", help="text in the root's family, parameters or ids"
    )
    parser.add_argument("--family", default="", help="the root's, or that which a Range task runs")
    parser.add_argument("--status", default="", choices=_STATUSES, type=str.lower)
    for name, relation in (("since", "at or after"), ("until", "before")):
        parser.add_argument(
            f"--{name}",
            type=options.moment,
            metavar="WHEN",
            help=f"started {relation} a date, a time, or a while ago such as 12h or 7d",
        )
    parser.add_argument(
        "--limit",
        type=options.number(int, 0, 100_000),
        default=50,
        metavar="N",
        help="how many closed executions to list (default: 50)",
    )
    options.add_json(parser)

    parser = selecting.add_command(commands, "status", _status, "show what runs, waits and failed")
    parser.add_argument("--watch", action="store_true", help="keep showing it until it closes")
    parser.add_argument("--json", action="store_true", help="print JSON, with every task")
    parser.add_argument("--timings", action="store_true", help="show where the time went")

    summary = "tell what happened in a workflow, and who did what"
    parser = selecting.add_command(commands, "events", _events, summary)
    options.add_json(parser)

    parser = selecting.add_command(commands, "logs", _logs, "print the logs of a task's attempts")
    parser.add_argument("task", metavar="TASK", help=selecting.TASK_HELP)
    parser.add_argument(
        "--attempt",
        type=options.number(int, 1, 1_000_000),
        metavar="N",
        help="only this attempt (default: all, oldest first)",
    )


def _list(args: argparse.Namespace) -> int:
    from luigi_swf._cli.status_text import listing
    from luigi_swf._client.reading.listing import OPEN, RUNNING, Search, executions

    words = " ".join(args.words).split()
    until = math.inf if args.until is None else args.until
    status = RUNNING if args.status == OPEN else args.status
    search = Search(words, args.family.strip(), status, args.since or 0, until)
    with selecting.visit(args) as backend:
        found = executions(backend, args.limit, search)
    if args.json:
        print(json.dumps([each.as_json() for each in found], indent=2))
    elif found:
        print(listing(found))
    else:
        print(f"No {'matching ' * (search != Search())}executions in {one_line(backend.domain)}.")
    return 0


def _status(args: argparse.Namespace) -> int:
    from luigi_swf._cli import watching

    with selecting.selected(args, takes_latest=True) as record:
        if args.watch:
            return watching.watch(record, args.json, args.timings)
        print(watching.rendered(record, args.json, args.timings, indent=2))
    return 0


def _events(args: argparse.Namespace) -> int:
    from luigi_swf._client.control import resources
    from luigi_swf._client.reading import story

    with selecting.selected(args, takes_latest=True) as record:
        entries = story.of(record, lambda: resources.broker_state(record.backend).changes)
    if args.json:
        print(json.dumps(entries, indent=2))
    else:
        print(one_line(f"{record.workflow_id}, run {record.run_id}"))
        print(*story_text.lines(entries), sep="\n")
    return 0


def _logs(args: argparse.Namespace) -> int:
    from luigi_swf._client.reading.attempt_logs import read_log
    from luigi_swf._client.reading.task_names import find_tasks
    from luigi_swf._client.status import Status

    with selecting.selected(args, takes_latest=True) as record:
        status = Status(record, record.workflow.now)
        (node,) = find_tasks(record.workflow.graph, [args.task])
        attempts = [a for a in status.possible_attempts(node) if args.attempt in (None, a.attempt)]
        if not attempts:
            which = f"attempt {args.attempt}" if args.attempt else "attempt"
            state = status.state(node)
            raise LuigiSwfError(f"{node.id} ({state}) has had no {which} in this execution")
        is_whole = True
        for each in attempts:
            when = clock(each.started_at or 0) if each.is_start_known else "an unknown time"
            where = f"{one_line(each.where)} at {when}"
            print(f"--- attempt {each.attempt}, {status.result(each)}, on {where}")
            log = read_log(record, each)
            is_whole &= not log.is_missing
            if log.remark:
                print(f"({one_line(log.remark)})")
            # Without its log, the history still has the traceback.
            fallback = (each.failure.traceback or each.failure.summary) if each.failure else ""
            piece = "\n"
            for piece in log.pieces or filter(None, [fallback]):
                print(printable(as_last_drawn(piece) if sys.stdout.isatty() else piece), end="")
            print(end="" if piece.endswith("\n") else "\n", flush=True)
    return 0 if is_whole else 1
