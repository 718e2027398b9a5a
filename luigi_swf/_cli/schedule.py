"""`luigi-swf schedule`: keep schedules in SWF."""

import argparse
import json
import sys
import time
from itertools import islice

from luigi_swf._cli import options, selecting, story_text
from luigi_swf._protocol import names
from luigi_swf._protocol.schedule import ALLOW, PLACEHOLDERS, QUEUE, SKIP, Definition
from luigi_swf._text import one_line
from luigi_swf.errors import LuigiSwfError

_OUTCOMES_SHOWN = 10
_ACTIONS = {
    "add": "add a schedule, or update the one of that name",
    "list": "list the schedules, with their next times and last outcomes",
    "show": "show a schedule and its latest outcomes",
    "pause": "let its times pass without a run",
    "resume": "end a pause",
    "trigger": "fire it once, now",
    "remove": "remove it; its running workflows go on",
}


def add_commands(commands: options.Commands) -> None:
    summary = "launch a task at the times of a cron expression"
    parser = commands.add_parser("schedule", help=summary, description=f"{summary.capitalize()}.")
    actions = parser.add_subparsers(metavar="ACTION", required=True)
    for name, summary in _ACTIONS.items():
        action = options.add_command(actions, name, _steer, summary, summary)
        action.set_defaults(action=name, local=False)
        options.add_domain(action)
        if name != "list":
            action.add_argument("name", metavar="NAME")
        if name in ("list", "show"):
            options.add_json(action)
            action.set_defaults(handler=_list if name == "list" else _show)
        else:
            options.add_reason(action)
    add = actions.choices["add"]
    add.usage = (
        "luigi-swf schedule add NAME --cron EXPR [options] --module MODULE TASK [task flags]"
    )
    placeholders = ", ".join(f"{{{each}}}" for each in PLACEHOLDERS)
    add.epilog = f"In the task's flags, these stand for the scheduled time: {placeholders}."
    add.add_argument("--cron", required=True, metavar="EXPR", help='such as "0 2 * * *"')
    add.add_argument(
        "--tz", default="UTC", metavar="ZONE", help="such as Europe/Berlin (default: UTC)"
    )
    add.add_argument(
        "--overlap",
        choices=(ALLOW, SKIP, QUEUE),
        default=ALLOW,
        type=str.lower,
        help="what to do while the last run is still open (default: allow)",
    )
    add.add_argument(
        "--catch-up", default="1d", metavar="TIME", help="how late a run may start (default: 1d)"
    )
    add.add_argument(
        "--task-list", metavar="NAME", help="whose workers launch it (default: the task's own)"
    )
    add.add_argument(
        "--replace", action="store_true", help="even if the name is taken by another task"
    )
    options.add_launch(add)
    add.set_defaults(handler=_add, takes_task=True)
    parser.set_defaults(actions=actions.choices)


