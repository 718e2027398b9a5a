"""A daemon's pid file, its successor's place in line, and the files of workers that drain.

A pid counts only while its process holds a lock on the file, so a stale one is never signalled.
Every step is taken under a lock on the folder, so that `stop` cannot fall inside a handover.
"""

import fcntl
import glob
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

_BUSY = b"busy"  # in a draining file, between the pid and the numbers of its slots


class Pids(NamedTuple):
    running: int | None = None
    waiting: int | None = None


class PidFile:
    def __init__(self, path: Path, waiter_may_serve: bool) -> None:
        self.path = path
        self._waiter_may_serve = waiter_may_serve
        self._draining_file: int | None = None
        self._waiting_path = Path(f"{path}-waiting")

    def pids(self) -> Pids:
        if not self.path.parent.exists():
            return Pids()
        with self._locked() as pids:
            return pids

    def draining(self) -> list[int]:
        """Return the daemons that live on with neither the pid file nor a place in line."""
        if not self.path.parent.exists():
            return []
        with self._locked() as pids:
            return sorted(self._draining().keys() - {pids.running})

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
            os.write(_hold(self._waiting_path), f"{os.getpid()}\n".encode())
            if drain_running and pids.running:
                _send(pids.running, signal.SIGWINCH)

    def advance(self) -> Pids:
        """Take the pid file if it is free and this process is next."""
        with self._locked() as pids:
            if pids != Pids(waiting=os.getpid()):
                return pids
            self._waiting_path.replace(self.path)
            return Pids(running=os.getpid())

    def tell_draining(self, busy: set[int]) -> Pids:
        """Say that this process begins no more tasks, and which slots it still uses."""
        with self._locked() as pids:
            if self._draining_file is None:
                self._draining_file = _hold(self._draining_path(os.getpid()))
            words = [b"%d" % os.getpid(), _BUSY, *(b"%d" % number for number in sorted(busy))]
            os.ftruncate(self._draining_file, os.pwrite(self._draining_file, b" ".join(words), 0))
            if pids.waiting == os.getpid():
                self._waiting_path.unlink()
            return pids

    def slots_of_others(self) -> set[int] | None:
        """Return the slots that other daemons still use, or None if one may yet take more."""
        with self._locked() as pids:
            others = self._draining()
        if pids.running:
            others.setdefault(pids.running, [])
        others.pop(os.getpid(), None)
        if any(words[:1] != [_BUSY] for words in others.values()):
            return None
        return {int(number) for words in others.values() for number in words[1:]}

    def leave(self) -> None:
        with suppress(FileNotFoundError), self._locked() as pids:
            self._draining_path(os.getpid()).unlink(missing_ok=True)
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
            if self._waiter_may_serve:
                # It may have tasks, so it must not drop out of sight even for a moment.
                self._waiting_path.replace(self._draining_path(waiting))
        self._waiting_path.unlink(missing_ok=True)

    def _draining_path(self, pid: int) -> Path:
        return Path(f"{self.path}-draining-{pid}")

    def _draining(self) -> dict[int, list[bytes]]:
        """Return what each draining daemon has said, and remove the files of killed ones."""
        said = {}
        for path in self.path.parent.glob(f"{glob.escape(self.path.name)}-draining-*"):
            if pid := _holder(path):
                said[pid] = path.read_bytes().split()[1:]
            else:
                with suppress(OSError):  # `status` needs no right to write.
                    path.unlink()
        return said

    @contextmanager
    def _locked(self) -> Iterator[Pids]:
        folder = os.open(self.path.parent, os.O_RDONLY)
        try:
            fcntl.flock(folder, fcntl.LOCK_EX)
            yield Pids(_holder(self.path), _holder(self._waiting_path))
        finally:
            os.close(folder)


def _hold(path: Path) -> int:
    """Make a locked file. It is never closed, so the lock lasts exactly as long as this process."""
    path.unlink(missing_ok=True)
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o644)
    fcntl.flock(descriptor, fcntl.LOCK_EX)
    return descriptor


def _holder(path: Path) -> int | None:
    with suppress(FileNotFoundError), path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            text = file.read().strip().partition(b" ")[0]
            return int(text) if text.isdigit() else None
    return None


def _send(pid: int, number: signal.Signals) -> None:
    with suppress(ProcessLookupError):
        os.kill(pid, number)
