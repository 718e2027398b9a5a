"""`luigi-swf rerun`: run tasks again although they are complete."""

import argparse

from luigi_swf._cli import options, rerunning, selecting


def add_commands(commands: options.Commands) -> None:
    summary = "run tasks of a closed workflow again, although they are complete"
    parser = selecting.add_command(commands, "rerun", _rerun, summary)
    parser.add_argument("rerun", metavar="TASK", nargs="+", help=rerunning.TASK_HELP)
    rerunning.add_options(parser)
    options.add_reason(parser)
    parser.add_argument("--dry-run", action="store_true", help="list the tasks; start nothing")
    parser.add_argument("--wait", action="store_true", help="follow it, and exit as `run` does")


def _rerun(args: argparse.Namespace) -> int:
    from luigi_swf._cli import exit_status, following
    from luigi_swf._cli.steer import start_again
    from luigi_swf._client.control import steering

    with selecting.selected(args) as record:
        plan = rerunning.listed_plan(
            args, record.backend, steering.for_rerun(record).signed(args.by)
        )
        if args.dry_run:
            return rerunning.end_dry_run(plan)
        if record.backend.is_local:
            return start_again(args, record, plan.restart)
        retcodes, execution = exit_status.configured(), plan.restart.start(record.backend)
        following.tell_region(execution)
        if args.wait:
            return following.follow(execution).exit_status(retcodes)
        print(following.ids(execution), flush=True)
        return rerunning.wait_until_accepted(execution)
