"""Note on a task's local output that the task has finished, in an extended attribute.

The mark shares the output's fate: any worker that sees the file sees it. Its content, its listing
and its time of modification stay as they were.
"""

import os
import stat
import sys
from contextlib import suppress

from luigi_swf._protocol.job import Job
from luigi_swf._protocol.names import digest

_NAME = "user.luigi-swf.finished"


def of(job: Job, task_id: str) -> bytes:
    """It names task and group, as a mark goes along when a file is copied or written again."""
    return digest([job.first_run_id, job.group_id, task_id], 16).encode()


def put(path: str, mark: bytes) -> bool:
    """Tell whether the file or folder has taken the mark. Another task's is never replaced."""
    with suppress(OSError, ValueError):
        # A link's file is another's too, and may be no output at all.
        status = os.lstat(path)
        is_own = stat.S_ISREG(status.st_mode) and status.st_nlink == 1
        if sys.platform == "linux" and (is_own or stat.S_ISDIR(status.st_mode)):
            os.setxattr(path, _NAME, mark, os.XATTR_CREATE)
            return True
    return False


def is_on(path: str, mark: bytes) -> bool:
    with suppress(OSError, ValueError):
        return sys.platform == "linux" and os.getxattr(path, _NAME) == mark
    return False
