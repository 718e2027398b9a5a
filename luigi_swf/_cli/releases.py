"""`luigi-swf releases`: show which releases the open workflows use."""

import argparse
import json

from luigi_swf._cli import options, selecting
from luigi_swf._cli.layout import first_few, table
from luigi_swf._text import one_line

_WORKFLOWS_SHOWN = 3


def add_commands(commands: options.Commands) -> None:
    summary = "show which releases open workflows still use"
    details = "Show the releases of the open workflows, and the folders that they lie in."
    parser = options.add_command(commands, "releases", _show, summary, details)
    options.add_backend(parser)
    options.add_json(parser)


def _show(args: argparse.Namespace) -> int:
    with selecting.visit(args) as backend:
        workflows = backend.open_workflows.read()
    users: dict[tuple[str, str], list[str]] = {}
    for name, workflow in sorted(workflows.items()):
        if (ours := workflow.release).code:
            users.setdefault((ours.folder, ours.label), []).append(name)
    found = sorted(users.items())
    if args.json:
        listed = [
            {"release": r, "folder": f or None, "workflows": names} for (f, r), names in found
        ]
        print(json.dumps(listed, indent=2))
        return 0
    rows = [("RELEASE", "FOLDER", "OPEN WORKFLOWS")]
    for (folder, label), names in found:
        rows.append((label, folder or "-", ", ".join(first_few(names, _WORKFLOWS_SHOWN))))
    print(
        table(rows) if found else f"No open workflow in {one_line(backend.domain)} has a release."
    )
    return 0
