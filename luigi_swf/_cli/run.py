"""`luigi-swf run`: launch a workflow and follow it."""

import argparse
import logging
import sys
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from luigi_swf import config
from luigi_swf._cli import options, rerunning, selecting
from luigi_swf._cli.local_signals import Drain, local_signals
from luigi_swf._protocol import names
from luigi_swf._standalone.folder import DOMAIN, Folder
from luigi_swf._text import one_line
from luigi_swf.errors import AlreadyRunning, LuigiSwfError
from luigi_swf.worker.host_pool import HostPool

if TYPE_CHECKING:
    import luigi

    from luigi_swf._cli.following import Followed
    from luigi_swf._client.execution import Execution
    from luigi_swf._client.rerun.choosing import Plan
    from luigi_swf._pipeline.launch.launching import Prepared, Wrap


def add_commands(commands: options.Commands) -> None:
    summary = "launch a workflow and follow it"
    details = "Launch a task, given with its flags as to `luigi`. Exits 0 on success."
    parser = options.add_command(commands, "run", _run, summary, details)
    parser.usage = "luigi-swf run [options] --module MODULE TASK [task flags]"
    add_options(parser)
    parser.set_defaults(takes_task=True)


def add_options(parser: argparse.ArgumentParser, usual_priority: str = "") -> None:
    options.add_backend(parser, "run everything on this machine, without AWS")
    parser.add_argument(
        "--workers",
        type=options.slots,
        metavar="N",
        help="with --local, how many tasks run at a time (default: [core] workers, or 1)",
    )
    options.add_launch(parser, usual_priority)
    options.add_reason(parser)
    parser.add_argument(
        "--if-running",
        choices=("follow", "fail", "start"),
        default="follow",
        help="if this workflow is open: follow it, fail, or start another beside it",
    )
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--detach", action="store_true", help="print the ids and return")
    mode.add_argument("--dry-run", action="store_true", help="show what would run; start nothing")
    again = parser.add_argument_group("to run tasks again although they are complete")
    again.add_argument(
        "--rerun", action="append", metavar="TASK", help=f"{rerunning.TASK_HELP}; may be repeated"
    )
    rerunning.add_options(again)


def _run(args: argparse.Namespace) -> int:
    prepare = partial(prepare_parsed, args, has_script=False)
    return carry_out(args, prepare, partial(_show_plan, args))


def _show_plan(args: argparse.Namespace) -> int:
    from luigi_swf._cli.dry_run import show_plan
    from luigi_swf._pipeline.launch.command_line import parsed_task

    with parsed_task(args.task_args) as task:
        return show_plan(task)


def carry_out(
    args: argparse.Namespace, prepare: Callable[[], "Prepared"], show_plan: Callable[[], int]
) -> int:
    """Do what the flags of `add_options` ask for, and return the exit status."""
    if args.dry_run and _is_rerun(args):
        return rerunning.end_dry_run(_plan_rerun(args, prepare()))
    if args.dry_run:
        return show_plan()
    if args.local and args.detach:
        raise LuigiSwfError("--detach needs daemons to run the workflow; --local starts none")
    followed = launch(args, prepare)
    return followed.exit_status(args.retcodes) if followed else 0


def _is_rerun(args: argparse.Namespace) -> bool:
    if not args.rerun and (args.downstream or args.force or args.keep):
        raise LuigiSwfError("--downstream, --keep and --force need --rerun")
    if args.rerun and args.if_running == "start":
        raise LuigiSwfError("a rerun cannot start beside its own workflow: drop --if-running")
    return bool(args.rerun)


def _plan_rerun(args: argparse.Namespace, prepared: "Prepared") -> "Plan":
    from luigi_swf._client.control.steering import Restart

    if not args.local:
        prepared.refuse_private()
    restart = Restart(prepared.launch, args.version, names.DECISION_TASK_LIST)
    with selecting.visit(args, create=True) as backend:
        return rerunning.listed_plan(args, backend, restart, prepared)


def prepare_parsed(args: argparse.Namespace, has_script: bool) -> "Prepared":
    """Prepare the task that a command line names, and note Luigi's other flags in `args`."""
    from luigi_swf._pipeline.launch.command_line import parsed_task

    with parsed_task(args.task_args) as task:
        return prepare_task(args, task, has_script)


