"""Poll for activities, one poll for each free slot."""

import logging
import math
import os
import threading
import time
from collections.abc import Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import nullcontext
from functools import partial
from typing import TYPE_CHECKING, Any

from luigi_swf import config
from luigi_swf._daemon.slots import Slots
from luigi_swf._protocol import names
from luigi_swf._protocol.job import Job, OlderJob, RunJob
from luigi_swf._protocol.payload import NewerFormat
from luigi_swf._protocol.results import Failure
from luigi_swf._swf import aws, polling
from luigi_swf._task_logs import LogStore
from luigi_swf.errors import ConfigError, FormatError, ServiceError
from luigi_swf.worker.activity import ActivityRun
from luigi_swf.worker.answers import Answers
from luigi_swf.worker.background import in_background
from luigi_swf.worker.context import WorkerContext
from luigi_swf.worker.endings import JobEnd, Unable, outcome
from luigi_swf.worker.host_pool import HostPool
from luigi_swf.worker.open_runs import OpenRuns
from luigi_swf.worker.poll_backoff import PollBackoff

if TYPE_CHECKING:
    from luigi_swf._daemon.metrics import Metrics

logger = logging.getLogger("luigi_swf")
_CHORE_SECONDS = 10
_RELEASE_CHARS = 200
_CHORES_PER_PRUNE = 360
# A smaller worker skips rounds, so that 500 slots list at most 12.5 times a second.
_SLOTS_PER_LISTING = 4


