"""The arguments that pick a domain or the local folder, and one execution there."""

import argparse
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

from luigi_swf import config
from luigi_swf._cli import options
from luigi_swf._standalone.folder import DOMAIN, Folder

if TYPE_CHECKING:
    from luigi_swf._client.backend import Backend
    from luigi_swf._client.reading.record import Record

TASK_HELP = "a task id, Family(param=value), or a family that has one task"


def add_command(
    commands: options.Commands,
    name: str,
    handler: options.Handler,
    summary: str,
    is_optional: bool = False,
) -> argparse.ArgumentParser:
    parser = options.add_command(commands, name, handler, summary)
    options.add_backend(parser)
    parser.add_argument(
        "workflow",
        metavar="WORKFLOW",
        nargs="?" if is_optional else None,
        help="a workflow id, a family, Family(param=value), or the start of an id",
    )
    parser.add_argument("--run-id", help="an earlier execution (default: the latest)")
    return parser


@contextmanager
def visit(args: argparse.Namespace, create: bool = False) -> Iterator["Backend"]:
    """Inside the block, botocore's errors become errors of one line."""
    from luigi_swf._client.backend import Backend
    from luigi_swf._standalone.backend import CurrentClient, LocalBackend
    from luigi_swf._swf import aws
    from luigi_swf._task_logs import LogStore

    with aws.explained(), ExitStack() as stack:
        backend: Backend
        if args.local:
            folder = stack.enter_context(Folder(create=create))
            backend = LocalBackend(CurrentClient(folder), DOMAIN, LogStore(folder.logs), folder)
        else:
            domain = config.domain(args.domain)
            backend = Backend(aws.client("swf"), domain, LogStore())
        with backend.explained():
            yield backend


@contextmanager
def selected(
    args: argparse.Namespace, is_open: bool = False, takes_latest: bool = False
) -> Iterator["Record"]:
    """Only a command that changes nothing may take the latest of several matches."""
    from luigi_swf._client.reading.finding import find
    from luigi_swf._client.reading.record import Record

    with visit(args) as backend:
        found = find(backend, args.workflow, args.run_id, is_open, takes_latest)
        yield Record.read(backend, found.workflow_id, found.run_id)
