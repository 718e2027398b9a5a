"""What a worker tells its host about the plan. None of this leaves the machine."""

from dataclasses import dataclass, field

from luigi_swf._protocol.payload import Json


@dataclass
class PlannedTask:
    id: str
    ref: Json
    anchor: str | None
    task_list: str
    is_finished: bool
    required_by: list[str]
    yielded_by: list[str]
    order: int  # its position in the graph; the root has 0


@dataclass
class Lineage:
    """Some tasks and all those above them, as they were planned."""

    tasks: list[PlannedTask] = field(default_factory=list)
    values: dict[str, str] = field(default_factory=dict)  # their large values, by digest
    context: Json = field(default_factory=dict)  # the whole RunContext, if it was asked for
    # Planning changed a module, so these are all the tasks that were planned, related or not.
    is_whole: bool = False
    problem: str = ""  # why the history could not be read
    # For a new interpreter: the attributes that each task has in the host, by task id.
    states: dict[str, Json] = field(default_factory=dict)
    module_state: Json = field(default_factory=dict)


@dataclass
class NewDependencies:
    """An attempt has stopped for tasks that the plan lacks, and its host is to plan them."""

    yielded: dict[str, Json] | None = None  # references by id; None if requires() has changed
    values: dict[str, str] = field(default_factory=dict)
