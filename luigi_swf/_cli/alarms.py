"""`luigi-swf alarms`: show or apply the changes to one workflow's CloudWatch alarms."""

import argparse
import sys
from collections import Counter

from luigi_swf._cli import options
from luigi_swf._protocol.names import DEFAULT_VERSION
from luigi_swf._text import one_line


def add_commands(commands: options.Commands) -> None:
    summary = "show or apply the changes to a workflow's CloudWatch alarms"
    details = "Compare the alarms that a workflow declares with those in CloudWatch."
    parser = options.add_command(commands, "alarms", _alarms, summary, details)
    parser.usage = "%(prog)s [options] --module MODULE TASK [task flags]"
    parser.add_argument("--apply", action="store_true", help="make the changes")
    parser.add_argument("--keep-obsolete", action="store_true", help="delete no alarm")
    options.add_domain(parser)
    parser.add_argument(
        "--version", default=DEFAULT_VERSION, help="version of the SWF types (default: %(default)s)"
    )
    parser.set_defaults(takes_task=True)


def _alarms(args: argparse.Namespace) -> int:
    from luigi_swf._alarms.changes import Prune
    from luigi_swf._alarms.rules import Scope
    from luigi_swf._alarms.sync import Sync
    from luigi_swf._pipeline.launch.command_line import parsed_task

    prune = Prune.NOTHING if args.keep_obsolete else Prune.THESE_WORKFLOWS
    with parsed_task(args.task_args) as root:
        sync = Sync([root], Scope.checked(args.domain, args.version), prune)
    plan = sync.plan
    for note in plan.notes:
        print(f"note: {one_line(note)}", file=sys.stderr)
    for change in plan.changes:
        print(f"{change.action}  {one_line(change.name)}\n        {one_line(change.detail)}")
    counts = Counter(change.action for change in plan.changes)
    if not counts:
        print(f"Nothing to change: {plan.unchanged} up to date.")
    elif args.apply:
        sys.stdout.flush()
        sync.apply()
        done = ", ".join(f"{count} {action}d" for action, count in counts.items())
        print(f"{done}, {plan.unchanged} up to date.")
    else:
        due = ", ".join(f"{count} to {action}" for action, count in counts.items())
        print(f"{due}, {plan.unchanged} up to date. Add --apply to make these changes.")
    return 0
