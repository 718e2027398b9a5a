"""The turn of one job, or of one task of a group, in a slot."""

import threading
import time
from concurrent.futures import Future

from luigi_swf._protocol.job import Job
from luigi_swf.worker.endings import JobEnd
from luigi_swf.worker.supervisor import Supervisor


class Turn:
    def __init__(self, job: Job, name: str, supervisor: Supervisor) -> None:
        self.job, self.name, self.supervisor = job, name, supervisor
        self.began = time.monotonic()
        self._ending: Future[JobEnd] | None = None

    def begin_early(self) -> None:
        """Run it in a thread, since the slot's own still watches the task before it."""
        self._ending = ending = Future[JobEnd]()

        def run() -> None:
            try:
                ending.set_result(self.supervisor.run())
            except BaseException as error:
                ending.set_exception(error)

        threading.Thread(target=run, daemon=True).start()

    def run(self) -> JobEnd:
        return self._ending.result() if self._ending else self.supervisor.run()
