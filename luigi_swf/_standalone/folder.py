"""A `.luigi-swf` folder: its server, and which of its runs are alive.

Commands in one folder share one server. Each run has task lists of its own, so that no run's
workers take another's tasks.
"""

import importlib
import json
import secrets
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from luigi_swf._protocol.names import BROKER
from luigi_swf._standalone import locks
from luigi_swf.errors import LuigiSwfError, ServiceError

NAME = ".luigi-swf"
DOMAIN = "local"
_CHECK_SECONDS = 2
_BOOTSTRAP = (
    "import sys, runpy; sys.path[:] = sys.argv[2:];"
    "runpy.run_module('luigi_swf._standalone.folder_server', run_name='__main__')"
)


class Folder:
    def __init__(self, create: bool, parent: str = ".") -> None:
        self.path = Path(parent, NAME).absolute()
        self.logs = self.path / "logs"
        self._server: subprocess.Popen[str] | None = None
        self._left = threading.Event()
        self._endpoint: Any = None
        if not create and not self.path.is_dir():
            raise LuigiSwfError(f"there is no {NAME} here: go to where `run --local` was started")

    def __enter__(self) -> "Folder":
        with self._explained():
            self.path.mkdir(mode=0o700, exist_ok=True)
            (self.path / "runs").mkdir(exist_ok=True)
            (self.path / ".gitignore").write_text("*\n")
            self._use = self._attach()
        return self

    def reconnect(self) -> None:
        """If our server has died, move to the one that has taken its place, or start one."""
        with self._explained():
            use, self._use = self._use, self._attach()
            use.close()

    def _attach(self) -> IO[bytes]:
        with locks.acquire(self.path / "start.lock"):
            use = locks.acquire(self.path / "users.lock", shared=True)
            if not locks.is_held(self.path / locks.SERVER):
                self._start_server()
            endpoint = json.loads((self.path / "endpoint.json").read_text())
            if endpoint != self._endpoint:
                self._endpoint = endpoint
                self.__dict__.pop("swf", None)
        return use

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise LuigiSwfError(f"cannot use {self.path}: {error.strerror}") from error

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        self._left.set()
        has_died = isinstance(error, ServiceError) and self._has_lost_its_server()
        self._leave()
        if has_died:
            raise LuigiSwfError(
                f"the local server of {self.path} has died: run the command again"
            ) from error

    def _has_lost_its_server(self) -> bool:
        return self.path.is_dir() and not locks.is_held(self.path / locks.SERVER)

    def _leave(self) -> None:
        """If we are the last to leave, see the server out."""
        if not self.path.is_dir():
            self._use.close()
            return
        with locks.acquire(self.path / "start.lock"):
            self._use.close()
            if not locks.is_held(self.path / "users.lock"):
                locks.acquire(self.path / locks.SERVER).close()
            locks.acquire(self.path / "users.lock", shared=True).close()
            if self._server and not locks.is_held(self.path / locks.SERVER):
                self._server.wait()

    @cached_property
    def swf(self) -> Any:
        from luigi_swf._swf import aws, registration

        swf = aws.local_client(self._endpoint["port"], self._endpoint["key"])
        with aws.explained():
            registration.register_domain(swf, DOMAIN)
            self._end_abandoned(swf)
        threading.Thread(target=self._keep_ending_abandoned, args=(swf,), daemon=True).start()
        return swf

    @contextmanager
    def task_list(self) -> Iterator[str]:
        """Name a new run's task list, and show for the length of the block that it is served."""
        name = f"local-{secrets.token_hex(4)}"
        with locks.acquire(self.path / "runs" / name):
            try:
                yield name
            finally:
                (self.path / "runs" / name).unlink(missing_ok=True)

    def _start_server(self) -> None:
        self._server = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, self.path, *sys.path],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        importlib.import_module("luigi_swf._swf.aws")  # Both take a while, so they overlap.
        assert self._server.stderr
        with self._server.stderr as stream:
            complaint = stream.read()
        if not locks.is_held(self.path / locks.SERVER):
            self._server.wait()
            raise LuigiSwfError(f"the local server did not start: {complaint}")

    def _keep_ending_abandoned(self, swf: Any) -> None:
        """Otherwise whoever follows a killed command's run would wait for ever."""
        from luigi_swf._swf import aws

        while not self._left.wait(_CHECK_SECONDS) and self.__dict__.get("swf") is swf:
            with suppress(OSError, *aws.AWS_ERRORS):
                self._end_abandoned(swf)

    def _end_abandoned(self, swf: Any) -> None:
        """Close the executions whose command was killed. Their tasks died with it."""
        from luigi_swf._swf import aws

        listed = swf.list_open_workflow_executions(domain=DOMAIN, startTimeFilter={"oldestDate": 0})
        for execution in (info["execution"] for info in listed["executionInfos"]):
            if execution["workflowId"] == BROKER:
                continue
            described = swf.describe_workflow_execution(domain=DOMAIN, execution=execution)
            lock = self.path / "runs" / described["executionConfiguration"]["taskList"]["name"]
            if not locks.is_held(lock):
                lock.unlink(missing_ok=True)
                with aws.ignoring("UnknownResourceFault"):
                    reason = "the command that ran it was killed"
                    swf.terminate_workflow_execution(domain=DOMAIN, reason=reason, **execution)
