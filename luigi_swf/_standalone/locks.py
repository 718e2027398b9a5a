"""File locks, which the kernel releases however their holder ends."""

import fcntl
from pathlib import Path
from typing import IO

# Held by the folder's server. Commands of different releases find each other by this name.
SERVER = "keeper.lock"


def acquire(path: Path, shared: bool = False) -> IO[bytes]:
    """Wait for a lock. Closing the file releases it."""
    file = path.open("ab")
    fcntl.flock(file, fcntl.LOCK_SH if shared else fcntl.LOCK_EX)
    return file


def is_held(path: Path) -> bool:
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        return False
