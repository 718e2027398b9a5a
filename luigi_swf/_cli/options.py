"""Flags that several commands share."""

import argparse
from collections.abc import Callable


def add_domain(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--domain", help="the SWF domain (default: [swfscheduler] domain)")


def add_backend(parser: argparse.ArgumentParser, local_help: str) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--local", action="store_true", help=local_help)
    add_domain(group)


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
