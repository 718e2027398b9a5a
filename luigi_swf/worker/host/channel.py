"""Every message between a worker, its host and the host's children.

The worker asks the host for a child with one byte on the control socket, and passes four
descriptors along: the child's channel, pipes for its stdout and stderr, and its lifeline. On that
channel each message is one line of JSON. The worker sends an `Order`, and later perhaps
`CANCEL_REQUEST`. The child answers with `Started`, any number of reports, and one `Outcome`.

Worker and host are always of the same release, so none of this is a stored format.
"""

import json
import select
import socket
from dataclasses import dataclass
from typing import Any, get_args

from luigi_swf._protocol.results import Failure, Report
from luigi_swf._protocol.surroundings import Surroundings

# On the control socket
JOB = b"j"  # read the order, prepare for it, then fork
SPARES = b"s"  # fork now; each fork waits for an order of its own
DESCRIPTORS = 4
MOST_SPARES = 16

CANCEL_REQUEST = b"cancel\n"


@dataclass
class Order:
    job: str  # the activity's input
    around: Surroundings
    event: list[str] | None = None  # a Luigi event and its message, to fire instead of running


@dataclass
class Started:
    pid: int
    suits_spares: bool  # the host did nothing for this job, so one like it may go to a spare fork


@dataclass
class PrivateValues:
    """Texts to mask in the output. They are sent before they can be printed."""

    texts: list[str]


@dataclass
class Running:
    """The task's `run()` is about to be called."""

    timeout: float  # Luigi's worker_timeout, or 0
    stops_itself: bool  # it has SwfHeartbeatCancel, so a cancel request does not interrupt it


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


@dataclass
class Interrupted:
    """The task has stopped for a cancel request."""


@dataclass
class Exited:
    """The child ended without an outcome."""

    status: int | None  # None if the host has died too


Outcome = Finished | Planned | Failed | Interrupted | Exited
Message = (
    Order | Started | PrivateValues | Running | Heartbeat | StatusUpdate | ResourcesKept | Outcome
)

_TYPES = {cls.__name__: cls for cls in get_args(Message)}
_PARTS: dict[str, Any] = {"around": Surroundings, "report": Report, "failure": Failure}


def encode(message: Message) -> bytes:
    """The first line break ends whatever a killed writer has left unfinished."""
    return f"\n{json.dumps([type(message).__name__, message], default=vars)}\n".encode()


def decode(line: bytes | bytearray) -> Message:
    """Raises ValueError for a line that was cut short."""
    name, fields = json.loads(line)
    fields |= {part: _PARTS[part](**fields[part]) for part in fields.keys() & _PARTS}
    message: Message = _TYPES[name](**fields)
    return message


def is_readable(source: int | socket.socket) -> bool:
    """Tell, without waiting, whether there is something to read or the other end has closed."""
    poller = select.poll()
    poller.register(source, select.POLLIN)
    return bool(poller.poll(0))
