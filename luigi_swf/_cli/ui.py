"""`luigi-swf ui`: serve the dashboard."""

import argparse
import logging

from luigi_swf._cli import options, selecting


def add_commands(commands: options.Commands) -> None:
    summary = "serve the dashboard"
    details = "Serve the dashboard and print its address."
    parser = options.add_command(commands, "ui", _serve, summary, details)
    options.add_backend(parser)
    parser.add_argument(
        "--port",
        type=options.number(int, 0, 65535),
        metavar="P",
        help="the port to listen on (default: that of a loopback ui-url, or else a free one)",
    )
    parser.add_argument(
        "--host",
        default="127.0.0.1",
        metavar="H",
        type=lambda text: text.strip().lower() or "127.0.0.1",
        help="the address to listen on (default: loopback); any other needs LUIGI_SWF_UI_TOKEN",
    )


def _serve(args: argparse.Namespace) -> int:
    from luigi_swf._ui.server import serve

    # The page shows what the worker of a restarted local workflow would log.
    logging.getLogger("luigi_swf").setLevel(logging.WARNING)
    logging.getLogger("luigi_swf.attempts").setLevel(logging.ERROR)
    with selecting.visit(args) as backend:
        serve(backend, args.host, args.port, args.environment, args.cwd)
    return 0
