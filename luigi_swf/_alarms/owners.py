"""An alarm's description, which records the workflows that declare it.

With that, a sync that sees one workflow knows which alarms are its to delete. Tags would not do:
PutMetricAlarm ignores them on an update and DescribeAlarms does not return them.
"""

import re
from collections.abc import Set
from urllib.parse import quote

from luigi_swf._alarms.rules import Rule

_MAX_DESCRIPTION = 1024
_OWNERS = re.compile(r"^Workflows: (.*)", re.MULTILINE)
# Stands for a list that does not fit. No sync of one workflow takes it out.
_MANY = "(many)"


def owner_name(module: str, family: str) -> str:
    return quote(f"{module}.{family}", errors="backslashreplace")


def description(rule: Rule, owners: Set[str]) -> str:
    start = f"Fires on {rule.summary()}. Managed by luigi-swf, which overwrites changes made here."
    text = f"{start}\nWorkflows: {' '.join(sorted(owners))}" if owners else start
    if _MANY in owners or len(text) > _MAX_DESCRIPTION:
        return f"{start}\nWorkflows: {_MANY}"
    return text


def recorded_owners(description: str) -> frozenset[str]:
    match = _OWNERS.search(description)
    return frozenset(match[1].split()) if match else frozenset()


def without_owners(description: str, leaving: Set[str]) -> str:
    staying = " ".join(sorted(recorded_owners(description) - leaving))
    return _OWNERS.sub(lambda _: f"Workflows: {staying}", description)
