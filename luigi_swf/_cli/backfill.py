"""`luigi-swf backfill`: run a task for every day of a range, in one workflow."""

import argparse
import sys
from functools import partial
from typing import TYPE_CHECKING

from luigi_swf._cli import options, run
from luigi_swf._protocol.launch import BackfillSettings
from luigi_swf._text import one_line, plural

if TYPE_CHECKING:
    from luigi_swf._pipeline.launch.day_range import DayRange
    from luigi_swf._pipeline.launch.launching import Prepared


def add_commands(commands: options.Commands) -> None:
    summary = "run a task for every day of a range"
    details = "Run a task for each day, hour, month or year of a range, in one workflow."
    parser = options.add_command(commands, "backfill", _backfill, summary, details)
    parser.usage = (
        "luigi-swf backfill --from DATE --to DATE [options] --module MODULE TASK [task flags]"
    )
    days = parser.add_argument_group("the range")
    days.add_argument("--from", dest="first", required=True, metavar="DATE", help="the first day")
    days.add_argument(
        "--to", dest="last", required=True, metavar="DATE", help="the last day, which is included"
    )
    days.add_argument(
        "--param", default="", metavar="NAME", help="the task's date parameter, if it has several"
    )
    days.add_argument("--newest-first", action="store_true", help="begin with the last day")
    days.add_argument(
        "--at-once",
        type=options.number(int, 1, 1000),
        metavar="N",
        help="have at most this many days under way (default: no limit)",
    )
    run.add_options(parser, usual_priority="-1000, so that other workflows go first")
    parser.set_defaults(takes_task=True)


def _backfill(args: argparse.Namespace) -> int:
    return run.carry_out(args, partial(_prepare, args), partial(_show_plan, args))


def _prepare(args: argparse.Namespace) -> "Prepared":
    days = _day_range(args)
    with days.parsed(args.task_args) as task:
        prepared = run.prepare_task(args, task, has_script=False, wrap=days.root)
    prepared.launch.backfill = BackfillSettings(
        days.param, days.unit, args.newest_first, args.at_once
    )
    _announce(days, task.get_task_family())
    return prepared


def _show_plan(args: argparse.Namespace) -> int:
    from luigi_swf._cli.dry_run import show_plan

    days = _day_range(args)
    with days.parsed(args.task_args) as task:
        _announce(days, task.get_task_family())
        return show_plan(days.root([task], []), days.unit)


def _day_range(args: argparse.Namespace) -> "DayRange":
    from luigi_swf._pipeline.launch.day_range import DayRange

    return DayRange(args.first, args.last, args.param, args.newest_first)


def _announce(days: "DayRange", family: str) -> None:
    """Say what the range has come to, since the parameter may have rounded its ends."""
    count = plural(days.count, days.unit)
    print(one_line(f"Backfill of {family}: {count}, {days.first} to {days.last}"), file=sys.stderr)
