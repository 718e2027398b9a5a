"""`luigi-swf resources`: show the domain's resources, or set a limit."""

import argparse
import json
from collections.abc import Iterator

from luigi_swf._cli import options, selecting, story_text
from luigi_swf._protocol.payload import Json
from luigi_swf._text import one_line
from luigi_swf.errors import LuigiSwfError

_LISTED = 10
_NAME_CHARS = 256
_SOURCES = {"set": "set by hand", "config": "from [resources]", "default": "Luigi's default"}


def add_commands(commands: options.Commands) -> None:
    summary = "show who holds and waits for resources, or set a limit"
    details = "Show each resource's limit, holders and waiters, or set a limit."
    parser = options.add_command(commands, "resources", _show, summary, details)
    parser.usage = "luigi-swf resources [options] [set NAME N | unset NAME]"
    options.add_backend(parser)
    options.add_json(parser)
    parser.add_argument(
        "--changes", action="store_true", help="show who has set limits or paused the domain"
    )
    actions = parser.add_subparsers(metavar="ACTION", prog="luigi-swf resources")
    for name, summary in (
        ("set", "change a limit for open and later workflows; 0 holds tasks back"),
        ("unset", "go back to the limit in the workers' [resources]"),
    ):
        # Without defaults of its own, the flags may stand before the action or after it.
        action = actions.add_parser(name, help=summary, argument_default=argparse.SUPPRESS)
        options.add_backend(action)
        options.add_reason(action)
        action.add_argument("name", metavar="NAME", type=str.strip)
        if name == "set":
            action.add_argument("limit", metavar="N", type=options.number(float, 0, 10**15))
        action.set_defaults(handler=_set)


def _show(args: argparse.Namespace) -> int:
    from luigi_swf._client.control.resources import changes, overview

    with selecting.visit(args) as backend:
        found = changes(backend) if args.changes else overview(backend)
    if args.json:
        print(json.dumps(found, indent=2))
    elif args.changes:
        print("\n".join(story_text.lines(found)) or "No change is on record.")
    else:
        print(
            "\n".join(line for each in found for line in _lines(each)) or "No resource is in use."
        )
    return 0


def _lines(resource: Json) -> Iterator[str]:
    share = f"{resource['in_use']:g} of {resource['limit']:g} in use"
    yield f"{one_line(resource['name'])}: {share} ({_SOURCES[resource['source']]})"
    if resource["change"]:
        yield from story_text.lines([resource["change"]], indent="  ")
    for role, verb in (("holders", "holds"), ("waiters", "waits for")):
        for user in resource[role][:_LISTED]:
            line = f"{user['task']} in {user['workflow_id']} {verb} {user['amount']:g}"
            yield "  " + one_line(line + (f" ({user['wait']['text']})" if "wait" in user else ""))
        if len(resource[role]) > _LISTED:
            yield f"  and {len(resource[role]) - _LISTED:,} more {role}; --json has them all"


def _set(args: argparse.Namespace) -> int:
    from luigi_swf._client.control.resources import overview, set_limit

    name, limit = args.name, getattr(args, "limit", None)
    if not 0 < len(name) <= _NAME_CHARS:
        raise LuigiSwfError(f"a resource's name has 1 to {_NAME_CHARS} characters")
    with selecting.visit(args, create=limit is not None) as backend:
        known = {each["name"]: each["source"] for each in overview(backend)}
        alike = [each for each in known if each != name and each.casefold() == name.casefold()]
        if alike and name not in known:
            raise LuigiSwfError(f"no resource is named {name!r}: did you mean {alike[0]!r}?")
        if limit is None and known.get(name) != "set":
            raise LuigiSwfError(f"the limit of {name!r} has not been set")
        set_limit(backend, name, limit, args.by)
    now = "comes from [resources] again" if limit is None else f"is now {limit:g}"
    remark = "" if name in known else " No open workflow uses it yet."
    print(f"The limit of {one_line(name)} {now}.{remark}")
    return 0
