"""`luigi-swf server`: run the local SWF server in the foreground."""

import argparse
import os
import shlex
import signal
import sys

from luigi_swf._cli import options

_AWS_LATENCY_SECONDS = 0.02


def add_commands(commands: options.Commands) -> None:
    summary = "run a local SWF server"
    details = "Serve SWF's protocol on 127.0.0.1, and print the lines that clients export."
    parser = options.add_command(commands, "server", _serve, summary, details)
    parser.add_argument(
        "--port",
        type=options.number(int, 0, 65535),
        default=0,
        metavar="P",
        help="the port to listen on (default: 0, which picks a free one)",
    )
    parser.add_argument(
        "--data", required=True, metavar="DIR", help="the directory that keeps the server's state"
    )
    parser.add_argument(
        "--like-aws",
        action="store_true",
        help="be as awkward as AWS: throttle, keep abandoned polls, take 20 ms a call, let reads "
        "lag by up to a second, keep no strict order, and refuse what AWS may refuse",
    )
    parser.add_argument("--throttle", action="store_true", help="enforce AWS's rate limits")
    parser.add_argument(
        "--poll-seconds",
        type=options.number(float, 0, 60),
        default=60,
        metavar="S",
        help="how long an empty poll is held (default: 60)",
    )
    parser.add_argument(
        "--keep-abandoned-polls",
        action="store_true",
        help="let a poll win a task after its client has gone, as AWS does",
    )
    parser.add_argument(
        "--history-events",
        type=options.number(int, 3, 1_000_000),
        default=25_000,
        metavar="N",
        help="the number of events at which a run is terminated (default: 25000)",
    )


def _serve(args: argparse.Namespace) -> int:
    from luigi_swf.local.engine import Engine
    from luigi_swf.local.quirks import Quirks
    from luigi_swf.local.quotas import Quotas
    from luigi_swf.local.server import Server
    from luigi_swf.local.store import Store

    quotas = Quotas(history_events=args.history_events, throttle=args.throttle or args.like_aws)
    quirks = Quirks.like_aws() if args.like_aws else Quirks()
    with Store(args.data) as store:
        # A made-up key is kept, so that running clients outlast a restart of the server.
        access_key_id = os.environ.get("AWS_ACCESS_KEY_ID") or store.setting(
            "access_key_id", "LOCAL" + os.urandom(16).hex().upper()
        )
        server = Server(
            Engine(store, quotas=quotas, quirks=quirks),
            access_key_id,
            args.port,
            args.poll_seconds,
            args.keep_abandoned_polls or args.like_aws,
            latency=_AWS_LATENCY_SECONDS if args.like_aws else 0,
        )
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: server.stop())
        sys.stdout.write(_export_lines(server.port, access_key_id))
        sys.stdout.flush()
        server.serve()
    return 0


def _export_lines(port: int, access_key_id: str) -> str:
    variables = {
        "AWS_ENDPOINT_URL_SWF": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": access_key_id,
    }
    # Clients need some value for these. The user's own are neither printed nor replaced.
    for name, value in (("AWS_SECRET_ACCESS_KEY", "local"), ("AWS_DEFAULT_REGION", "us-east-1")):
        if not os.environ.get(name):
            variables[name] = value
    return "".join(f"export {name}={shlex.quote(value)}\n" for name, value in variables.items())
