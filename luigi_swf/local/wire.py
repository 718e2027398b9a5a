"""Requests, replies and events in the form that they have on the wire."""

import json
from typing import Any

Json = dict[str, Any]

to_json = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def pick(source: Json, *names: str) -> Json:
    """Copy the members that are set. SWF leaves out unset ones and keeps empty strings."""
    return {name: source[name] for name in names if name in source}


def member_name(type_name: str, suffix: str) -> str:
    """Name the member that holds the attributes of an event or decision of this type."""
    return type_name[0].lower() + type_name[1:] + suffix
