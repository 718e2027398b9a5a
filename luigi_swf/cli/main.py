"""Pick the command, and turn errors into one line."""

import argparse
import configparser
import importlib.util
import os
import sys
from collections.abc import Sequence

from luigi_swf import __version__
from luigi_swf.errors import LuigiSwfError
from luigi_swf.terminal import one_line

# These modules import Luigi and boto3 only inside their handlers, to keep start-up short.
_COMMAND_MODULES = ("run", "inspect", "steer", "ui", "daemons", "alarms", "server")


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="luigi-swf", description="Run Luigi pipelines on Amazon SWF.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"luigi-swf {__version__}")
    parser.set_defaults(takes_task=False)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMAND_MODULES:
        if importlib.util.find_spec(f"luigi_swf.cli.{name}"):
            importlib.import_module(f"luigi_swf.cli.{name}").add_commands(commands)
    args, task_args = parser.parse_known_args(argv)
    if task_args and not args.takes_task:
        parser.exit(2, f"luigi-swf: unrecognized arguments: {one_line(' '.join(task_args))}\n")
    args.task_args = task_args
    try:
        return int(args.handler(args))
    except (LuigiSwfError, configparser.Error) as error:
        print(f"luigi-swf: {one_line(str(error))}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