def _add(args: argparse.Namespace) -> int:
    from luigi_swf._cli import schedule_text as text
    from luigi_swf._client.control import schedules
    from luigi_swf._client.control.starting import check_names
    from luigi_swf._mail.luigi_errors import schedule_mail
    from luigi_swf._pipeline.launch import firing, lateness, launching
    from luigi_swf._pipeline.launch.command_line import parsed_task
    from luigi_swf._pipeline.settings.declared_notifications import of_every_workflow
    from luigi_swf._pipeline.transport import private
    from luigi_swf._state.schedule import times
    from luigi_swf._swf import aws

    if "--local" in args.task_args:
        raise LuigiSwfError(
            "a schedule needs daemons, and --local starts none: see `luigi-swf server`"
        )
    text.check_args(args.task_args)
    definition = Definition(text.name(args.name), text.cron(args.cron), args.task_args, "")
    definition.zone, definition.catch_up = text.zone(args.tz), text.seconds(args.catch_up)
    for name in ("overlap", "version", "priority", "max_running"):
        setattr(definition, name, getattr(args, name))
    upcoming = list(islice(times.after(definition.cron, definition.zone, time.time()), 3))
    with parsed_task(times.filled_in(definition, upcoming[0].wall)) as root:
        launch, warnings = firing.launch_of(root), launching.unknown_attributes(root)
        by = private.masked_author(args.by)
        for cause, _ in islice(lateness.causes(root, bool(definition.placeholders)), 1):
            warnings.append(f"a run that is late past midnight will be missed, since {cause}")
        if not any("failure" in each.on for each in [*of_every_workflow(), *schedule_mail()]):
            warnings.append(
                "if workers cannot import the pipeline, only [swfscheduler] notifications and "
                "[email] receiver are told, and neither is set here"
            )
    definition.task_list = args.task_list or launch.root.options.task_list
    if not names.is_swf_name(definition.task_list):
        raise LuigiSwfError(f"SWF does not allow the task list name {definition.task_list!r}")
    definition.lost_timeout = launch.settings.lost_timeout
    definition.stalled_after = launch.settings.stalled_after
    if definition.names_the_hour and (twice := times.next_repeat(definition, time.time())):
        warnings.append(
            f"the clocks go back and {twice.wall} comes twice, so two firings will be the same "
            "task: use --tz UTC to give every hour its own"
        )

    def check(old: Definition) -> None:
        before, after = firing.subject(old.args), firing.subject(definition.args)
        if before != after and not args.replace:
            raise LuigiSwfError(
                f"the schedule {old.name} launches `{before}`, not `{after}`: "
                "choose another name, or pass --replace"
            )

    with selecting.visit(args) as backend:
        check_names(backend.domain, definition.version)
        old = schedules.add(backend, definition, by, check)
    which = f"the schedule {definition.name} in the domain {backend.domain}"
    which = one_line(f"{which} in {aws.place(backend.swf)}")
    if not old:
        print(f"Added {which}.")
    elif changes := list(text.changes(old.definition, definition)):
        print(f"Updated {which}:", *changes, sep="\n  ")
    else:
        print(f"Nothing changes in {which}.")
    print("Its next times:", *(times.shown(definition, each.time) for each in upcoming), sep="\n  ")
    if old and old.is_paused:
        warnings.append("it is still paused, so no time runs until `schedule resume`")
    for warning in warnings:
        print(f"Warning: {one_line(warning)}", file=sys.stderr)
    return 0


def _show(args: argparse.Namespace) -> int:
    from luigi_swf._cli import schedule_text as text
    from luigi_swf._client.backend import NotFound
    from luigi_swf._client.control import schedules

    with selecting.visit(args) as backend:
        try:
            run = schedules.read(backend, name := text.name(args.name))
        except NotFound:
            if removal := schedules.removal(backend, name):
                print(*story_text.lines([removal]), sep="\n", file=sys.stderr)
            raise
        found = schedules.described(backend, run, time.time(), _OUTCOMES_SHOWN)
    print(json.dumps(found, indent=2) if args.json else "\n".join(text.details(found)))
    return 0


def _list(args: argparse.Namespace) -> int:
    from luigi_swf._cli import schedule_text as text
    from luigi_swf._client.control import schedules

    with selecting.visit(args) as backend:
        runs = schedules.read_all(backend)
        listed = [schedules.described(backend, run, time.time(), 1) for run in runs]
    if args.json:
        print(json.dumps(listed, indent=2))
    else:
        print(text.listing(listed) if listed else f"No schedules in {one_line(backend.domain)}.")
    return 0


def _steer(args: argparse.Namespace) -> int:
    from luigi_swf._cli import schedule_text as text
    from luigi_swf._client.control import schedules

    name = text.name(args.name)
    with selecting.visit(args) as backend:
        if args.action == "trigger":
            schedules.trigger(backend, name, args.by)
        elif args.action == "remove":
            schedules.remove(backend, name, args.by)
        else:
            schedules.set_paused(backend, name, args.action == "pause", args.by)
    print(f"{args.action.capitalize().removesuffix('e')}ed the schedule {name}.")
    return 0
