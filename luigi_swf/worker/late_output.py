"""Mask and print what comes outside a job, and so belongs in no log.

A pipeline's threads may print in an idle host, and a task may leave a detached process behind.
"""

import os
import selectors
import threading
import time
from functools import cache

from luigi_swf._text import Secrets
from luigi_swf.worker.output import Output, printer

_CHUNK_BYTES = 1 << 16
_PAUSE_SECONDS = 0.01
_lock = threading.Lock()


def pass_on(streams: dict[int, str], secrets: Secrets, fields: dict[str, str] | None) -> None:
    """Take the descriptors out of `streams`, and close each once nobody can write to it."""
    with _lock:
        for descriptor, stream in list(streams.items()):
            output = Output(None, fields)
            output.secrets = secrets
            _selector().register(descriptor, selectors.EVENT_READ, (stream, output))
            del streams[descriptor]


@cache
def _selector() -> selectors.BaseSelector:
    selector = selectors.DefaultSelector()
    threading.Thread(target=_serve, args=(selector,), daemon=True).start()
    return selector


def _serve(selector: selectors.BaseSelector) -> None:
    while True:
        for key, _ in () if printer.is_full else selector.select():
            stream, output = key.data
            if data := os.read(key.fd, _CHUNK_BYTES):
                output.take(stream, data)
            else:
                selector.unregister(key.fd)
                os.close(key.fd)
                output.flush()
        time.sleep(_PAUSE_SECONDS)  # Most pipes only close, so take many at a time.
