"""Do a job in a new interpreter, for a pipeline whose host must not fork."""

import os
import subprocess
import sys
import tempfile

from luigi_swf.worker.host.channel import Order, encode

_BOOTSTRAP = """\
import sys
stored, channel, life, why, seeded, *sys.path[:] = sys.argv[1:]
sys.argv[:] = ["luigi-swf"]
import os
if seeded: del os.environ["PYTHONHASHSEED"]
from luigi_swf.worker.host.child import run_new_interpreter
run_new_interpreter(int(stored), int(channel), int(life), why)
"""


class StartupState:
    """The host as it was before the pipeline could change anything."""

    def __init__(self, seed: str) -> None:
        self._seed = seed
        self._environment = {"PYTHONHASHSEED": seed, **os.environ} if seed else dict(os.environ)
        self._path = list(sys.path)
        self._cwd = os.getcwd()

    def start(self, order: Order, descriptors: list[int], why: str) -> "subprocess.Popen[bytes]":
        channel, stdout, stderr, life = descriptors
        with tempfile.TemporaryFile() as stored:
            stored.write(encode(order))
            stored.seek(0)
            passed = (stored.fileno(), channel, life)
            return subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *map(str, passed), why, self._seed, *self._path],
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=stderr,
                pass_fds=passed,
                cwd=self._cwd,
                env=self._environment,
                start_new_session=True,
            )
