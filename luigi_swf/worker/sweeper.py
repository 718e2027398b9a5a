"""Kill what a task in a reused process has started, if the worker dies while that task runs.

A host does this for its forks. A reused one dies with the worker, so it takes another process.
"""

import subprocess
import sys
import threading

from luigi_swf.worker.host import descendants

_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import main; main()"
_lock = threading.Lock()
_busy: set[int] = set()
_process: subprocess.Popen[bytes] | None = None


def set_busy(host: int, is_busy: bool) -> None:
    global _process
    with _lock:
        (_busy.add if is_busy else _busy.discard)(host)
        if _process is None or _process.poll() is not None:
            _process = subprocess.Popen(
                [sys.executable, "-c", _BOOTSTRAP, *sys.path],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        assert _process.stdin
        _process.stdin.write(f"{' '.join(map(str, _busy))}\n".encode())


def main() -> None:
    busy = ""
    for line in sys.stdin:  # It ends when the worker does.
        busy = line
    for host in map(int, busy.split()):
        descendants.kill(host, [host])
