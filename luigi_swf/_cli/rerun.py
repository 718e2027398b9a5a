"""`luigi-swf rerun`: run tasks again although they are complete."""

import argparse
import os
import sys

from luigi_swf._cli import selecting
from luigi_swf._text import one_line
from luigi_swf.errors import LuigiSwfError

_LISTED = 20


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    summary = "run tasks of a closed workflow again, although they are complete"
    parser = selecting.add_command(commands, "rerun", summary, _rerun)
    parser.add_argument("tasks", metavar="TASK", nargs="+", help=selecting.TASK_HELP)
    parser.add_argument("--downstream", action="store_true", help="and all that depends on them")
    parser.add_argument("--dry-run", action="store_true", help="list the tasks; start nothing")
    parser.add_argument(
        "--force",
        action="store_true",
        help="also rerun tasks whose output is not a file and that have no swf_clear()",
    )


def _rerun(args: argparse.Namespace) -> int:
    from luigi_swf._cli.steer import start_again
    from luigi_swf._client import earlier, rerun
    from luigi_swf._pipeline import rerun_check, stale

    with selecting.selected(args) as record:
        plan = rerun.prepare(record, args.tasks, args.downstream, args.force)
        count = f"{len(plan.tasks):,} task{'s' * (len(plan.tasks) > 1)}"
        sys.path.append(os.getcwd())
        refused, unchecked = ([], []) if args.force else rerun_check.examine(plan.restart.launch)
        if refused and not args.dry_run:
            raise LuigiSwfError(f"refused to rerun {stale.refusal(refused)}")
        print(f"{count} {'would' if args.dry_run else 'will'} run again:")
        shown = plan.tasks if args.dry_run else plan.tasks[:_LISTED]
        print("\n".join(f"  {one_line(node.id)}" for node in shown))
        if len(shown) < len(plan.tasks):
            print(f"  and {len(plan.tasks) - len(shown):,} more; --dry-run lists them all")
        if plan.unseen:
            print(
                f"Note: {_some(plan.unseen)} was complete whenever this workflow was planned, so "
                "what it depends on is not known. Name it too if it is stale."
            )
        if plan.has_left_some_out:
            print(
                f"Note: only {earlier.MOST_READ} other executions were read, so dependants that "
                "ran before those are not rerun."
            )
        if unchecked:
            print(
                f"Note: {_some(unchecked)} cannot be loaded here. The workers check before "
                "anything runs that no task could load its rows twice."
            )
        if not args.dry_run:
            return start_again(args, record, plan.restart)
    if refused:
        print(one_line(f"It would be refused for {stale.refusal(refused)}."))
    print("Nothing was started.")
    return 1 if refused else 0


def _some(task_ids: list[str]) -> str:
    more = f" (like {len(task_ids) - 1:,} more)" if len(task_ids) > 1 else ""
    return one_line(task_ids[0]) + more
