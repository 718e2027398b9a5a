"""Do the duties of PID 1, which inherits every orphan of a container."""

import os
import signal
from contextlib import suppress

_PASSED_ON = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGUSR1)


def leave_behind() -> None:
    """Return in a child. This process stays to reap orphans and pass signals on.

    A daemon that reaped for itself would take the exit statuses of its own children.
    """
    wanted = {*_PASSED_ON, signal.SIGCHLD}
    before = signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
    if not (child := os.fork()):
        os.setpgid(0, 0)  # Or it would get a terminal's Ctrl-C twice, which means to stop at once.
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
        return
    while True:
        if (number := signal.sigwait(wanted)) != signal.SIGCHLD:
            os.kill(child, number)
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == child:
                    code = os.waitstatus_to_exitcode(ended[1])
                    os._exit(code if code >= 0 else 128 - code)
