"""A daemon's pid file, and its successor's place in line.

A pid counts only while its process holds a lock on the file, so a stale one is never signalled.
Every step is taken under a lock on the folder, so that `stop` cannot fall inside a handover.
"""

import fcntl
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple


class Pids(NamedTuple):
    running: int | None = None
    waiting: int | None = None


class PidFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._waiting_path = Path(f"{path}-waiting")

    def pids(self) -> Pids:
        if not self.path.parent.exists():
            return Pids()
        with self._locked() as pids:
            return pids

    def stop(self) -> Pids:
        """End the waiting daemon, tell the running one to drain, and return who they were."""
        if not self.path.parent.exists():
            return Pids()
        with self._locked() as pids:
            self._dismiss(pids.waiting)
            if pids.running:
                _send(pids.running, signal.SIGWINCH)
            else:
                self.path.unlink(missing_ok=True)
            return pids

    def get_in_line(self, drain_running: bool) -> None:
        """Become the one waiting daemon."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self._locked() as pids:
            self._dismiss(pids.waiting)
            # Never closed: the lock lasts exactly as long as this process.
            descriptor = os.open(self._waiting_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            os.write(descriptor, f"{os.getpid()}\n".encode())
            if drain_running and pids.running:
                _send(pids.running, signal.SIGWINCH)

    def advance(self) -> Pids:
        """Take the pid file if it is free and this process is next."""
        with self._locked() as pids:
            if pids != Pids(waiting=os.getpid()):
                return pids
            self._waiting_path.replace(self.path)
            return Pids(running=os.getpid())

    def leave(self) -> None:
        with suppress(FileNotFoundError), self._locked() as pids:
            if pids.waiting == os.getpid():
                self._waiting_path.unlink()
            elif pids.running == os.getpid() and pids.waiting:
                # In one step, or monit might see a gap and start yet another daemon.
                self._waiting_path.replace(self.path)
            elif pids.running == os.getpid():
                self.path.unlink()

    def _dismiss(self, waiting: int | None) -> None:
        if waiting:
            _send(waiting, signal.SIGHUP)
        self._waiting_path.unlink(missing_ok=True)

    @contextmanager
    def _locked(self) -> Iterator[Pids]:
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield Pids(_holder(self.path), _holder(self._waiting_path))
        finally:
            os.close(folder)


def _holder(path: Path) -> int | None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            text = file.read().strip()
            return int(text) if text.isdigit() else None
    return None


def _send(pid: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)
