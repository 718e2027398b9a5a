"""What the worker that took a job knows beyond the job itself."""

from dataclasses import dataclass, field

from luigi_swf._protocol.payload import Json


@dataclass
class WorkerInfo:
    """Where a job runs. It never leaves the machine, so it may hold private values."""

    domain: str
    workflow_id: str
    run_id: str
    interactive: bool = False  # someone is watching at a terminal
    is_test: bool = False  # under the test kit, which must send nothing out
    private_flags: Json = field(default_factory=dict)  # from the command line of a local run
    private_values: dict[str, str] = field(default_factory=dict)  # likewise, the root's
    release_name: str = ""
    release_folder: str = ""  # that of the host, if the worker follows a link
