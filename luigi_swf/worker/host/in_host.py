"""Do a child's work in the host itself, for `swf_wf_reuse_process`."""

import gc
import os
import signal
from functools import partial
from types import FrameType

from luigi_swf._pipeline.session import Work
from luigi_swf._pipeline.storage.parallel import Forks
from luigi_swf.worker.host import child, descendants, fork_hygiene, lifeline
from luigi_swf.worker.host.channel import Interrupted, JobResult, Started
from luigi_swf.worker.host.link import Link

_MOST_TO_SEARCH = 3_000


class InHost:
    def __init__(self) -> None:
        self._link: Link | None = None
        self._handler = self._on_sigterm  # Each access to a method gives another object.
        fork_hygiene.set_own_handler(signal.SIGTERM, self._handler)
        descendants.mark(os.getpid())

    def do(self, work: Work, link: Link, life: int, forks: Forks) -> JobResult:
        # The search for open files after each job must not go through all that earlier ones left.
        if len(gc.get_objects()) > _MOST_TO_SEARCH:
            gc.collect()
            fork_hygiene.flush_files()
            gc.freeze()
        pid = os.getpid()
        lifeline.hold(life)
        try:
            signal.set_wakeup_fd(-1)
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            signal.signal(signal.SIGTERM, self._handler)
            self._link = link
            link.send(Started(pid, was_ready=False))
            if not link.wait_for_go():
                return Interrupted()
            return child.outcome_of(partial(work, link, forks))
        finally:
            if os.getpid() != pid:  # The task has forked, and let the fork run on.
                os._exit(0)
            self._link = None
            lifeline.let_go(life)

    def _on_sigterm(self, number: int, frame: FrameType | None) -> None:
        if self._link:
            self._link.on_sigterm(number, frame)
        signal.signal(number, signal.SIG_DFL)
        os.kill(os.getpid(), number)
