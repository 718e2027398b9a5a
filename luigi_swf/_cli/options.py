"""Flags that several commands share."""

import argparse
from collections.abc import Callable

from luigi_swf._protocol.names import DEFAULT_VERSION


def add_domain(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--domain", help="the SWF domain (default: [swfscheduler] domain)")


def add_backend(parser: argparse.ArgumentParser, local_help: str) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--local", action="store_true", help=local_help)
    add_domain(group)


def add_launch(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--version", default=DEFAULT_VERSION, help="the SWF types' version")
    parser.add_argument(
        "--priority",
        type=number(float, -1_000_000, 1_000_000),
        metavar="N",
        help="add this to every task's priority (default: the root's swf_wf_priority, or 0)",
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


slots = number(int, 1, 1000)
