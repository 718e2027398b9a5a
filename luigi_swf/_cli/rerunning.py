"""What `rerun` and `run --rerun` share: their options, and showing the plan."""

import argparse
import logging
import sys
from contextlib import ExitStack, closing
from functools import partial
from typing import TYPE_CHECKING

from luigi_swf._text import one_line, plural
from luigi_swf.errors import LuigiSwfError

if TYPE_CHECKING:
    from luigi_swf._client.backend import Backend
    from luigi_swf._client.control.steering import Restart
    from luigi_swf._client.execution import Execution
    from luigi_swf._client.rerun.choosing import Plan
    from luigi_swf._pipeline.launch.launching import Prepared

TASK_HELP = "a task id, Family(param=value), or a whole family"
_LISTED = 20


def add_options(parser: "argparse._ActionsContainer") -> None:
    parser.add_argument("--downstream", action="store_true", help="and all that depends on them")
    parser.add_argument(
        "--keep",
        action="append",
        default=[],
        metavar="TASK",
        help="leave this task as it is, and do not look below it; may be repeated",
    )
    parser.add_argument(
        "--force", action="store_true", help="also rerun listed tasks that could load rows twice"
    )


def listed_plan(
    args: argparse.Namespace,
    backend: "Backend",
    restart: "Restart",
    private: "Prepared | None" = None,
) -> "Plan":
    """Plan the rerun and print its tasks. Unless it is a dry run, a refusal is raised."""
    from luigi_swf._client.rerun import choosing
    from luigi_swf._client.rerun.previews import Previews
    from luigi_swf._standalone.backend import LocalBackend
    from luigi_swf._standalone.restarts import LocalRestarts

    request = choosing.Request(args.rerun, args.downstream, args.force, args.keep)
    previews = Previews(lambda each: each.start(backend), tell=partial(print, file=sys.stderr))
    with ExitStack() as stack:
        if isinstance(backend, LocalBackend):
            logging.getLogger("luigi_swf").setLevel(logging.WARNING)
            logging.getLogger("luigi_swf.attempts").setLevel(logging.ERROR)
            restarts = LocalRestarts(backend.folder, args.environment, args.cwd)
            previews.start = partial(stack.enter_context(closing(restarts)).start, private=private)
        plan = choosing.plan(backend, restart, request, previews)
    if plan.refusal and not args.dry_run:
        raise LuigiSwfError(f"refused, and nothing was changed: {plan.refusal}")
    count, shown = len(plan.tasks), plan.tasks if args.dry_run else plan.tasks[:_LISTED]
    print(f"{plural(count, 'task')} {'would' if args.dry_run else 'will'} run again:")
    print("\n".join(f"  {one_line(node.id)}" for node in shown))
    if len(shown) < count:
        print(f"  and {count - len(shown):,} more; --dry-run lists them all")
    print("Other workflows' dependants are not included: rerun those in their own workflows.")
    sys.stdout.flush()
    return plan


def end_dry_run(plan: "Plan") -> int:
    if plan.refusal:
        print(one_line(f"It would be refused: {plan.refusal}."))
    print("Nothing was started.")
    return 1 if plan.refusal else 0


def wait_until_accepted(execution: "Execution") -> int:
    from luigi_swf._state.execution.parts.run import Ending

    for workflow in execution.watch():
        if workflow.membership.reruns.was_accepted:
            break
        if workflow.run.ending not in (None, Ending.CONTINUED, Ending.COMPLETED):
            print("It has closed without success: see `luigi-swf status`.", file=sys.stderr)
            return 1
    print("Accepted: no workflow starts a task on these until they are redone.", file=sys.stderr)
    return 0
