"""`luigi-swf ui`: serve the dashboard."""

import argparse
import logging

from luigi_swf._cli import options, selecting


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = commands.add_parser(
        "ui",
        help="serve the dashboard",
        description="Serve the dashboard and print its address.",
        allow_abbrev=False,
    )
    options.add_backend(parser, selecting.LOCAL_HELP)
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
    parser.set_defaults(handler=_serve)


def _serve(args: argparse.Namespace) -> int:
    from luigi_swf._ui.server import serve

    # The page shows what the worker of a restarted local workflow would log.
    logging.getLogger("luigi_swf").setLevel(logging.WARNING)
    logging.getLogger("luigi_swf.attempts").setLevel(logging.ERROR)
    with selecting.visit(args) as backend:
        serve(backend, args.host, args.port, args.environment, args.cwd)
    return 0
