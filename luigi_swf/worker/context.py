"""What all of a worker's slots share."""

import socket
import threading
from dataclasses import dataclass, field
from typing import Any

from luigi_swf._protocol.payload import Json
from luigi_swf._task_logs import LogStore
from luigi_swf.worker.host_pool import HostPool
from luigi_swf.worker.poll_backoff import PollBackoff


@dataclass
class WorkerContext:
    swf: Any
    domain: str
    hosts: HostPool
    logs: LogStore
    backoff: PollBackoff
    cancel_grace: float
    heartbeat_interval: float = 10
    release_name: str = ""
    interactive: bool = False
    is_test: bool = False
    private_flags: Json = field(default_factory=dict)
    private_values: dict[str, str] = field(default_factory=dict)
    has_peers: bool = True  # other workers may poll its task list
    refuses_cancels: bool = False  # SWF takes a cancel only after a request for one
    draining: threading.Event = field(default_factory=threading.Event)
    drain_is_over: threading.Event = field(default_factory=threading.Event)
    prints_json: bool = False
    abort: threading.Event = field(default_factory=threading.Event)
    host_name: str = field(default_factory=socket.gethostname)