class LuigiSwfWorker:
    """Runs the tasks of one task list."""

    def __init__(
        self,
        domain: str | None = None,
        task_list: str | None = None,
        version: str | None = None,
        aws_access_key_id: str | None = None,
        aws_secret_access_key: str | None = None,
        *,
        client: Any = None,
        release: str | None = None,
    ) -> None:
        self.domain = config.domain(domain)
        self.task_list = task_list or config.text("worker-task-list") or names.DEFAULT_TASK_LIST
        if not names.is_swf_name(self.task_list):
            raise ConfigError(f"SWF does not allow the task list name {self.task_list!r}")
        self.alert_list: str | None = names.ALERT_LIST
        self.drain_timeout: float | None = None
        self.metrics: Metrics | None = None
        self.slots = Slots()
        self._reporting: dict[int, Future[JobEnd]] = {}  # what each slot has left to finish
        self.version = version  # A task list serves every version.
        self.swf = client or aws.client("swf", aws_access_key_id, aws_secret_access_key)
        grace = config.number("cancel-grace-sec", 30)
        backoff = PollBackoff()
        self.context = WorkerContext(self.swf, self.domain, HostPool(), LogStore(), backoff, grace)
        name = (release or os.environ.get("LUIGI_SWF_RELEASE", "")).strip()
        if len(name) > _RELEASE_CHARS or not name.isprintable():
            raise ConfigError(f"a release's name is one line of up to {_RELEASE_CHARS} characters")
        self.context.release_name = name

    def run(self, identity: str | None = None) -> None:
        """Poll once, and see the activity through if one comes."""
        try:
            self._poll(self.task_list, polling.identity(identity), polling.identity(identity))
        except NewerFormat as error:
            logger.warning("%s", error)
        self._drop_idle_hosts()

    def serve(self, stop: threading.Event, identity: str | None = None, slots: int = 1) -> None:
        """Run up to `slots` tasks at a time until `stop` is set and all of them have finished."""
        worker, self.context.draining = polling.identity(identity), stop
        identities = [f"{worker}-{n}" for n in range(slots)] if slots > 1 else [worker]
        errors: list[ServiceError] = []

        def serve_slot(number: int, name: str) -> None:
            self.slots.wait_for(number, slots, stop)
            try:
                polling.poll_until(stop, lambda: self._poll(self.task_list, worker, name, number))
            except ServiceError as error:
                errors.append(error)
                stop.set()

        def serve_alerts(task_list: str) -> None:
            """Poll for alerts in an extra slot, so that one gets out when all others are busy."""
            try:
                polling.poll_until(stop, lambda: self._poll(task_list, worker, f"{worker}-alerts"))
            except ServiceError as error:
                # If the other polls are refused too, that ends the daemon and says why.
                if not stop.wait(_CHORE_SECONDS):
                    logger.error("Cannot poll the task list %s: %s", task_list, error)

        threads = [
            threading.Thread(target=serve_slot, args=each, daemon=True)
            for each in enumerate(identities)
        ]
        if self.alert_list:
            threads.append(
                threading.Thread(target=serve_alerts, args=(self.alert_list,), daemon=True)
            )
        if self.drain_timeout is not None:
            threading.Thread(target=self._time_the_drain, args=(stop,), daemon=True).start()
        for thread in threads:
            thread.start()
        threading.Thread(target=self._do_chores, args=(stop, slots), daemon=True).start()
        for thread in threads:
            thread.join()
        wait(self._reporting.values())
        self.context.hosts.close(self.context.drain_is_over)
        if errors:
            raise errors[0]

    def _time_the_drain(self, stop: threading.Event) -> None:
        stop.wait()
        time.sleep(self.drain_timeout or 0)
        self.context.drain_is_over.set()

    def _do_chores(self, stop: threading.Event, slots: int) -> None:
        rounds = 0
        while not stop.is_set():
            if rounds % _CHORES_PER_PRUNE == 0:
                self.context.logs.prune()
            rounds += 1
            stop.wait(_CHORE_SECONDS)
            if rounds % math.ceil(_SLOTS_PER_LISTING / slots) == 0:
                self._drop_idle_hosts()

    def _drop_idle_hosts(self) -> None:
        self.context.hosts.drop_idle(OpenRuns(self.swf, self.domain).may_include)

    def _poll(self, task_list: str, worker: str, slot: str, number: int | None = None) -> None:
        polled_at = time.monotonic()
        task = self.swf.poll_for_activity_task(
            domain=self.domain,
            taskList={"name": task_list},
            identity=polling.identity(slot),
        )
        if not task.get("taskToken") or self.context.abort.is_set():
            return
        answers = Answers(self.context, task)
        try:
            job = Job.decode(task.get("input"))
        except NewerFormat as error:
            reason = f"the job was {error}"
            answers.hand_back(reason)
            # Raising makes this slot pause, so that newer workers get the next jobs.
            raise NewerFormat(f"Left {task['activityId']} to another worker: {reason}") from None
        except OlderJob as error:
            answers.hand_back(f"the job was {error}")
            return
        except FormatError as error:
            answers.fail(Failure(f"The activity's input was {error}"))
            return
        context = self.context
        # Before the look at `draining`, so that a successor is told of every task that may begin.
        with self.slots.occupied(number):
            if context.draining.is_set():
                answers.hand_back("it is stopping")
                return
            activity = ActivityRun(context, task, job, worker, polled_at)
            metrics = self.metrics if task_list == self.task_list else None
            with metrics.busy.track_inprogress() if metrics else nullcontext():
                ending = self._run(activity, partial(_count, metrics, task, job), number)
        if isinstance(ending, Unable):
            pause = context.backoff.next_pause(ending.is_routine)
            log = logger.warning if task_list == self.task_list else logger.info
            log("Left %s to another worker; pausing %.1f s", task["activityId"], pause)
            context.draining.wait(pause)
        else:
            context.backoff.reset()

    def _run(
        self, activity: ActivityRun, ended: Callable[[JobEnd, float], None], number: int | None
    ) -> JobEnd | None:
        """Return its ending, or None if the slot may poll while a success is being reported."""
        if number is None:
            return activity.run(ended)
        running, before = in_background(activity.run, ended), self._reporting.pop(number, None)
        either: list[Future[Any]] = [running, activity.leaves_slot]
        wait(either, return_when=FIRST_COMPLETED)
        wait([before] if before else [])
        if running.done():
            return running.result()
        self._reporting[number] = running
        running.add_done_callback(_log_any_error)
        return None


def _count(metrics: "Metrics | None", task: Any, job: Job, ending: JobEnd, seconds: float) -> None:
    if metrics:
        result = outcome(ending, is_attempt=isinstance(job, RunJob))
        waited = time.time() - seconds - job.queued_at if job.queued_at else None
        family = job.family if isinstance(job, RunJob) else ""
        metrics.attempted(family or task["activityType"]["name"], result, seconds, waited)


def _log_any_error(activity: Future[JobEnd]) -> None:
    if isinstance(error := activity.exception(), Exception):
        polling.log(error)
