"""Do a job in a new interpreter, for a pipeline that starts threads when it is imported.

A fork has none of those threads, so it would wait for ever on a pool, or lose what it queues.
"""

import os
import sys
import tempfile
from typing import NoReturn

from luigi_swf.worker.host.channel import Order, encode

_BOOTSTRAP = """\
import sys
stored, channel, seeded, *sys.path[:] = sys.argv[1:]
sys.argv[:] = ["luigi-swf"]
import os
if seeded: del os.environ["PYTHONHASHSEED"]
from luigi_swf.worker.host.child import run_in_new_interpreter
run_in_new_interpreter(int(stored), int(channel))
"""


class StartupState:
    """The host as it was before the pipeline could change anything."""

    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._environment = {"PYTHONHASHSEED": seed, **os.environ} if seed else dict(os.environ)
        self._path = list(sys.path)
        self._cwd = os.getcwd()

    def become_interpreter(self, order: Order, channel: int, life: int) -> NoReturn:
        with tempfile.TemporaryFile() as stored:
            stored.write(encode(order))
            stored.seek(0)
            for descriptor in (stored.fileno(), channel, life):
                os.set_inheritable(descriptor, True)
            os.chdir(self._cwd)
            arguments = [str(stored.fileno()), str(channel), self._seed, *self._path]
            argv = [sys.executable, "-c", _BOOTSTRAP, *arguments]
            os.execve(sys.executable, argv, self._environment)