def prepare_task(
    args: argparse.Namespace, task: "luigi.Task", has_script: bool, wrap: "Wrap | None" = None
) -> "Prepared":
    """Do the work of `prepare_parsed`. Call while the task's command line is in force."""
    from luigi.interface import core

    from luigi_swf._cli import exit_status
    from luigi_swf._pipeline.launch import launching
    from luigi_swf._pipeline.plan import ranges

    ranges.watch()
    args.retcodes = exit_status.configured()
    flags = {"core_workers": str(args.workers)} if args.workers else {}
    args.workers = args.workers or max(1, core().workers)
    prepared = launching.prepare(
        [task], args.local, has_script=has_script, are_parsed=True, flags=flags, wrap=wrap
    )
    if getattr(args, "detach", False):  # Nobody will follow the workflow, and see its notes.
        prepared.warnings += ranges.notes()
    return prepared


def launch(args: argparse.Namespace, prepare: Callable[[], "Prepared"]) -> "Followed | None":
    """Start a workflow where `args` say, and follow it unless they say to detach."""

    def prepare_and_warn() -> "Prepared":
        prepared = prepare()
        prepared.refuse_lost_changes()
        prepared.sign(args.by)
        for name in ("priority", "max_running"):
            if getattr(args, name) is not None:
                setattr(prepared.launch, name, getattr(args, name))
        for warning in prepared.warnings:
            print(f"Warning: {one_line(warning)}", file=sys.stderr)
        if _is_rerun(args):
            prepared.launch = _plan_rerun(args, prepared).restart.launch
        return prepared

    if not args.local:
        return _run_remotely(args, prepare_and_warn())
    # It starts up while we load the pipeline, and before that can change our environment.
    with local_signals() as drain, HostPool(args.environment, args.cwd, warm=True) as hosts:
        prepared = prepare_and_warn()
        with Folder(create=True, parent=args.cwd) as folder:
            return run_locally(
                folder, prepared, args.version, args.workers, hosts, drain, args.if_running
            )


def _run_remotely(args: argparse.Namespace, prepared: "Prepared") -> "Followed | None":
    from luigi_swf._cli import following
    from luigi_swf._client.control.starting import start
    from luigi_swf._swf import aws

    prepared.refuse_private()
    domain = config.domain(args.domain)
    try:
        execution = start(
            aws.client("swf"),
            domain,
            args.version,
            prepared.launch,
            may_overlap=args.if_running == "start",
        )
    except AlreadyRunning as clash:
        execution = _join(clash, args.if_running)
    following.tell_region(execution)
    if args.detach:
        print(following.ids(execution), flush=True)
        if prepared.launch.context.rerun:
            rerunning.wait_until_accepted(execution)
        return None
    return following.follow(execution)


def run_locally(
    folder: Folder,
    prepared: "Prepared",
    version: str,
    slots: int,
    hosts: HostPool,
    drain: Drain,
    if_running: str = "follow",
) -> "Followed":
    from luigi_swf._cli import following
    from luigi_swf._standalone import embedded

    # What the worker would log, the progress lines already say.
    logging.getLogger("luigi_swf").setLevel(logging.WARNING)
    logging.getLogger("luigi_swf.attempts").setLevel(logging.ERROR)
    try:
        with (
            folder.task_list() as task_list,
            embedded.running(
                folder.swf,
                DOMAIN,
                task_list,
                prepared,
                version=version,
                slots=slots,
                logs=folder.logs,
                hosts=hosts,
                may_overlap=if_running == "start",
                interactive=sys.stdout.isatty(),
            ) as execution,
        ):
            drain.applies_to(execution)
            return following.follow(execution, is_local=True, cancel_grace=embedded.cancel_grace())
    except AlreadyRunning as clash:
        embedded.watch_closely(clash.execution)
        return following.follow(_join(clash, if_running), is_local=True)


def _join(clash: AlreadyRunning, if_running: str) -> "Execution":
    if if_running == "fail" or not clash.has_same_input:
        raise clash
    print(f"{one_line(str(clash))} with the same input, so no new one is started.", file=sys.stderr)
    execution: Execution = clash.execution
    return execution
