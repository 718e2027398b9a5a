"""Reach the processes of an attempt that have left its process group.

They are known by descent or, once their parent has gone, by a variable that they inherited.
"""

import os
import resource
import signal
import threading
from collections.abc import Collection
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import psutil

_VARIABLE = "LUIGI_SWF_ATTEMPT"


def mark(host: int) -> None:
    """Set the variable by which this attempt's descendants are found."""
    os.environ[_VARIABLE] = f"{host}.{os.getpid()}"


def has_none() -> bool:
    """Tell whether this attempt, which is over, is known never to have started a process."""
    if threading.active_count() == 1 and signal.getsignal(signal.SIGCHLD) is signal.SIG_DFL:
        try:
            os.waitpid(-1, os.WNOHANG)
        except ChildProcessError:
            return not any(resource.getrusage(resource.RUSAGE_CHILDREN))
    return False


def find(
    host: int, attempts: Collection[int], is_childless: bool = False
) -> list["psutil.Process"]:
    """Return the attempts' processes, and all that they have started."""
    import psutil

    if is_childless:  # Going through all processes takes longer than a short attempt.
        with suppress(psutil.Error):
            return [each for each in map(psutil.Process, attempts) if each.ppid() == host]

    marks = {f"{host}.{pid}" for pid in attempts}
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_attempt = process.pid in attempts and host in (process.ppid(), process.pid)
            if is_attempt or process.environ().get(_VARIABLE) in marks:
                found += [process, *process.children(recursive=True)]
    return list(dict.fromkeys(found))


def send(processes: list["psutil.Process"], number: int) -> None:
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)


def are_gone(processes: list["psutil.Process"]) -> bool:
    import psutil

    for process in processes:
        with suppress(psutil.Error):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def kill(host: int, attempts: Collection[int]) -> None:
    send(find(host, attempts), signal.SIGKILL)
