"""What the launch of a rerun holds, and that of the preview which comes before it."""

from dataclasses import dataclass, field
from functools import cached_property

from luigi_swf._protocol.reference import Reference
from luigi_swf._text import cut

# References of dependencies, by the id of the task above and then by their own.
Edges = dict[str, dict[str, Reference]]


@dataclass
class Preview:
    """An execution that plans through complete tasks too, and runs nothing."""

    yields: Edges = field(default_factory=dict)  # as earlier executions have recorded them
    values: dict[str, str] = field(default_factory=dict)  # the large ones of those
    keep: list[str] = field(default_factory=list)  # names of tasks not to look below
    check: list[str] = field(default_factory=list)  # ids of those to check for `may_load_twice`


@dataclass
class Rerun:
    names: list[str] = field(default_factory=list)  # as it was given them
    # The ids that count as incomplete, by family. They include the wrappers above, so that a Range
    # task can tell that it is not complete.
    stale: dict[str, list[str]] = field(default_factory=dict)
    wrappers: list[str] = field(default_factory=list)  # those among the families
    checked: list[str] = field(default_factory=list)  # they may run twice, or were forced
    passed: list[str] = field(default_factory=list)  # they only lead to stale ones, and do not run
    hidden: Edges = field(default_factory=dict)  # those on the way that no requires() will return
    values: dict[str, str] = field(default_factory=dict)  # the large ones of those
    # For a task that only the corrected data asks for: it is stale if it has one of the names,
    # or depends on a stale one or on a source, and nothing below a clean one needs a look.
    is_downstream: bool = False
    sources: list[str] = field(default_factory=list)
    clean: list[str] = field(default_factory=list)

    @property
    def what(self) -> str:
        return cut(", ".join(self.names), 200) + " and its dependants" * self.is_downstream

    @cached_property
    def families(self) -> dict[str, str]:
        """The family of each stale id."""
        return {task_id: family for family, ids in self.stale.items() for task_id in ids}


def by_family(families: dict[str, str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for task_id, family in families.items():
        found.setdefault(family, []).append(task_id)
    return found
