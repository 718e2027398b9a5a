"""`luigi-swf decider` and `luigi-swf worker`, which are also installed as two scripts."""

import argparse
import sys
from typing import TYPE_CHECKING

from luigi_swf import config
from luigi_swf._cli import options
from luigi_swf.errors import LuigiSwfError

if TYPE_CHECKING:
    from luigi_swf._daemon.base import Daemon

_NOT_RUNNING = 3  # as init scripts have it
_ACTIONS_HELP = """\
actions:
  run      serve in the foreground
  start    start a daemon; if one is running, wait in the background to take over
  stop     tell the daemon to finish its poll or task, and then exit
  restart  start a successor, then tell the running daemon to finish
  status   show the pids; exit 0 if all are running, or else 3
"""


def add_commands(commands: options.Commands) -> None:
    decider = _add_command(commands, "decider")
    decider.add_argument("--task-list", metavar="NAME", help="the list to poll (default: luigi)")
    worker = _add_command(commands, "worker")
    worker.add_argument(
        "--task-list",
        metavar="NAME",
        help="the list to poll (default: [swfscheduler] worker-task-list, or default)",
    )
    worker.add_argument(
        "--workers",
        type=options.slots,
        default=1,
        metavar="N",
        help="how many tasks each process runs at a time (default: 1)",
    )
    worker.add_argument(
        "--release",
        metavar="NAME",
        help="a name for its code, such as a commit (default: LUIGI_SWF_RELEASE, or a digest)",
    )
    worker.add_argument(
        "--drain-timeout",
        type=options.number(float, 0, 365 * 24 * 3600),
        metavar="S",
        help="so long after a stop, interrupt tasks and hand them back (default: never)",
    )
    worker.add_argument(
        "-i",
        "--index",
        type=options.number(int, 0, 1_000_000),
        metavar="N",
        help="the one daemon to act on (default: all; [swfscheduler] num-workers are started)",
    )


def _add_command(commands: options.Commands, role: str) -> argparse.ArgumentParser:
    parser = options.add_command(
        commands, role, _act, f"run, start or stop a {role}", _ACTIONS_HELP
    )
    parser.formatter_class = argparse.RawDescriptionHelpFormatter
    # Not subcommands, because flags may come before the action.
    parser.add_argument("action", choices=_HANDLERS)
    options.add_domain(parser)
    parser.add_argument("--identity", metavar="ID", help="the name that SWF's history shows")
    parser.add_argument(
        "--metrics-port",
        type=options.number(int, 1, 65535),
        metavar="P",
        help="serve /healthz and /metrics there; a worker daemon adds its index to P",
    )
    parser.add_argument(
        "--metrics-host",
        default="127.0.0.1",
        metavar="H",
        help="the address for that (default: loopback)",
    )
    parser.add_argument(
        "--log-format",
        choices=("text", "json"),
        default="text",
        type=str.lower,
        help="(default: text)",
    )
    parser.set_defaults(role=role)
    return parser


def _act(args: argparse.Namespace) -> int:
    return _HANDLERS[args.action](args)


def _run(args: argparse.Namespace) -> int:
    (server,) = _servers(args)
    server.run()
    return 0


def _start(args: argparse.Namespace) -> int:
    for warning in config.unknown_keys():
        print(f"Warning: {warning}", file=sys.stderr)
    drain_running = args.action == "restart"
    begun = [(server.name, server.begin_start(drain_running)) for server in _servers(args)]
    if not begun:
        print("No worker started: num-workers is 0")
    errors = []
    for name, starting in begun:
        try:
            print(f"{name}: {starting.result()}")
        except LuigiSwfError as error:
            errors.append(error)
    if errors:
        raise errors[0]
    return 0


def _stop(args: argparse.Namespace) -> int:
    servers = _servers(args)
    if not servers:
        print("No worker has a pid file")
    for server in servers:
        others = _draining(server)
        running, waiting = server.stop()
        state = f"pid {running} will exit after its poll or task" if running else "not running"
        successor = f"; ended the waiting pid {waiting}" if waiting else ""
        print(f"{server.name}: {state}{successor}{others}")
    return 0


def _status(args: argparse.Namespace) -> int:
    statuses = {server: server.status() for server in _servers(args)}
    if not statuses:
        print("No worker has a pid file")
    for server, (running, waiting) in statuses.items():
        state = f"running as pid {running}" if running else "not running"
        successor = f"; pid {waiting} waits to take over" if waiting else ""
        print(f"{server.name}: {state}{successor}{_draining(server)}")
    return 0 if statuses and all(pids.running for pids in statuses.values()) else _NOT_RUNNING


def _draining(server: "Daemon") -> str:
    return "".join(f"; pid {pid} drains" for pid in server.draining())


def _servers(args: argparse.Namespace) -> list["Daemon"]:
    from luigi_swf.decider.daemon import DeciderServer
    from luigi_swf.worker.daemon import WorkerServer

    where = {
        name: getattr(args, name)
        for name in ("domain", "task_list", "metrics_port", "metrics_host")
    }
    where["logformat"] = "json" if args.log_format == "json" else config.LOG_FORMAT
    if args.role == "decider":
        return [DeciderServer(args.identity, **where)]
    where |= {"drain_timeout": args.drain_timeout, "release": args.release}
    indexes = {args.index}
    if args.index is None and args.action != "run":
        indexes = set()
        if args.action != "stop":
            indexes |= WorkerServer.configured_indexes()
        if args.action in ("stop", "status"):
            indexes |= WorkerServer.indexes_with_pid_files()
    return [WorkerServer(n, args.identity, slots=args.workers, **where) for n in sorted(indexes)]


_HANDLERS = {"run": _run, "start": _start, "stop": _stop, "restart": _start, "status": _status}
