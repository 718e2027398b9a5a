"""Note on a task's local output that the task has finished, in an extended attribute.

The mark shares the output's fate: any worker that sees the file sees it. Its content, its listing
and its time of modification stay as they were.
"""

import errno
import os
import stat
import sys
from contextlib import suppress

import luigi
from luigi.task import flatten

from luigi_swf._protocol.names import digest

_NAME = "user.luigi-swf.finished"


def of(task: luigi.Task, run_id: str) -> bytes:
    """It names both, since a mark goes along when a file is copied, moved or written again."""
    return digest([run_id, task.task_id], 16).encode()


def put(task: luigi.Task, mark: bytes) -> bool:
    """Return False if the output could hold a mark but has not taken ours."""
    if sys.platform != "linux" or (path := _path(task)) is None:
        return True
    try:
        os.setxattr(path, _NAME, mark)
    except OSError:
        return find(task, mark) is None
    return True


def find(task: luigi.Task, mark: bytes) -> bool | None:
    """None means that there is nothing to hold a mark, so its absence proves nothing."""
    if sys.platform != "linux" or (path := _path(task)) is None:
        return None
    try:
        return os.getxattr(path, _NAME) == mark
    except OSError as error:
        return False if error.errno == errno.ENODATA else None


def _path(task: luigi.Task) -> str | None:
    with suppress(Exception):  # Luigi does not ask at this point, so an error must not fail a task.
        for target in flatten(task.output()):
            if isinstance(target, luigi.LocalTarget):
                # A link's file is another's too, and may be no output at all.
                status = os.lstat(target.path)
                is_own = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
                return target.path if is_own or stat.S_ISDIR(status.st_mode) else None
    return None
