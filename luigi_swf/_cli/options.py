"""Declare a command, and the flags that several commands share."""

import argparse
import re
import time
from collections.abc import Callable
from datetime import datetime
from typing import TypeAlias

from luigi_swf._client import caller
from luigi_swf._protocol import authors
from luigi_swf._protocol.names import DEFAULT_VERSION
from luigi_swf.errors import LuigiSwfError

Commands: TypeAlias = "argparse._SubParsersAction[argparse.ArgumentParser]"
Handler = Callable[[argparse.Namespace], int]

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_LOCAL_HELP = "use ./.luigi-swf, where `run --local` keeps its workflows"


def add_command(
    commands: Commands, name: str, handler: Handler, summary: str, description: str = ""
) -> argparse.ArgumentParser:
    """The list of commands shows the summary. Its own help shows the description, if it has one."""
    description = description or f"{summary[0].upper()}{summary[1:]}."
    parser = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
    parser.set_defaults(handler=handler)
    return parser


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print JSON")


def add_domain(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--domain", help="the SWF domain (default: [swfscheduler] domain)")


def add_backend(parser: argparse.ArgumentParser, local_help: str = _LOCAL_HELP) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--local", action="store_true", help=local_help)
    add_domain(group)


def add_reason(parser: argparse.ArgumentParser) -> None:
    """`args.by` is then the author, with or without a reason."""

    def author(reason: str) -> authors.Author:
        try:
            return caller.author(reason)
        except LuigiSwfError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    summary = "why; it is recorded with your user name and machine, for all to read"
    parser.add_argument(
        "--reason", dest="by", type=author, default="", metavar="TEXT", help=summary
    )


def add_launch(parser: argparse.ArgumentParser, usual_priority: str = "") -> None:
    usual_priority = usual_priority or "the root's swf_wf_priority, or 0"
    parser.add_argument(
        "--version", default=DEFAULT_VERSION, help="the SWF types' version; it pins no code"
    )
    parser.add_argument(
        "--priority",
        type=number(float, -1_000_000, 1_000_000),
        metavar="N",
        help=f"add this to every task's priority (default: {usual_priority})",
    )
    parser.add_argument(
        "--max-running",
        type=number(int, 1, 1_000_000),
        metavar="N",
        help="run at most this many tasks at a time (default: the root's swf_wf_max_running)",
    )


def number(kind: type[float], least: int, most: int) -> Callable[[str], float]:
    def parse(text: str) -> float:
        try:
            if least <= kind(text) <= most:
                return kind(text)
        except ValueError:
            pass
        noun = "a whole number" if kind is int else "a number"
        raise argparse.ArgumentTypeError(f"must be {noun} from {least} to {most}, not {text!r}")

    return parse


def moment(text: str) -> float:
    """Take an ISO date or time, which is local unless it has an offset, or a while ago."""
    if ago := re.fullmatch(r"(\d{1,9}(?:\.\d+)?) *([smhdw])", text.strip().lower()):
        return max(0, time.time() - float(ago[1]) * _UNITS[ago[2]])
    try:
        return max(
            0, datetime.fromisoformat(re.sub("Z$| UTC$", "+00:00", text.strip())).timestamp()
        )
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            f"must be like 2026-12-31, '2026-12-31 18:00', 12h or 7d, not {text!r}"
        ) from None


slots = number(int, 1, 1000)
