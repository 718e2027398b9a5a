"""What the decider's and the worker's long-running processes have in common."""

import logging
import os
import signal
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from luigi_swf import config
from luigi_swf._daemon import detaching, init, logs
from luigi_swf._daemon.handover import Handover
from luigi_swf._daemon.lifetime import Lifetime, Serve
from luigi_swf._daemon.pid_file import PidFile, Pids
from luigi_swf._daemon.slots import Slots
from luigi_swf._swf import aws
from luigi_swf._version import __version__
from luigi_swf.errors import LuigiSwfError, ServiceError

if TYPE_CHECKING:
    from luigi_swf._daemon.metrics import Metrics, MetricsPort

logger = logging.getLogger("luigi_swf")
_WEEK_SECONDS = 7 * 24 * 3600
# A poll that is refused comes back at once, and one that is accepted may take a minute.
_PROBATION_SECONDS = 1


class Poller(Protocol):
    swf: Any
    metrics: "Metrics | None"
    domain: str
    task_list: str


class Daemon(ABC):
    """Settings are read when they are needed, so that a bad one cannot prevent `stop`."""

    role: ClassVar[str]
    slots: int | None = None
    _suffix = ""

    def __init__(
        self,
        identity: str | None = None,
        stdout: logs.Destination | None = None,
        stderr: logs.Destination | None = None,
        logfilename: str | os.PathLike[str] | None = None,
        loglevel: int | str | None = None,
        logformat: str = config.LOG_FORMAT,
        *,
        metrics_port: int | None = None,
        metrics_host: str = "127.0.0.1",
        **kwargs: Any,
    ) -> None:
        self.identity = identity
        self.stdout = stdout
        self.stderr = stderr
        self.logfilename = logfilename
        self.loglevel = loglevel
        self.logformat = logformat
        self.metrics_port = metrics_port
        self.metrics_host = metrics_host
        self.kwargs = kwargs
        self._slots = Slots()
        self._port: MetricsPort | None = None

    @property
    def name(self) -> str:
        return f"{self.role}{self._suffix}"

    def pid_file(self) -> str:
        return str(self._pid_folder() / f"swf{self.name}.pid")

    def start(self) -> None:
        """Start a daemon and return. If one is running, the new one waits to take over."""
        self.begin_start().result()

    def restart(self) -> None:
        """Start a successor, and tell the running daemon to drain only if that has worked."""
        self.begin_start(drain_running=True).result()

    def stop(self) -> Pids:
        """Tell the daemon to finish what it is doing and exit. This does not wait."""
        with detaching.explained():
            return self._pid_file().stop()

    def status(self) -> Pids:
        with detaching.explained():
            return self._pid_file().pids()

    def draining(self) -> list[int]:
        """Return the waiting workers that were ended, and still finish their polls and tasks."""
        with detaching.explained():
            return self._pid_file().draining()

    def run(self) -> None:
        """Serve in the foreground, with no pid file or log file."""
        if os.getpid() == 1:
            init.leave_behind()
        self._log_to(logging.StreamHandler())
        try:
            lifetime, serve = Lifetime(detached=False), self._prepare()
            if self._port:
                self._port.open()
            lifetime.serve(serve)
        finally:
            if self._port:
                self._port.close()
            logs.flush()

    def begin_start(self, drain_running: bool = False) -> detaching.Starting:
        streams = {
            1: self.stdout or self._log_path("log-out", "out"),
            2: self.stderr or self._log_path("log-err", "err"),
        }
        files = [each for each in streams.values() if not isinstance(each, str | os.PathLike)]
        return detaching.detach(lambda startup: self._live(startup, streams, drain_running), files)

    def _live(
        self,
        startup: detaching.StartupPipe,
        streams: dict[int, logs.Destination],
        drain_running: bool,
    ) -> None:
        for descriptor, destination in streams.items():
            logs.redirect(descriptor, destination)
        self._log_to(logs.LogFile(self.logfilename or self._log_path("log", "log")))
        patience = config.number(f"{self.role}-pid-file-wait-sec", _WEEK_SECONDS)
        serve, lifetime, pid_file = self._prepare(), Lifetime(detached=True), self._pid_file()
        started = f"started as pid {os.getpid()}, for {self._where}"
        proven_at = time.monotonic() + _PROBATION_SECONDS
        handover = None
        if self.slots:
            self._check_start(pid_file, drain_running)
            handover = Handover(pid_file, lifetime, self._slots, self._port)

        def may_serve(pids: Pids) -> bool:
            return bool(handover and handover.may_serve_beside(pids, self.slots or 0))

        def serve_and_outlast(stop: threading.Event) -> None:
            serve(stop)
            if handover:
                handover.outlast()

        def on_tick() -> None:
            if handover:
                with suppress(OSError):  # The next tick tries again.
                    handover.step()
            if time.monotonic() >= proven_at:
                startup.send(started)
            for descriptor, destination in streams.items():
                with suppress(OSError):  # The old file will do until the new one can be made.
                    logs.redirect(descriptor, destination)

        pid_file.get_in_line(drain_running)
        try:
            if _wait_for_turn(pid_file, lifetime, patience, startup, may_serve):
                if handover:
                    handover.step()
                elif self._port:
                    # Only now, since a decider has the port until it has drained.
                    self._port.open()
                lifetime.serve(serve_and_outlast, on_tick)
            startup.send(f"started as pid {os.getpid()}, and stopped")
        finally:
            if self._port:
                self._port.close()
            pid_file.leave()

    def _check_start(self, pid_file: PidFile, drain_running: bool) -> None:
        """Raise what would end this worker, while its predecessor can still be left to serve."""
        pids = pid_file.pids()
        if self._port:
            self._port.open(may_be_taken=any(pids) or bool(pid_file.draining()))
            self._port.close()
        if not (pids.waiting or (pids.running and drain_running)):
            return
        # A poll would tell more, but it might win a task for which there is no slot.
        nobody = {"workflowId": "luigi-swf.none", "runId": "none"}
        try:
            self._poller.swf.get_workflow_execution_history(
                domain=self._poller.domain, execution=nobody
            )
        except aws.AWS_ERRORS as error:
            is_about_the_run = (
                aws.is_unknown(error) or aws.error_code(error) == "ValidationException"
            )
            if not (is_about_the_run or aws.is_transient(error)):
                raise ServiceError(aws.explain(error)) from error

    def _prepare(self) -> Serve:
        for warning in config.unknown_keys():
            logger.warning("%s", warning)
        # Only a host reads it, and there a bad value would fail every workflow.
        config.number("worker-lost-timeout", 0)
        config.ui_url()
        poller, serve = self._build()
        self._poller = poller
        self._where = (
            f"task list {poller.task_list!r} of domain {poller.domain!r} in {aws.place(poller.swf)}"
        )
        who = f"{self.name} on {socket.gethostname()} (pid {os.getpid()})"
        logger.info("luigi-swf %s: %s for %s", __version__, who, self._where)
        if (port := self.metrics_port) is None:
            return serve
        from luigi_swf._daemon.metrics import Metrics, MetricsPort

        poller.metrics = metrics = Metrics(self.slots)
        poller.swf.tell(metrics.called)
        self._add_to(metrics)
        self._port = MetricsPort(metrics, self.metrics_host, port)
        return serve

    @abstractmethod
    def _build(self) -> tuple[Poller, Serve]: ...

    def _add_to(self, metrics: "Metrics") -> None:  # noqa: B027
        """Register any metrics that only this role has."""

    def _log_to(self, handler: logging.Handler) -> None:
        level = config.log_level() if self.loglevel is None else self.loglevel
        logs.configure(handler, level, self.logformat)

    def _log_path(self, key: str, extension: str) -> str:
        path = config.path(f"{self.role}-{key}", f"logs/{self.role}.{extension}")
        return os.devnull if path == Path(os.devnull) else f"{path}{self._suffix}"

    def _pid_file(self) -> PidFile:
        return PidFile(Path(self.pid_file()), waiter_may_serve=self.slots is not None)

    @classmethod
    def _pid_folder(cls) -> Path:
        return config.path(f"{cls.role}-pid-file-dir", "run")


def _wait_for_turn(
    pid_file: PidFile,
    lifetime: Lifetime,
    patience: float,
    startup: detaching.StartupPipe,
    may_serve: Callable[[Pids], bool],
) -> bool:
    """Tell whether this process has the pid file or a free slot, and was not dismissed."""
    deadline, us, awaited = time.monotonic() + patience, os.getpid(), None
    while (pids := pid_file.advance()).running != us:
        if pids.waiting != us:
            logger.info("No longer waiting: stopped, or replaced by a newer daemon")
            return False
        if time.monotonic() >= deadline:
            raise LuigiSwfError(
                f"pid {pids.running} still has {pid_file.path} after {patience:g} s"
            )
        if pids.running != awaited:
            awaited = pids.running
            logger.info("Waiting to take over from pid %d", awaited)
            startup.send(f"pid {us} waits to take over from pid {awaited}")
        if may_serve(pids):
            return True
        if number := lifetime.pause():
            logger.info("No longer waiting: %s", signal.Signals(number).name)
            return False
    if awaited:
        logger.info("Took over from pid %d", awaited)
    return True
