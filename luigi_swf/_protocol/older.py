"""Bring a payload of an older format into today's shape, as it is read.

The fold keeps the few rules of its own that an old history was written under.
"""

from typing import Any

from luigi_swf._protocol.names import lock_key

Json = dict[str, Any]

_OLD_WRAPPER = "luigi_swf._pipeline.stand_in:Build"
_WRAPPER = "luigi_swf._pipeline.build_wrapper:Build"


def with_moved_classes(text: str, format: int) -> str:
    """Return a payload's JSON with today's paths of our own task classes.

    It works on the text, since a reference may stand anywhere, also as JSON within a string.
    """
    return text.replace(_OLD_WRAPPER, _WRAPPER) if format < 3 else text


def upgrade(message: Json, format: int) -> None:
    """Change a launch, a report, a checkpoint or a signal in place."""
    if format < 2:
        _from_1(message)
    if format < 3:
        message.get("settings", {}).pop("has_module_state", None)
        if stale := message.get("context", {}).pop("stale", None):
            message["context"]["rerun"] = _rerun_from_2(stale)


def _rerun_from_2(stale: Json) -> Json:
    """Return the Rerun for what format 2 stored as "stale".

    That lists the tasks to run "again", and the "paths" to them with each task's parents.
    """
    again, families, hidden = set(stale["again"]), Json(), Json()
    for task_id, each in stale["paths"].items():
        if task_id in again:
            family = each["ref"].get("class", "").rpartition(":")[2]
            families.setdefault(family, []).append(task_id)
        for parent in each["parents"]:
            hidden.setdefault(parent, {})[task_id] = each["ref"]
    return {
        "names": stale["again"][:1],
        "stale": families,
        "checked": stale["again"] if stale["force"] else [],
        "passed": [task_id for task_id in stale["paths"] if task_id not in again],
        "hidden": hidden,
    }


def _from_1(message: Json) -> None:
    """Bring a message of format 1 to format 2.

    Format 1 names resources in clear, marks no default as lasting, and knows no broker.
    """
    is_launch = isinstance(message.get("root"), dict)
    plan = message["root"] if is_launch else message.get("entries", message)
    for options in plan.get("options", ()):
        holds = [(*name.split(":", 1), amount) for name, amount in options.get("holds", ())]
        options["holds"] = [(f"{kind}:{lock_key(name)}", amount) for kind, name, amount in holds]
        options["hold_names"] = [name for _, name, _ in holds]
    for part, key in ((message.get("settings", {}), "resources"), (message, "keep")):
        if key in part:
            part[key] = {lock_key(name): amount for name, amount in part[key].items()}
    defaults = message.get("context", message).get("defaults", {})
    defaults |= {f"{key}@": {"whole": value} for key, value in defaults.items()}
    if is_launch:
        message["is_solitary"] = True
