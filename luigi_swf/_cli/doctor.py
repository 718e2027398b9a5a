"""`luigi-swf doctor`: check an account, and print what was found."""

import argparse
import dataclasses
import json
import logging
import signal
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from luigi_swf._cli import options
from luigi_swf._text import one_line, plural

if TYPE_CHECKING:
    from luigi_swf._doctor.findings import Findings


def add_commands(commands: options.Commands) -> None:
    summary = "check the config, the account and the domain"
    details = (
        "Check the config and the IAM actions, and run a small workflow on task lists "
        "of its own. Exits 1 on a problem."
    )
    parser = options.add_command(commands, "doctor", _examine, summary, details)
    options.add_domain(parser)
    options.add_json(parser)


def _examine(args: argparse.Namespace) -> int:
    from luigi_swf._doctor.checkup import examine

    # The trial's failures are planned, and AWS's errors may name the account.
    logging.getLogger("luigi_swf").setLevel(logging.CRITICAL)
    # Stop as for Ctrl-C, which closes the workflows.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.default_int_handler)
    if sys.stderr.isatty():
        print("Checking. This takes up to a minute.", file=sys.stderr)
    findings = examine(args.domain)
    if args.json:
        print(json.dumps({"ok": findings.is_well, **dataclasses.asdict(findings)}, indent=2))
    else:
        print("\n".join(_lines(findings)))
    return 0 if findings.is_well else 1


def _lines(findings: "Findings") -> Iterator[str]:
    yield from (f"{name.title():<12} {one_line(text)}" for name, text in findings.setup.items())
    yield ""
    yield from (f"{each['result']:<8} {each['name']}: {each['text']}" for each in findings.checks)
    timings = {name: f"{value} ms" for name, value in findings.timings_ms.items()}
    for title, rows in (("What AWS does not document", findings.behaviours), ("Times", timings)):
        if rows:
            yield f"\n{title}"
            yield from (f"  {name}: {text}" for name, text in rows.items())
    if findings.cost:
        yield "\nThis cost {units} billable units and {runs} runs.".format(**findings.cost)
    problems = sum(each["result"] == "problem" for each in findings.checks)
    yield f"{plural(problems, 'problem')} found." if problems else "All is well."
