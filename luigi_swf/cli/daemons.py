"""`luigi-swf decider` and `luigi-swf worker`."""

import argparse
import logging
import os
import signal
import threading

from luigi_swf import config
from luigi_swf.cli import options


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    for role in ("decider", "worker"):
        parser = commands.add_parser(role, help=f"run a {role}", allow_abbrev=False)
        run = parser.add_subparsers(required=True).add_parser("run", allow_abbrev=False)
        options.add_domain(run)
        run.add_argument("--task-list")
        run.add_argument("--identity")
        if role == "worker":
            run.add_argument("--workers", type=options.slots, default=1)
        run.set_defaults(handler=_run, role=role)


def _run(args: argparse.Namespace) -> int:
    from luigi_swf.decider.loop import LuigiSwfDecider
    from luigi_swf.worker.loop import LuigiSwfWorker

    logging.basicConfig(level=config.log_level(), format=config.LOG_FORMAT)
    stop = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: os._exit(1) if stop.is_set() else stop.set())
    if args.role == "worker":
        LuigiSwfWorker(args.domain, args.task_list).serve(stop, args.identity, args.workers)
    else:
        LuigiSwfDecider(args.domain, args.task_list).serve(stop, args.identity)
    return 0
