"""Pick the command, and turn errors into one line."""

import argparse
import configparser
import importlib
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

from luigi_swf import config
from luigi_swf._cli.task_args import shield_task_flags, unshield
from luigi_swf._text import one_line
from luigi_swf._version import __version__
from luigi_swf.errors import AlreadyRunning, LuigiSwfError

# These modules import Luigi and boto3 only inside their handlers, to keep start-up short.
_COMMAND_MODULES = (
    "run",
    "backfill",
    "inspect",
    "steer",
    "rerun",
    "schedule",
    "queues",
    "releases",
    "resources",
    "ui",
    "daemons",
    "alarms",
    "server",
    "doctor",
)


def main(argv: Sequence[str] | None = None) -> int:
    args = argparse.Namespace()
    try:
        args = parse(list(sys.argv[1:] if argv is None else argv))
        return int(args.handler(args))
    except (LuigiSwfError, configparser.Error) as error:
        text = config.explain(error) if isinstance(error, configparser.Error) else str(error)
        print(f"luigi-swf: {one_line(text)}", file=sys.stderr)
        cause = "already_running" if isinstance(error, AlreadyRunning) else "unhandled_exception"
        return int(getattr(args, "retcodes", {}).get(cause, 2))
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141


def decider_script() -> int:
    return main(["decider", *sys.argv[1:]])


def worker_script() -> int:
    return main(["worker", *sys.argv[1:]])


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {one_line(message)} (see {self.prog} --help)\n")


def parse(argv: list[str]) -> argparse.Namespace:
    parser: argparse.ArgumentParser = _Parser(
        prog="luigi-swf", description="Run Luigi pipelines on Amazon SWF.", allow_abbrev=False
    )
    parser.add_argument("--version", action="version", version=f"luigi-swf {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in _COMMAND_MODULES:
        importlib.import_module(f"luigi_swf._cli.{name}").add_commands(commands)
    # Noted now, because importing a pipeline may change them.
    parser.set_defaults(environment=dict(os.environ), cwd=os.getcwd())
    command = commands.choices.get(argv[0]) if argv else None
    if command and command.get_default("actions"):
        command = command.get_default("actions").get(argv[1] if argv[1:] else "")
    if command is None or not command.get_default("takes_task"):
        return parser.parse_args(argv)
    args, task_args = parser.parse_known_args(shield_task_flags(argv, command))
    args.task_args = unshield(task_args)
    return args
