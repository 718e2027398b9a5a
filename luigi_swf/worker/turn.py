"""The turn of one job, or of one task of a group, in a slot."""

import time
from concurrent.futures import Future

from luigi_swf._protocol.job import Job
from luigi_swf.worker.background import in_background
from luigi_swf.worker.endings import JobEnd
from luigi_swf.worker.supervisor import Supervisor


class Turn:
    def __init__(self, job: Job, name: str, supervisor: Supervisor) -> None:
        self.job, self.name, self.supervisor = job, name, supervisor
        self.began = time.monotonic()
        self._ending: Future[JobEnd] | None = None

    def begin_early(self) -> None:
        """Run it in a thread, since the slot's own still watches the task before it."""
        self._ending = in_background(self.supervisor.run)

    def run(self) -> JobEnd:
        return self._ending.result() if self._ending else self.supervisor.run()
