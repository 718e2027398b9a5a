"""What a worker tells its host about the plan. None of this leaves the machine."""

from dataclasses import dataclass, field

from luigi_swf._protocol.payload import Json
from luigi_swf._protocol.reference import Reference


@dataclass
class PlannedTask:
    id: str
    ref: Reference
    anchor: str | None
    task_list: str
    is_finished: bool
    required_by: list[str]
    yielded_by: list[str]
    order: int  # its position in the graph; the root has 0


@dataclass
class Lineage:
    """Some tasks and all those above them as they were planned, and the rest by name."""

    tasks: list[PlannedTask] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)  # their large values, by digest
    context: Json = field(default_factory=dict)  # the whole RunContext, if it was asked for
    # Every task whose requires() planning has called, in the order of the plan. One that no
    # requires() returns has its reference.
    expanded: dict[str, Reference | None] = field(default_factory=dict)
    complete: list[str] = field(default_factory=list)  # those that planning found complete
    code: dict[str, str] = field(default_factory=dict)  # with the context; see `release.py`
    problem: str = ""  # why the history could not be read


@dataclass
class NewDependencies:
    """An attempt has stopped for tasks that the plan lacks, and its host is to plan them."""

    yielded: dict[str, Reference] | None = None  # references by id; None if requires() has changed
    values: dict[str, str] = field(default_factory=dict)
