"""Check requests against botocore's model of SWF, and the rules that it gives only in prose."""

import gzip
import importlib.util
import json
import os
import re
from collections.abc import Callable
from functools import cache
from typing import Any

from luigi_swf.errors import LuigiSwfError
from luigi_swf.local.faults import invalid, unsupported
from luigi_swf.local.wire import Json

# Returns a copy of the value without null members, or raises _Violation.
_Check = Callable[[Any], Any]

_YEAR_SECONDS = 365 * 86_400
_FORBIDDEN_IN_NAMES = re.compile("[:/|\x00-\x1f\x7f-\x9f\ud800-\udfff]")
_FORBIDDEN_IN_TAGS = re.compile(r"[^\w\s.:/=+@-]")
_PRIORITY = re.compile("[+-]?[0-9]{1,10}")
_UNSUPPORTED_MEMBERS = {"lambdaRole", "defaultLambdaRole", "tags"}


class _Violation(Exception):
    def __init__(self, problem: str, *path: str) -> None:
        self.problem = problem
        self.path = list(path)


def is_operation(name: str) -> bool:
    return name in _model()["operations"]


def validate(operation: str, request: object) -> Json:
    """Return a checked copy of the request, which the engine may keep."""
    try:
        checked: Json = _check_for(_model()["operations"][operation]["input"]["shape"])(request)
    except _Violation as violation:
        path = ".".join(reversed(violation.path)).replace(".[", "[")
        raise invalid(f"{path or 'the request'} {violation.problem}") from None
    return checked


@cache
def _model() -> Json:
    # Importing botocore's loader would take longer than all the rest of start-up.
    spec = importlib.util.find_spec("botocore")
    for folder in (spec and spec.submodule_search_locations) or ():
        path = os.path.join(folder, "data", "swf", "2012-01-25", "service-2.json")
        for candidate, opener in ((path + ".gz", gzip.open), (path, open)):
            if os.path.exists(candidate):
                with opener(candidate, "rb") as file:
                    return dict(json.load(file))
    raise LuigiSwfError("botocore's model of SWF was not found: reinstall botocore")


@cache
def _check_for(shape_name: str) -> _Check:
    shape = _model()["shapes"][shape_name]
    match shape["type"]:
        case "structure":
            return _structure_check(shape_name, shape)
        case "list":
            return _list_check(shape)
        case "string":
            return _string_check(shape, _RULES_BY_SHAPE.get(shape_name))
        case "boolean":
            return _check_boolean
        case "timestamp":
            return _check_timestamp
        case _:
            return _integer_check(shape)


def _structure_check(shape_name: str, shape: Json) -> _Check:
    required = shape.get("required", ())
    checks = {name: _check_for(member["shape"]) for name, member in shape["members"].items()}
    for name in checks:
        if name in _UNSUPPORTED_MEMBERS:
            checks[name] = _refusal(name)
        elif name in ("executionStartToCloseTimeout", "defaultExecutionStartToCloseTimeout"):
            checks[name] = _with_rule(checks[name], _run_timeout_rule)
        elif shape_name == "TaskList":
            checks[name] = _with_rule(checks[name], _trimmed_name_rule)

    def check(value: Any) -> Json:
        if not isinstance(value, dict):
            raise _Violation("must be an object")
        checked = {}
        for name, member in value.items():
            if name not in checks:
                raise _Violation(f"is not a member of {shape_name}", str(name)[:100])
            if member is not None:
                try:
                    checked[name] = checks[name](member)
                except _Violation as violation:
                    violation.path.append(name)
                    raise
        for name in required:
            if name not in checked:
                raise _Violation("is required", name)
        return checked

    return check


def _list_check(shape: Json) -> _Check:
    check_item = _check_for(shape["member"]["shape"])

    def check(value: Any) -> list[Any]:
        if not isinstance(value, list | tuple):
            raise _Violation("must be a list")
        if len(value) > shape.get("max", len(value)):
            raise _Violation(f"has {len(value)} items; the limit is {shape['max']}")
        checked: list[Any] = []
        try:
            for item in value:
                checked.append(check_item(item))
        except _Violation as violation:
            violation.path.append(f"[{len(checked)}]")
            raise
        return checked

    return check


