"""The arguments that pick one execution."""

import argparse
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from luigi_swf.cli import options

if TYPE_CHECKING:
    from luigi_swf.client.record import Record

LOCAL_HELP = "use ./.luigi-swf, where `run --local` keeps its workflows"
TASK_HELP = "a task id, Family(param=value), or a family that has one task"


def add_command(
    commands: "argparse._SubParsersAction[argparse.ArgumentParser]",
    name: str,
    summary: str,
    handler: Callable[[argparse.Namespace], int],
) -> argparse.ArgumentParser:
    description = f"{summary[0].upper()}{summary[1:]}."
    parser = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
    options.add_place(parser, LOCAL_HELP)
    parser.add_argument(
        "workflow", metavar="WORKFLOW", help="a workflow id, or a family or prefix that matches one"
    )
    parser.add_argument("--run-id", help="an earlier execution (default: the latest)")
    parser.set_defaults(handler=handler)
    return parser


@contextmanager
def selected(args: argparse.Namespace) -> Iterator["Record"]:
    from luigi_swf.client.finding import find
    from luigi_swf.client.place import visit
    from luigi_swf.client.record import Record

    with visit(args.local, args.domain) as place:
        found = find(place, args.workflow, args.run_id)
        yield Record.read(place, found.workflow_id, found.run_id)
