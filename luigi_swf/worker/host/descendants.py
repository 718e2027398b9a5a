"""Kill the processes of an attempt that have left its process group.

They are known by descent or, once their parent has gone, by a variable that they inherited.
"""

import os
from collections.abc import Collection
from contextlib import suppress

_VARIABLE = "LUIGI_SWF_ATTEMPT"


def mark() -> None:
    """Call in the attempt's process."""
    os.environ[_VARIABLE] = f"{os.getppid()}.{os.getpid()}"


def kill(host: int, attempts: Collection[int]) -> None:
    import psutil

    marks = {f"{host}.{pid}" for pid in attempts}
    doomed = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            is_attempt = process.pid in attempts and process.ppid() == host
            if is_attempt or process.environ().get(_VARIABLE) in marks:
                doomed += [process, *process.children(recursive=True)]
    for process in doomed:
        with suppress(psutil.Error):
            process.kill()