def _string_check(shape: Json, rule: Callable[[str], None] | None) -> _Check:
    shortest, longest, choices = shape.get("min", 0), shape.get("max"), shape.get("enum")

    def check(value: Any) -> str:
        if not isinstance(value, str):
            raise _Violation("must be a string")
        # AWS does not say what a character is. UTF-16 units are the stricter reading.
        length = len(value) if value.isascii() else _utf16_length(value)
        if length < shortest:
            raise _Violation("must not be empty")
        if longest is not None and length > longest:
            raise _Violation(f"has {length} characters; the limit is {longest}")
        if choices and value not in choices:
            raise _Violation(f"must be one of {', '.join(choices)}, not {value[:100]!r}")
        if rule:
            rule(value)
        return value

    return check


def _utf16_length(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def _integer_check(shape: Json) -> _Check:
    least, most = shape.get("min", -(2**63)), shape.get("max", 2**63 - 1)

    def check(value: Any) -> int:
        if type(value) is not int or not least <= value <= most:
            raise _Violation(f"must be a whole number from {least} to {most}")
        return value

    return check


def _check_boolean(value: Any) -> bool:
    if not isinstance(value, bool):
        raise _Violation("must be true or false")
    return value


def _check_timestamp(value: Any) -> float:
    if type(value) not in (int, float) or not abs(value) < 1e18:
        raise _Violation("must be a time in seconds since the epoch")
    return float(value)


def _refusal(member: str) -> _Check:
    def check(value: Any) -> None:
        raise unsupported(f"the member {member}")

    return check


def _with_rule(check_shape: _Check, rule: Callable[[str], None]) -> _Check:
    def check(value: Any) -> Any:
        rule(check_shape(value))
        return value

    return check


def _name_rule(name: str) -> None:
    if found := _FORBIDDEN_IN_NAMES.search(name):
        raise _Violation(f"must not contain {found.group()!r}")
    if name == "arn":
        raise _Violation("must not be 'arn'")


def _trimmed_name_rule(name: str) -> None:
    _name_rule(name)
    if name != name.strip():
        raise _Violation("must not start or end with whitespace")


def _tag_rule(tag: str) -> None:
    if found := _FORBIDDEN_IN_TAGS.search(tag):
        raise _Violation(f"must not contain {found.group()!r}")


def _run_id_rule(run_id: str) -> None:
    if not run_id.isprintable():
        raise _Violation("must be printable")


def _duration_rule(text: str) -> None:
    if text != "NONE" and not (text.isascii() and text.isdigit()):
        raise _Violation(f"must be a whole number or NONE, not {text!r}")


def _run_timeout_rule(seconds: str) -> None:
    if seconds == "NONE" or int(seconds) > _YEAR_SECONDS:
        raise _Violation(f"must be at most a year ({_YEAR_SECONDS} seconds), not {seconds}")


def _retention_rule(days: str) -> None:
    _duration_rule(days)
    if days != "NONE" and int(days) > 90:
        raise _Violation(f"must be at most 90, not {days}")


def _priority_rule(text: str) -> None:
    if not _PRIORITY.fullmatch(text) or not -(2**31) <= int(text) < 2**31:
        raise _Violation(f"must be a signed 32-bit integer, not {text[:100]!r}")


_RULES_BY_SHAPE: dict[str, Callable[[str], None]] = {
    "ActivityId": _name_rule,
    "DomainName": _trimmed_name_rule,
    "DurationInDays": _retention_rule,
    "DurationInSeconds": _duration_rule,
    "DurationInSecondsOptional": _duration_rule,
    "Name": _name_rule,
    "Tag": _tag_rule,
    "TaskPriority": _priority_rule,
    "TimerId": _name_rule,
    "Version": _name_rule,
    "WorkflowId": _name_rule,
    "WorkflowRunId": _run_id_rule,
    "WorkflowRunIdOptional": _run_id_rule,
}
