"""`luigi-swf queues`: show each task list's work and workers."""

import argparse
import dataclasses
import json
import time

from luigi_swf._cli import options, selecting
from luigi_swf._cli.layout import first_few, table
from luigi_swf._text import duration, one_line

_WORKERS = 3


def add_commands(commands: options.Commands) -> None:
    summary = "show what waits and runs on each task list"
    details = "Show each task list's work over all open workflows, and whether it is dead."
    parser = options.add_command(commands, "queues", _show, summary, details)
    options.add_backend(parser)
    options.add_json(parser)


def _show(args: argparse.Namespace) -> int:
    from luigi_swf._client import pauses, queues
    from luigi_swf._client.control import resources, schedules

    with selecting.visit(args) as backend:
        firings = schedules.waiting_for_workers(backend)
        workflows, now = backend.open_workflows.read(), time.time()
        is_paused = not args.json and resources.broker_state(backend).is_paused
    found = queues.survey(workflows, now, firings).values()
    if args.json:
        print(json.dumps([dataclasses.asdict(each) for each in found], indent=2))
        return 0
    counted = ("ready", "queued", "unplanned", "running")
    rows = [("TASK LIST", "STATE", *map(str.upper, counted), "OLDEST WAIT", "WORKERS LAST SEEN")]
    for each in found:
        latest = sorted(each.workers.items(), key=lambda item: -item[1])
        seen = first_few([f"{name} ({duration(now - at)} ago)" for name, at in latest], _WORKERS)
        wait = "-" if each.oldest_wait is None else duration(each.oldest_wait)
        counts = (f"{getattr(each, name):,}" for name in counted)
        rows.append((each.task_list, each.state, *counts, wait, ", ".join(seen) or "none"))
    print(table(rows) if found else f"No open workflow in {one_line(backend.domain)} has any work.")
    for state in sorted(queues.MEANINGS.keys() & {each.state for each in found}):
        print(f"\n{state}: {queues.MEANINGS[state]}")
    if pause := pauses.of_domain(is_paused, workflows):
        print(f"\n{pauses.OF_DOMAIN[pause]}")
    return 0
