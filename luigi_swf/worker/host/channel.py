"""Every message between a worker, its host and the host's children.

For each job the worker sends the host one byte on the control socket, and four descriptors: the
job's channel, pipes for its stdout and stderr, and its lifeline. On that channel each message is
one line of JSON:

1. The worker sends an `Order`, and the host answers `Taken` when its turn has come.
2. The host may send `LineageWanted`, and waits for the `Lineage`. It names each `Step`.
3. If the job is all planning, the host sends the `JobResult`. Otherwise it starts a child.
4. The child sends `Started`, and waits for `GO`. So the worker knows every process that has begun.
5. The child sends any number of reports, and the `JobResult`. Meanwhile the worker may send
   `CANCEL_REQUEST`.

Worker and host are always of the same release, so none of this is a stored format.
"""

import json
import os
import select
import socket
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, get_args

from luigi_swf._protocol.job import AnyJob, Job, RunJob
from luigi_swf._protocol.lineage import Lineage, NewDependencies, PlannedTask
from luigi_swf._protocol.results import Failure, Report
from luigi_swf._protocol.worker_info import WorkerInfo

# On the control socket
JOB = b"j"  # read the order, prepare for it, then fork
AHEAD = b"a"  # fork for a group's next tasks; one more descriptor brings the `OrdersAhead`
END = b"e"  # finish what tasks have left running here, as Python does at exit, and then end
DESCRIPTORS = 4
MOST_AHEAD = 16

GO = b"g"
CANCEL_REQUEST = b"cancel\n"

IMPORTING = "importing"
STARTING = "starting"  # finding a task that was planned before, and starting its process


@lru_cache(maxsize=64)
def _group(text: str) -> RunJob:
    job = Job.decode(text)
    assert isinstance(job, RunJob)
    return job


@dataclass
class Order:
    job: str  # the activity's input
    info: WorkerInfo
    event: list[str] | None = None  # a Luigi event and its message, to fire instead of running
    found: NewDependencies | None = None  # to plan instead of running
    lineage: Lineage | None = None  # added by the host, for a new interpreter
    position: int | None = None  # of the task, if the job is a group

    def decode(self) -> AnyJob:
        if self.position is None:
            return Job.decode(self.job)
        return _group(self.job).member(self.position)


@dataclass
class OrdersAhead:
    job: str  # a group
    info: WorkerInfo
    positions: list[int]

    def decode(self) -> list[RunJob]:
        return [*map(_group(self.job).member, self.positions)]


@dataclass
class Taken:
    """The host has begun on the order, so the pipeline's code is now running in the host itself."""


@dataclass
class Step:
    """What the host is about to do. If it is one of these and fails, the machine is to blame."""

    name: str = ""  # IMPORTING or STARTING


@dataclass
class LineageWanted:
    tasks: list[str]
    everything: bool  # send the context too, and the tasks that this host was sent before


@dataclass
class PlannedSoFar:
    tasks: int


@dataclass
class Started:
    pid: int
    was_ready: bool  # the host did no work for it, so it could have been forked ahead
    why_not_forked: str = ""  # if it is a new interpreter


@dataclass
class PrivateValues:
    """Texts to mask in the output. They are sent before they can be printed."""

    texts: list[str]


@dataclass
class Running:
    """The task's `run()` is about to be called, and that starts a clock or changes a cancel."""

    timeout: float  # Luigi's worker_timeout, or 0
    stops_itself: bool  # it has SwfHeartbeatCancel, so a cancel request does not interrupt it


@dataclass
class HasRun:
    """All of the pipeline's code has run, and only the check of the output is left."""


@dataclass
class LeftNoRecord:
    """After a loss, the outputs of this task of a group would not do to show that it is done."""


@dataclass
class Heartbeat:
    """The task has called `heartbeat()`."""


@dataclass
class StatusUpdate:
    kind: str  # tracking_url, status or progress
    text: str


@dataclass
class ResourcesKept:
    amounts: dict[str, float]


@dataclass
class Finished:
    report: Report


@dataclass
class Planned:
    text: str  # an encoded Report with tasks in it, which may be large


@dataclass
class Failed:
    failure: Failure
    is_childless: bool = field(default=False, kw_only=True)  # so nothing has to be searched for


@dataclass
class Interrupted:
    """The task has stopped for a cancel request."""


@dataclass
class OtherCode:
    """The host does not have the code that planned the workflow."""

    module: str  # the first that differs, if one is known to
    folder: str | None = None  # in which a new host would; "" is the worker's own


@dataclass
class Exited:
    """The child or the host ended without an outcome."""

    status: int | None  # None if the host has died too


JobResult = Finished | Planned | NewDependencies | Failed | Interrupted | OtherCode | Exited
Message = (
    Order
    | OrdersAhead
    | Taken
    | Step
    | LineageWanted
    | Lineage
    | PlannedSoFar
    | Started
    | PrivateValues
    | Running
    | HasRun
    | LeftNoRecord
    | Heartbeat
    | StatusUpdate
    | ResourcesKept
    | JobResult
)

_to_json = json.JSONEncoder(default=vars, check_circular=False).encode
_TYPES = {cls.__name__: cls for cls in get_args(Message)}
_PARTS: dict[str, Any] = {
    "info": WorkerInfo,
    "found": NewDependencies,
    "lineage": Lineage,
    "report": Report,
    "failure": Failure,
}


def encode(message: Message) -> bytes:
    """Return a message as one line, between two line breaks.

    The first line break ends whatever a killed writer has left unfinished.
    """
    return f"\n{_to_json([type(message).__name__, message])}\n".encode()


def decode(line: bytes | bytearray) -> Message:
    """Read one line's message. Raises ValueError for a line that was cut short."""
    name, fields = json.loads(line)
    message: Message = _built(_TYPES[name], fields)
    return message


def receive(descriptor: int) -> Message | None:
    """Wait for one message from the worker, which sends no other before it has an answer."""
    line = bytearray()
    while len(line) < 2 or not line.endswith(b"\n"):
        try:
            data = os.read(descriptor, 1 << 16)
        except ConnectionError:
            return None
        if not data:
            return None
        line += data
    return decode(line)


def _built(cls: Any, fields: dict[str, Any]) -> Any:
    for name in _PARTS.keys() & fields:
        fields[name] = fields[name] and _built(_PARTS[name], fields[name])
    if cls is Lineage:
        fields["tasks"] = [PlannedTask(**each) for each in fields["tasks"]]
    return cls(**fields)


def is_readable(source: int | socket.socket) -> bool:
    """Tell, without waiting, whether there is something to read or the other end has closed."""
    poller = select.poll()
    poller.register(source, select.POLLIN)
    return bool(poller.poll(0))
